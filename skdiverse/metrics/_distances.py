"""How far the rows of a pool lie from a subset."""

from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.distances.nearest import Targets, tighten
from skdiverse._engine.pools.pool import Block
from skdiverse._engine.rows import batches, like
from skdiverse._engine.threads import threads
from skdiverse.metrics._inputs import views

_PILOT_ROWS = 1024
_PART = 256  # subset rows met between two looks at which pool rows are still in contention


def mean_nearest_distance(
    subset: Any, pool: Any, *, metric: str = "euclidean", n_jobs: int | None = None
) -> float:
    """The mean distance from a row of the pool to the nearest row of the subset.

    Parameters
    ----------
    subset : array-like, Pool or fitted selector
        Positions in the pool, a boolean mask over it, or 2-D embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` is the Euclidean distance between rows scaled to unit length.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> mean_nearest_distance([0, 2], [[0.0], [1.0], [5.0], [8.0]])
    1.0
    """
    with threads(n_jobs):
        subset, pool = views(subset, pool, metric)
        total = partial(_block_total, Targets(subset.read(), pool))
        return float(sum(pool.map(total, label="Measuring")) / len(pool))


def coverage_radius(
    subset: Any, pool: Any, *, metric: str = "euclidean", n_jobs: int | None = None
) -> float:
    """The largest distance from a row of the pool to the nearest row of the subset.

    Parameters
    ----------
    subset : array-like, Pool or fitted selector
        Positions in the pool, a boolean mask over it, or 2-D embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` is the Euclidean distance between rows scaled to unit length.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Returns
    -------
    float
        Lower is better. One row of the pool decides it, so junk rows do too.

    Examples
    --------
    >>> coverage_radius([0, 2], [[0.0], [1.0], [5.0], [8.0]])
    3.0
    """
    with threads(n_jobs):
        subset, pool = views(subset, pool, metric)
        frame = Frame.of(pool)
        # Shuffled, so that each part is spread over the whole subset.
        order = np.random.default_rng(0).permutation(len(subset))
        points = frame.points(like(subset.take(order), pool.empty))
        parts = [points.at(cut) for cut in batches(len(order), _PART)]
        largest = 0.0
        for view in (pool[:: -(-len(pool) // _PILOT_ROWS)], pool):
            largest = max(
                view.map(partial(_block_radius, frame, parts, largest), label="Measuring")
            )
    return float(np.sqrt(largest))


def _block_radius(frame: Frame, parts: list[Points], largest: float, block: Block) -> float:
    """Most rows soon find a neighbour within the largest distance so far, and drop out."""
    for _, rows in block.tiles(4096):
        points, which = frame.points(rows), np.arange(rows.shape[0])
        squared, labels = np.full(len(which), np.inf), np.zeros(len(which), np.int32)
        for part in parts:
            tighten(frame, points, which, part, 0, squared, labels)
            far = np.flatnonzero(squared[which] > largest)
            if not len(far):
                break
            points, which = Points(rows, points.placed[far], points.floors[far]), which[far]
        largest = max(largest, squared.max())
    return largest


def _block_total(targets: Targets, block: Block) -> float:
    return sum(np.sqrt(targets.nearest(rows)[1]).sum() for _, rows in block.tiles())
