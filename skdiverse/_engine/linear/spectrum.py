"""The principal axes of a pool, by the quickest exact route for its shape.

For centred rows C, the scatter matrix CᵀC and the Gram matrix CCᵀ share their non-zero
eigenvalues, so the smaller of the two will do. A few axes of a large one need neither.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.linear.gram import Centred, centred, gram, square_root
from skdiverse._engine.linear.lanczos import LEAST_BLOCK, leading_eigenpairs
from skdiverse._engine.linear.moments import moments
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import batches, dense
from skdiverse._engine.threads import parallel_map

MAX_MATRIX = 2**27  #: values in a matrix that is decomposed: 1 GiB of float64
_LARGE_SIDE = 1024  # of a matrix that takes noticeable time to decompose
_REREAD_VALUES = 2**28  # a pool this small stays in memory between passes


class Spectrum(NamedTuple):
    mean: np.ndarray
    squares: np.ndarray  #: eigenvalues of the scatter matrix, falling
    total: float  #: the sum of all of them
    #: An axis in each row. Those of a wide pool may stop where its variance runs out.
    directions: np.ndarray


def is_wide(pool: Pool) -> bool:
    return pool.shape[1] > len(pool)


def fits_in_memory(pool: Pool) -> bool:
    """Whether all axes of the pool fit in `MAX_MATRIX`."""
    return min(pool.shape) * pool.shape[1] <= MAX_MATRIX


def significant(descending: np.ndarray, dtype: Any) -> np.ndarray:
    """Drop the eigenvalues that rounding at this precision could have made."""
    noise = 2e-7 if dtype == np.float32 else 1e-13
    return descending[descending > noise * max(descending[0], 0)]


def spectrum(pool: Pool, name: str, count: int | None = None, clear: int = 0) -> Spectrum:
    """The first ``count`` axes: None gives all, and 0 gives all eigenvalues but no axes.

    One junk row or huge column can drown the other axes in its rounding error. If it reaches the
    first ``clear`` of them, they are found again by a slower, more precise route.
    """
    found = _quickly(pool, name, count)
    if not is_drowned(found.squares, clear, pool):
        return found
    if pool.empty.dtype == np.float32:
        return spectrum(in_double(pool), name, count, clear)
    return _precisely(pool, name, count)


def is_drowned(descending: np.ndarray, count: int, pool: Pool) -> bool:
    """Whether any of the first ``count`` eigenvalues is near the first one's rounding error."""
    least = 100 * np.finfo(pool.empty.dtype).eps * descending.max(initial=0)
    return bool(np.count_nonzero(descending >= least) < min(count, len(pool) - 1))


def in_double(pool: Pool) -> Pool:
    return pool.transformed(partial(np.asarray, dtype=float))


def _quickly(pool: Pool, name: str, count: int | None) -> Spectrum:
    n_few = count if count and min(pool.shape) >= max(_LARGE_SIDE, 12 * count) else 0
    by_passes = n_few and _is_worth_passes(pool, n_few)
    if by_passes and (found := _by_passes(pool, name, n_few)):
        return found
    if is_wide(pool) and fits_in_memory(pool):
        return _by_gram(centred(pool, name, None if len(pool) > _LARGE_SIDE else float), count)
    _, mean, scatter = moments(pool, name)
    total, pairs = float(scatter.trace()), None
    scatter /= total or 1  # so that squares of it stay finite
    if n_few and not by_passes:
        pairs = _iterated(lambda vectors: vectors @ scatter, pool, n_few)
    shares, directions = pairs or _eigenpairs(scatter, count)
    return Spectrum(mean, shares * total, total, directions)


def _precisely(pool: Pool, name: str, count: int | None) -> Spectrum:
    """By singular values, which span twice as many digits as the eigenvalues of a product."""
    if is_wide(pool) and fits_in_memory(pool):
        mean, rows, scale, offset = centred(pool, name)
        factor = (dense(rows) - offset) / scale
    else:
        _, mean, scatter = moments(pool, name)
        root = square_root(scatter, tolerance=0)
        factor = np.pad(root, ((0, pool.shape[1] - len(root)), (0, 0)))
    _, lengths, directions = linalg.svd(factor, full_matrices=False, overwrite_a=True)
    return Spectrum(mean, lengths[: count or None] ** 2, lengths @ lengths, directions[:count])


