"""A linear map of a pool's rows: as a view, in memory, or in a temporary file."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiverse._engine.files import PathLike
from skdiverse._engine.identity import check_finite
from skdiverse._engine.pool import Pool
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import Rows, dense
from skdiverse._engine.scratch import DecodedSource
from skdiverse._engine.sources import Where
from skdiverse._engine.threads import parallel_map

_STRIP = 192  # rows per product: a multiple of every BLAS kernel's own tile
_PART_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Projection:
    """The `Step` ``(rows - origin) @ matrix``.

    BLAS rounds differently for different shapes. Every product here has the same one, so a row's
    image does not depend on which rows are read with it, and copies stay copies.
    """

    origin: np.ndarray
    matrix: np.ndarray

    def __call__(self, rows: Rows, /) -> np.ndarray:
        n_rows, dtype = rows.shape[0], self.matrix.dtype
        strip = np.zeros((_STRIP, len(self.origin)), dtype)
        out = np.empty((-(-n_rows // _STRIP) * _STRIP, self.matrix.shape[1]), dtype)
        with np.errstate(invalid="ignore", over="ignore"):  # whoever reads the rows checks them
            for start in range(0, n_rows, _STRIP):
                some = dense(rows[start : start + _STRIP])
                np.subtract(some, self.origin, out=strip[: len(some)])
                np.matmul(strip, self.matrix, out=out[start : start + _STRIP])
        return out[:n_rows]


def _cuts(pool: Pool) -> list[slice]:
    size = _STRIP * max(_PART_VALUES // _STRIP // pool.values_per_row, 1)
    size = min(size, _STRIP * -(-len(pool) // (8 * _STRIP)))
    return [slice(start, min(start + size, len(pool))) for start in range(0, len(pool), size)]


def _images(pool: Pool, projection: Projection, cut: slice) -> np.ndarray:
    images = projection(pool.read(cut))
    if not np.isfinite(images).all():
        check_finite(pool[: cut.stop])
        raise ValueError("X has values too large to project.")
    return images


def _for_all(pool: Pool, function: Callable[[int], None], cuts: list[slice]) -> None:
    with progress(len(pool), "Projecting", transient=True) as advance:
        for cut, _ in zip(cuts, parallel_map(function, range(len(cuts))), strict=True):
            advance(cut.stop - cut.start)


def project(pool: Pool, projection: Projection) -> np.ndarray:
    """The images of all rows, in memory."""
    out = np.empty((len(pool), projection.matrix.shape[1]), projection.matrix.dtype)
    cuts = _cuts(pool)

    def fill(part: int) -> None:
        out[cuts[part]] = _images(pool, projection, cuts[part])

    _for_all(pool, fill, cuts)
    return out


@dataclass(frozen=True)
class _TableOf:
    pool: Pool

    @property
    def names(self) -> list[str]:
        return self.pool.metadata_names

    def read(self, where: Where, names: list[str]) -> Any:
        return self.pool[where].read_metadata(names)


class _Spilled(DecodedSource):
    """It pickles without its file, so another process computes the rows that it reads."""

    content = "the reduced pool"

    def __init__(self, pool: Pool, projection: Projection, folder: PathLike | None) -> None:
        self.pool, self.projection, self.folder, self.cuts = pool, projection, folder, _cuts(pool)
        self.table, self.attrs = _TableOf(pool), pool.attrs
        lengths = [cut.stop - cut.start for cut in self.cuts]
        super().__init__(lengths, projection.matrix.shape[1], projection.matrix.dtype)

    def decode(self, part: int) -> Iterator[np.ndarray]:
        yield _images(self.pool, self.projection, self.cuts[part])


def spill(pool: Pool, projection: Projection, folder: PathLike | None) -> Pool:
    """The images of all rows, in a temporary file that lasts as long as the pool returned."""
    source = _Spilled(pool, projection, folder)
    _for_all(pool, source.fill, source.cuts)
    return Pool(source)


def is_mapped(array: Any) -> bool:
    """Whether an array's values lie in a file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array.obj if isinstance(array, memoryview) else array, mmap.mmap)
