"""The mean and scatter matrix of a pool, in one pass."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, cross_products


class Moments(NamedTuple):
    n_rows: int
    mean: np.ndarray
    scatter: np.ndarray  #: the sum of ``outer(x - mean, x - mean)``, in float64


def moments(pool: Pool, name: str = "X") -> Moments:
    """Products are taken at the pool's own precision, near its centre, and summed in float64."""
    frame = Frame.of(pool)
    width = pool.shape[1]
    total, triangle = np.zeros(width), np.zeros(width * (width + 1) // 2)
    with np.errstate(invalid="ignore"):
        for block_total, block_triangle in pool.map(partial(_block_moments, frame)):
            total += block_total
            triangle += block_triangle
    scatter, lower = np.empty((width, width)), np.tri(width, dtype=bool)
    scatter[lower] = scatter.T[lower] = triangle
    if not scatter.trace() < 1e29:  # the frame clips infinity
        check_finite(pool, name)
    mean = total / len(pool)
    scatter -= np.outer(total, mean)
    scatter /= frame.scale**2
    return Moments(len(pool), frame.restore(mean), scatter)


def _column_sums(rows: Rows) -> np.ndarray:
    ones = np.ones(rows.shape[0], rows.dtype)
    return np.dot(ones, rows) if isinstance(rows, np.ndarray) else ones @ rows


def _block_moments(frame: Frame, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The scatter is symmetric, so only its lower triangle need travel."""
    total = scatter = np.zeros(())
    with np.errstate(invalid="ignore", over="ignore"):
        for _, rows in block.tiles(max(block.cached_rows // 4, 4096)):
            placed = frame.place(rows, dtype=rows.dtype)
            total = total + _column_sums(placed)
            scatter = scatter + cross_products(placed)
        return total, scatter[np.tri(len(scatter), dtype=bool)].astype(rows.dtype)