def _is_worth_passes(pool: Pool, count: int) -> bool:
    """The scatter matrix costs as much as about 16 products with ``width / 64`` vectors."""
    is_cheap = is_wide(pool) or pool.shape[1] >= 64 * max(count, LEAST_BLOCK)
    return is_cheap and len(pool) * pool.values_per_row <= _REREAD_VALUES


def _eigenpairs(matrix: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Falling eigenvalues, and their vectors as rows. ``matrix`` is overwritten."""
    side = len(matrix)
    solve = partial(linalg.eigh, matrix.T, overwrite_a=True, check_finite=False)
    if count == 0:
        values, vectors = solve(eigvals_only=True), matrix[:, :0]
    elif count and count <= side // 16:  # a few take half the time of all
        values, vectors = solve(subset_by_index=(side - count, side - 1))
    else:
        values, vectors = solve(driver="evd")
    return values[::-1][: count or None].clip(0).astype(float), vectors.T[::-1][:count]


def _by_gram(held: Centred, count: int | None) -> Spectrum:
    mean, rows, scale, offset = held
    matrix = gram(rows)
    if offset.any():
        along = rows @ offset
        matrix -= along[:, None] + (along - offset @ offset)
    total = matrix.trace(dtype=float)
    squares, mixes = _eigenpairs(matrix, count)
    n_axes = min(int((squares > np.finfo(rows.dtype).eps * squares[0]).sum()), len(mixes))
    mixes = (mixes[:n_axes] / np.sqrt(squares[:n_axes, None])).astype(rows.dtype)
    directions = np.empty((n_axes, rows.shape[1]), rows.dtype)

    def fill(cut: slice) -> None:
        directions[cut] = mixes[cut] @ rows
        directions[cut] -= np.outer(mixes[cut].sum(axis=1), offset)

    list(parallel_map(fill, list(batches(n_axes, 256))))
    return Spectrum(mean, squares / scale**2, float(total / scale**2), directions)


def _iterated(
    times: Callable[[np.ndarray], np.ndarray], pool: Pool, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    precision = 1e-7 if pool.empty.dtype == np.float32 else 1e-12
    return leading_eigenpairs(times, pool.shape[1], count, min(pool.shape) // 2, precision)


def _by_passes(pool: Pool, name: str, count: int) -> Spectrum | None:
    """Multiply by the scatter matrix without making it, in a pass over the rows each time."""
    check_finite(pool, name)
    frame = Frame.of(pool)
    sums = sum(pool.map(partial(_block_sums, frame)), np.zeros(()))
    mean = sums[:-1] / len(pool)

    def times(vectors: np.ndarray) -> np.ndarray:
        ready = vectors.astype(pool.empty.dtype), (vectors @ mean).astype(pool.empty.dtype)
        images = sum(pool.map(partial(_block_images, frame, *ready)), np.zeros(()))
        return images[:, :-1] - np.outer(images[:, -1], mean)

    if (pairs := _iterated(times, pool, count)) is None:
        return None
    total = max(sums[-1] - len(pool) * mean @ mean, 0)
    unit = frame.scale**-2
    return Spectrum(frame.restore(mean), pairs[0] * unit, total * unit, pairs[1])


def _block_sums(frame: Frame, block: Block) -> np.ndarray:
    """The sum of the rows, and after it the sum of their squared lengths."""
    tiles = (frame.measured(rows, dtype=np.float64) for _, rows in block.tiles(block.cached_rows))
    return np.sum([np.append(rows.sum(axis=0), lengths.sum()) for rows, lengths in tiles], axis=0)


def _block_images(
    frame: Frame, vectors: np.ndarray, along_mean: np.ndarray, block: Block
) -> np.ndarray:
    """The rows, weighted by their centred scores on each vector; after them, the scores' sum."""
    images = np.zeros((len(vectors), vectors.shape[1] + 1))
    for _, rows in block.tiles(max(block.cached_rows, 256)):
        placed = frame.place(rows, dtype=rows.dtype)
        scores = (placed @ vectors.T - along_mean).T
        images[:, :-1] += scores @ placed
        images[:, -1] += scores.sum(axis=1)
    return images
