"""Our threads, each with one BLAS thread, so that results do not depend on their number."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import TypeVar

import joblib

from skdiverse._engine.blas import limit_new_thread, limiter

Item = TypeVar("Item")
Result = TypeVar("Result")


_n_cores = cache(joblib.cpu_count)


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
    limit_new_thread()


def _hold_blas(holder: object) -> int:
    """Return the number of threads that the user allows."""
    return min(limiter.hold(holder) or _n_cores(), _n_cores())


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[int]:
    """Run the enclosed job on ``n_jobs`` threads, and yield their number.

    ``None`` keeps the enclosing job's number, or else follows the user's BLAS limit.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    holder, outer = object(), _job.get()
    try:
        allowed = _hold_blas(holder)
        if n_jobs is None:
            job = outer or _Job(allowed)
        else:
            job = _Job(int(n_jobs if n_jobs > 0 else max(_n_cores() + 1 + n_jobs, 1)))
        _job.set(job)
        with job:
            yield job.n_threads
    finally:
        _job.set(outer)
        limiter.release(holder)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield ``function(item)`` in order, computing only a few results ahead of the consumer."""
    holder = object()
    try:
        allowed = _hold_blas(holder)
        job = _job.get() or _Job(allowed)
        if min(job.n_threads, len(items)) <= 1:
            yield from map(function, items)
        else:
            yield from _on_threads(job, function, items)
    finally:
        limiter.release(holder)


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
