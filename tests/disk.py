"""A disk that fills up."""

from contextlib import contextmanager

import pytest


@contextmanager
def small_disk(size):
    """The system refuses to let any file of this process grow past ``size`` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
