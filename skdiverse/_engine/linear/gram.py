"""Products of a few rows in memory with themselves, on all threads."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.identity import LARGEST, check_finite
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import Rows, batches, buffers, dense, products
from skdiverse._engine.threads import parallel_map

_TASK = 2**25  # multiplications that are worth a thread
_TILE = 768


class Centred(NamedTuple):
    """``rows - offset`` is ``(row - mean) * scale``. Only sparse rows have an offset left."""

    mean: np.ndarray
    rows: Rows
    scale: float  #: a power of two that keeps the fourth powers of ``rows`` finite
    offset: np.ndarray


def centred(pool: Pool, name: str, dtype: Any = None) -> Centred:
    """Check and centre all rows of a small pool. Equal rows leave exactly nothing."""
    rows = pool.read()
    if sparse.issparse(rows):
        check_finite(pool, name)
        mean, squares = rows.mean(axis=0), rows.data @ rows.data
        if len(pool) * (mean @ mean) < 0.9 * squares:  # or taking it off later would cancel badly
            return Centred(mean, rows * _scale(squares), _scale(squares), mean * _scale(squares))
    rows = buffers(dense(rows))
    shift, out = np.zeros(rows.shape[1]), np.empty_like(rows, dtype)
    squares = _sums_from_first(rows, shift)
    if not squares + float(np.vdot(rows[0], rows[0])) <= LARGEST**2:
        check_finite(pool, name)
    shift /= len(rows)
    _shift(rows, shift, _scale(squares), out)
    return Centred(rows[0] + shift, out, _scale(squares), np.zeros_like(out[0]))


def _scale(sum_of_squares: float) -> float:
    return 2.0 ** -(math.frexp(sum_of_squares)[1] // 2)


@kernel
def _sums_from_first(rows: np.ndarray, sums: np.ndarray) -> float:
    """Add each ``row - rows[0]`` to ``sums``, and return the sum of their squares."""
    squares = 0.0
    for i in range(len(rows)):
        for j in range(len(sums)):
            gap = np.float64(rows[i, j]) - rows[0, j]
            sums[j] += gap
            squares += gap * gap
    return squares


@kernel
def _shift(rows: np.ndarray, offset: np.ndarray, scale: float, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(offset)):
            out[i, j] = (np.float64(rows[i, j]) - rows[0, j] - offset[j]) * scale


def gram(rows: Rows) -> np.ndarray:
    """``rows @ rows.T``."""
    pairs = _tile_pairs(rows)
    if len(pairs) == 1:
        # For narrow rows, numpy's mirroring of a symmetric product costs more than it saves.
        return products(rows, rows.copy() if rows.shape[1] <= 128 else rows)
    out = np.empty((rows.shape[0],) * 2, rows.dtype)

    def fill(pair: tuple[slice, slice]) -> None:
        down, across = pair
        with np.errstate(invalid="ignore"):  # a thread does not inherit its caller's setting
            out[down, across] = tile = products(rows[down], rows[across])
        if down != across:
            out[across, down] = tile.T

    list(parallel_map(fill, pairs))
    return out


def gram_sums(rows: np.ndarray) -> tuple[float, float]:
    """The trace of `gram` and the sum of its squares, which need no more than a tile at a time."""

    def sums(pair: tuple[slice, slice]) -> tuple[float, float]:
        down, across = pair
        tile = rows[down] @ rows[across].T
        squares = float(np.vecdot(tile, tile).sum(dtype=float))
        return (float(tile.trace(dtype=float)), squares) if down == across else (0.0, 2 * squares)

    traces, squares = zip(*parallel_map(sums, _tile_pairs(rows)), strict=True)
    return sum(traces), sum(squares)


def square_root(matrix: np.ndarray, tolerance: float = -1) -> np.ndarray:
    """F with ``F.T @ F`` equal to the matrix, and as many rows as its rank, by Cholesky's method.

    Pivoting takes the largest columns first, so that F keeps the small ones' digits. Pivots up to
    ``tolerance`` count as zero; by default, those within rounding error of the first.
    """
    upper, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, overwrite_a=True)
    return np.ascontiguousarray(np.triu(upper[:rank])[:, np.argsort(pivots)])


def _tile_pairs(rows: Rows) -> list[tuple[slice, slice]]:
    """The lower triangle, with the tiles on the diagonal last, since they take half the time."""
    n_rows = rows.shape[0]
    size = min(-(-n_rows // 2), _TILE) if n_rows * rows.size > 2 * _TASK else n_rows
    cuts = list(batches(n_rows, size))
    below = [(down, across) for i, down in enumerate(cuts) for across in cuts[:i]]
    return below + list(zip(cuts, cuts, strict=True))
