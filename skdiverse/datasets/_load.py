"""Opening a pool."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.pool import Pool, as_pool
from skdiverse._engine.sources import ArraySource


class NpySource(ArraySource):
    """A memory-mapped ``.npy`` file, which pickles by path."""

    in_memory = False

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise ValueError(f"Cannot read {path} as a .npy array: {error}") from error
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
            raise ValueError(
                f"{path} holds {array.dtype} of shape {array.shape}, not rows of numbers."
            )
        super().__init__(np.asarray(array))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)


def load_pool(source: Any, *, column: str | None = None) -> Pool:
    """Open a ``.npy`` file, or wrap an array, without reading its rows."""
    if column is not None:
        raise ValueError(f"column={column!r} was given, but the source holds only one array.")
    return (
        Pool(NpySource(Path(source))) if isinstance(source, str | os.PathLike) else as_pool(source)
    )
