"""A set's variances: along its principal axes, or summed into its effective dimensionality."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.linear.gram import centred, gram_sums
from skdiverse._engine.linear.moments import moments
from skdiverse._engine.linear.spectrum import (
    fits_in_memory,
    in_double,
    is_drowned,
    is_wide,
    significant,
    spectrum,
)
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, as_rows, batches, products
from skdiverse._engine.threads import parallel_map

_TILE_VALUES = 2**23


class Axes(NamedTuple):
    """Principal axes, strongest first."""

    mean: np.ndarray
    variances: np.ndarray  #: those above rounding error only
    directions: np.ndarray  #: one in each row; all d of them unless the set is wide


def too_large(pool: Pool, name: str) -> ValueError:
    return ValueError(
        f"{name} has {len(pool):,} rows and {pool.shape[1]:,} columns, too many of both to "
        "decompose in 1 GiB. Reduce the columns first, for example with TruncatedSVD."
    )


def principal_axes(pool: Pool, name: str, count: int | None = None) -> Axes:
    """``count`` is as in `spectrum`."""
    if not fits_in_memory(pool):
        raise too_large(pool, name)
    mean, squares, _, directions = spectrum(pool, name, count)
    return Axes(mean, significant(squares, pool.empty.dtype) / max(len(pool) - 1, 1), directions)


def leading_axes(pool: Pool, count: int, name: str) -> Axes:
    """`principal_axes`, in float64 if float32 blurs the first ``count``, as a junk row makes it."""
    axes = principal_axes(pool, name)
    if pool.empty.dtype == np.float32 and is_drowned(axes.variances, count, pool):
        return principal_axes(in_double(pool), name)
    return axes


def variances(pool: Pool, name: str) -> np.ndarray:
    """`Axes.variances` alone, which is quicker."""
    return principal_axes(pool, name, 0).variances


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
    elif len(pool) * pool.shape[1] <= (_TILE_VALUES if is_wide(pool) else _TILE_VALUES // 16):
        rows = centred(pool, name).rows
        trace, squares = gram_sums(rows if is_wide(pool) else rows.T)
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

    def tile(cut: slice) -> Rows:
        return frame.place(pool.read(cut), dtype=float)

    def band(i: int) -> np.ndarray:
        rows = tile(cuts[i])
        own = products(rows, rows)
        others = sum(np.sum(products(rows, tile(cut)) ** 2) for cut in cuts[:i])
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
