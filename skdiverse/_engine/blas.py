"""Holding BLAS to one thread while a job runs, and giving the user's limit back."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that it is found too)
from threadpoolctl import ThreadpoolController


def _set_limit(library: Any, count: int) -> None:
    # From version 3.8, threadpoolctl ignores all but the first thread to set OpenBLAS's limit.
    let_go = getattr(library, "clear_controlling_thread", lambda force: None)
    let_go(force=True)
    library.set_num_threads(count)
    let_go(force=True)


def _is_per_thread(library: Any) -> bool:
    """Whether each thread has its own limit, as in MKL, rather than the whole process one."""
    before = library.num_threads
    _set_limit(library, 1)
    try:
        with ThreadPoolExecutor(1) as other:
            return other.submit(library.get_num_threads).result() != library.num_threads
    finally:
        _set_limit(library, before)


@cache
def _libraries() -> dict[Any, bool]:
    """Each loaded BLAS, and whether its limit is per thread."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return {library: _is_per_thread(library) for library in found}


class _Hold(NamedTuple):
    user_limit: int
    holders: set[object]


class Limiter:
    """Jobs may overlap, so a limit is given back only when its last holder leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holds: dict[tuple[Any, int | None], _Hold] = {}  # by library, and maybe by thread

    def hold(self, holder: object) -> int | None:
        """Return the user's own limit, or None if no BLAS tells it."""
        limits = []
        with self._lock:
            for library, is_per_thread in _libraries().items():
                key = library, threading.get_ident() if is_per_thread else None
                if key not in self._holds:
                    self._holds[key] = _Hold(library.num_threads, set())
                    _set_limit(library, 1)
                self._holds[key].holders.add(holder)
                limits.append(self._holds[key].user_limit)
        return min(limits, default=None)

    def release(self, holder: object) -> None:
        with self._lock:
            for key, (user_limit, holders) in list(self._holds.items()):
                holders.discard(holder)
                if not holders:
                    if key[1] in (None, threading.get_ident()):
                        _set_limit(key[0], user_limit)
                    del self._holds[key]

    def reset_after_fork(self) -> None:
        """The jobs that held the limit do not run in the child."""
        self._lock = threading.Lock()
        for hold in self._holds.values():
            hold.holders.clear()
        self.release(None)


def limit_new_thread() -> None:
    """For a thread that ends with its job, and so has nothing to give back."""
    for library, is_per_thread in _libraries().items():
        if is_per_thread:
            _set_limit(library, 1)


limiter = Limiter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=limiter.reset_after_fork)
