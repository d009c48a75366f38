"""The scatter matrix of a set, taken from its smaller side.

For centred rows C, the matrices CᵀC (columns by columns) and CCᵀ (rows by rows) share their
non-zero eigenvalues. So a wide set never needs a matrix of its width squared.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.linear.moments import moments
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, as_rows, batches, dense, products
from skdiverse._engine.threads import parallel_map

MAX_MATRIX = 2**27  #: values in a matrix that is decomposed: 1 GiB of float64
_TILE_VALUES = 2**23


class Axes(NamedTuple):
    """Principal axes, strongest first."""

    mean: np.ndarray
    variances: np.ndarray  #: those above rounding error only
    directions: np.ndarray  #: one in each row; all d of them unless the set is wide


def is_wide(pool: Pool) -> bool:
    return pool.shape[1] > len(pool)


def has_axes(pool: Pool) -> bool:
    """Whether `principal_axes` stays within its memory limit."""
    return min(pool.shape) * pool.shape[1] <= MAX_MATRIX


def too_large(pool: Pool, name: str) -> ValueError:
    return ValueError(
        f"{name} has {len(pool):,} rows and {pool.shape[1]:,} columns, too many of both to "
        "decompose in 1 GiB. Reduce the columns first, for example with TruncatedSVD."
    )


def principal_axes(pool: Pool, name: str) -> Axes:
    if not has_axes(pool):
        raise too_large(pool, name)
    mean, matrix, centred = _smaller_scatter(pool, name)
    values, vectors = np.linalg.eigh(matrix)
    values, directions = significant(values[::-1], pool), vectors.T[::-1]
    if centred is not None:
        directions = directions[: len(values)] @ centred / np.sqrt(values)[:, None]
    return Axes(mean, values / max(len(pool) - 1, 1), directions)


def leading_axes(pool: Pool, count: int, name: str) -> Axes:
    """`principal_axes`, in float64 if float32 blurs the first ``count``, as a junk row makes it."""
    axes = principal_axes(pool, name)
    clear = np.sum(axes.variances > 1e-5 * axes.variances.max(initial=0))
    if pool.empty.dtype == np.float32 and clear < min(count, len(pool) - 1):
        return principal_axes(pool.transformed(partial(np.asarray, dtype=float)), name)
    return axes


def variances(pool: Pool, name: str) -> np.ndarray:
    """`Axes.variances` alone, which is quicker."""
    if not has_axes(pool):
        raise too_large(pool, name)
    values = np.linalg.eigvalsh(_smaller_scatter(pool, name)[1])
    return significant(values[::-1], pool) / max(len(pool) - 1, 1)


def significant(descending: np.ndarray, pool: Pool) -> np.ndarray:
    """Drop the eigenvalues that rounding alone could have made."""
    noise = 2e-7 if pool.empty.dtype == np.float32 else 1e-13
    return descending[descending > noise * max(descending[0], 0)]


def _smaller_scatter(pool: Pool, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The mean, and CᵀC or, for a wide set, CCᵀ and C."""
    if not is_wide(pool):
        found = moments(pool, name)
        return found.mean, found.scatter, None
    check_finite(pool, name)
    rows = dense(pool.read())
    centred = np.subtract(rows, rows[0], dtype=float)  # equal rows leave exactly nothing
    offset = centred.mean(axis=0)
    centred -= offset
    return rows[0] + offset, centred @ centred.T, centred


def mean_of(pool: Pool) -> np.ndarray:
    """The mean row of a finite pool, in float64. Exact if all rows are equal."""
    frame = Frame.of(pool)
    return frame.restore(sum(pool.map(partial(_block_sum, frame))) / np.float64(len(pool)))


def _block_sum(frame: Frame, block: Block) -> np.ndarray:
    return np.sum([frame.place(rows, dtype=float).sum(axis=0) for _, rows in block.tiles()], axis=0)


def participation_ratio(pool: Pool, name: str) -> float:
    """tr(S)² / |S|² for the scatter matrix S, which takes no eigenvalues."""
    if sparse.issparse(pool.empty):
        check_finite(pool, name)
        trace, squares = _sparse_sums(as_rows(pool.load()))
    elif is_wide(pool):
        check_finite(pool, name)
        trace, squares = _wide_sums(pool)
    else:
        scatter = moments(pool, name).scatter
        scatter /= scatter.trace() or 1  # squares of squares would overflow
        trace, squares = scatter.trace(), np.vdot(scatter, scatter)
    return float(trace**2 / squares) if squares > 0 else 0.0


def _wide_sums(pool: Pool) -> tuple[float, float]:
    """The trace and the sum of squares of CCᵀ, one tile of it at a time."""
    frame = Frame(mean_of(pool), Frame.of(pool).scale)
    cuts = list(batches(len(pool), max(min(_TILE_VALUES // pool.shape[1], 1024), 1)))

    def centred(cut: slice) -> Rows:
        return frame.place(pool.take(range(cut.start, cut.stop)), dtype=float)

    def band(i: int) -> np.ndarray:
        rows = centred(cuts[i])
        own = products(rows, rows)
        others = sum(np.sum(products(rows, centred(cut)) ** 2) for cut in cuts[:i])
        return np.array([own.trace(), np.vdot(own, own) + 2 * others])

    return tuple(np.sum(list(parallel_map(band, range(len(cuts)))), axis=0))


def _sparse_sums(rows: Rows) -> tuple[float, float]:
    """The same from S = XᵀX - n mmᵀ, with XᵀX kept sparse and taken a band at a time."""
    n_rows, width = rows.shape
    # Only a mostly filled column can have a mean that dwarfs its spread and cancels below.
    # Shifting those costs at most twice their stored values.
    filled = np.bincount(rows.indices, minlength=width) > n_rows / 2
    shifted = rows[:, filled].toarray()
    shifted -= np.median(shifted, axis=0)
    rows = sparse.hstack([rows[:, ~filled], sparse.csr_array(shifted)], format="csr")
    rows.data /= np.abs(rows.data).max(initial=0) or 1
    mean = rows.sum(axis=0) / n_rows
    offset, along_mean = n_rows * (mean @ mean), rows @ mean
    short, long = (rows, rows.T.tocsr()) if width > n_rows else (rows.T.tocsr(), rows)
    cuts = list(batches(short.shape[0], max(_TILE_VALUES // short.shape[0], 1)))
    squares = sum(parallel_map(lambda cut: np.sum((short[cut] @ long).data ** 2), cuts))
    return (
        rows.data @ rows.data - offset,
        squares - 2 * n_rows * along_mean @ along_mean + offset**2,
    )
