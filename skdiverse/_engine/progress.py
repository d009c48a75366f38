"""Progress bars, switched on for a whole job rather than passed down through it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[int], object]

_verbose: ContextVar[bool] = ContextVar("verbose", default=False)


@contextmanager
def verbosity(verbose: bool) -> Iterator[None]:
    """Show, or hide, the progress of the enclosed job."""
    token = _verbose.set(bool(verbose))
    try:
        yield
    finally:
        _verbose.reset(token)


@contextmanager
def progress(
    total: int | None, label: str, *, unit: str = "row", transient: bool = False
) -> Iterator[Advance]:
    """Yield a function that advances a bar. A transient bar shows only while it is slow."""
    if not _verbose.get():
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=label, unit=unit, leave=not transient, delay=transient) as bar:
        yield bar.update
