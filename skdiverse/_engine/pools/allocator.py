"""Letting a Dask worker reuse the memory of one tile for the next.

Dask starts workers with ``MALLOC_TRIM_THRESHOLD_`` set. Under it, glibc asks the system for fresh
pages for every array over 128 kB, which can take as long as the arithmetic on them.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_lock = threading.Lock()
_holders: set[object] = set()


def _set_thresholds(trim: int, mmap: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, trim)
    mallopt(_M_MMAP_THRESHOLD, mmap)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Use the thresholds that glibc reaches when left alone, until the last holder leaves."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not (_IS_GLIBC and trim.isdigit()) or "MALLOC_MMAP_THRESHOLD_" in os.environ:
        yield
        return
    holder = object()
    with _lock:
        _holders.add(holder)
        _set_thresholds(trim=2**26, mmap=2**25)
    try:
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _set_thresholds(trim=int(trim), mmap=2**17)
