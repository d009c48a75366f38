"""A linear map of a pool's rows: as a view, in memory, or in a temporary file."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from skdiverse._engine.files import PathLike
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.pools.scratch import DecodedSource
from skdiverse._engine.pools.sources import Where
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import Rows, batches, buffers, dense
from skdiverse._engine.threads import parallel_map, threads

_STRIP = 192  # rows per product: a multiple of every BLAS kernel's own tile
_CACHED_VALUES = 2**16
_PART_VALUES = 2**22


@cache
def _lanes(n_inputs: int, n_outputs: int, dtype: np.dtype) -> np.ndarray:
    """Equally large sets of places in a strip, each of which BLAS rounds alike. Often just one."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(n_inputs, n_outputs)).astype(dtype)
    probes = rng.normal(size=(1 + 64 // n_outputs, 1, n_inputs)).astype(dtype)
    images = np.hstack(np.repeat(probes, _STRIP, axis=1) @ matrix)
    _, lane, sizes = np.unique(images, axis=0, return_inverse=True, return_counts=True)
    return np.array([np.flatnonzero(lane == i) for i in np.flatnonzero(sizes == sizes.max())])


@dataclass(frozen=True, eq=False)
class Projection:
    """The `Step` ``(rows - origin) @ matrix``, which gives equal rows exactly equal images.

    How BLAS rounds a row depends on the product's shape and on the row's place in it. So rows are
    multiplied in strips of one shape, each in the lane that its own values choose. A view then
    reads the same as a stored copy, whichever rows are read together.
    """

    origin: np.ndarray
    matrix: np.ndarray

    def __call__(self, rows: Rows, /, out: np.ndarray | None = None) -> np.ndarray:
        rows, (n_inputs, n_outputs) = dense(rows), self.matrix.shape
        with threads(), np.errstate(invalid="ignore", over="ignore"):  # readers check the images
            seats = _seats(buffers(rows.view(np.uint32)), _lanes(n_inputs, n_outputs, rows.dtype))
            images = np.empty((len(rows), n_outputs), rows.dtype) if out is None else out
            for cut in batches(len(seats), _CACHED_VALUES // (_STRIP * n_inputs) + 1):
                which, strips = (
                    seats[cut].ravel(),
                    np.empty((*seats[cut].shape, n_inputs), rows.dtype),
                )
                _seat(buffers(rows), which, self.origin, strips.reshape(-1, n_inputs))
                _unseat((strips @ self.matrix).reshape(-1, n_outputs), which, images)
        return images


@kernel
def _seat(rows: np.ndarray, which: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for seat in range(len(which)):
        row = max(which[seat], 0)  # any row will do for an empty seat
        for column in range(len(origin)):
            out[seat, column] = rows[row, column] - origin[column]


@kernel
def _unseat(images: np.ndarray, which: np.ndarray, out: np.ndarray) -> None:
    for seat in range(len(which)):
        row = which[seat]
        for column in range(images.shape[1] if row >= 0 else 0):
            out[row, column] = images[seat, column]


@kernel
def _seats(words: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """The row in each place of each strip, or -1."""
    n_lanes, size = lanes.shape
    seats, taken = np.full((len(words) // size + 1, _STRIP), -1), np.zeros(n_lanes, np.intp)
    for row in range(len(words)):
        total = np.int64(0)
        for column in range(words.shape[1] if n_lanes > 1 else 0):
            total += np.int64(words[row, column] & 0x7FFFFFFF)  # without the sign, as -0.0 is 0.0
        lane = np.uint32(total % 1009) % np.uint32(n_lanes)
        strip, place = divmod(np.uint32(taken[lane]), np.uint32(size))
        seats[strip, lanes[lane, place]] = row
        taken[lane] += 1
    return seats[: (taken.max() + size - 1) // size]


def _cuts(pool: Pool) -> list[slice]:
    width = pool.shape[1]
    size = min(_PART_VALUES // width, max(len(pool) // 8, 4 * _CACHED_VALUES // width))
    return list(batches(len(pool), max(size, 4 * _STRIP)))


def _images(
    pool: Pool, projection: Projection, cut: slice, out: np.ndarray | None = None
) -> np.ndarray:
    images = projection(pool.read(cut), out)
    if not np.isfinite(np.vdot(images, images)) and not np.isfinite(images).all():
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
        _images(pool, projection, cuts[part], out[cuts[part]])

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
