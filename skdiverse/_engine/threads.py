"""Our threads, each with one BLAS thread, so that results do not depend on their number."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the limiter finds it too)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


_n_cores = cache(joblib.cpu_count)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimiter:
    """Holds BLAS to one thread while any job runs. The setting is global, hence the count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._saved: list[tuple[Any, int]] = []
        self._user_threads = 1

    def hold(self, holder: object) -> int:
        """Return the number of threads that the user allows BLAS."""
        with self._lock:
            if not self._saved:
                self._saved = [(blas, blas.num_threads) for blas in _blas().lib_controllers]
                self._user_threads = min([_n_cores(), *(count for _, count in self._saved)])
                for blas, _ in self._saved:
                    blas.set_num_threads(1)
            self._holders.add(holder)
            return self._user_threads

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                for blas, count in self._saved:
                    blas.set_num_threads(count)
                self._saved = []

    def reset_after_fork(self) -> None:
        """The threads that held the limit do not exist in the child."""
        self._lock, self._holders = threading.Lock(), set()
        self.release(None)


_limiter = _BlasLimiter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limiter.reset_after_fork)


class _Job:
    """Threads that last as long as one job: starting them for each pass costs up to 15%.

    None outlives the job, so a later fork inherits none.
    """

    def __init__(self, n_threads: int) -> None:
        self.n_threads, self.n_users = n_threads, 0
        self._executors: dict[int, ThreadPoolExecutor] = {}  # by process, as threads do not fork

    def submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        if (process := os.getpid()) not in self._executors:
            self._executors[process] = ThreadPoolExecutor(self.n_threads, initializer=_work_alone)
        return self._executors[process].submit(function, item)

    def __enter__(self) -> None:
        self.n_users += 1

    def __exit__(self, *_: object) -> None:
        self.n_users -= 1
        if not self.n_users and (executor := self._executors.pop(os.getpid(), None)):
            executor.shutdown()


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


def _work_alone() -> None:
    _job.set(_Job(1))


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[int]:
    """Run the enclosed job on ``n_jobs`` threads, and yield their number.

    ``None`` keeps the enclosing job's number, or else follows the user's BLAS limit.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    holder, outer = object(), _job.get()
    try:
        allowed = _limiter.hold(holder)
        if n_jobs is None:
            job = outer or _Job(allowed)
        else:
            job = _Job(int(n_jobs if n_jobs > 0 else max(_n_cores() + 1 + n_jobs, 1)))
        _job.set(job)
        with job:
            yield job.n_threads
    finally:
        _job.set(outer)
        _limiter.release(holder)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield ``function(item)`` in order, computing only a few results ahead of the consumer."""
    holder = object()
    try:
        allowed = _limiter.hold(holder)
        job = _job.get() or _Job(allowed)
        if min(job.n_threads, len(items)) <= 1:
            yield from map(function, items)
        else:
            yield from _on_threads(job, function, items)
    finally:
        _limiter.release(holder)


def _on_threads(
    job: _Job, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    with job:
        try:
            for item in items:
                pending.append(job.submit(function, item))
                if len(pending) > 2 * job.n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])
