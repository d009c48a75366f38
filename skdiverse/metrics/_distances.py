"""How far the rows of a pool lie from a subset."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.distances.nearest import Targets, tighten
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, like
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
        return float(nearest_summaries(pool, [[subset.read()]])[0, 0])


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


def nearest_summaries(pool: Pool, chains: Sequence[Sequence[Rows]]) -> np.ndarray:
    """The mean and the largest distance to each of many sets, in one pass; a line for each set.

    Within a chain, each set is made of its own rows and of all earlier ones.
    """
    targets = [[Targets(rows, pool) for rows in chain] for chain in chains]
    blocks = np.array(list(pool.map(partial(_block_summaries, targets), label="Measuring")))
    return np.column_stack([blocks[..., 0].sum(axis=0) / len(pool), blocks[..., 1].max(axis=0)])


def _block_summaries(chains: list[list[Targets]], block: Block) -> np.ndarray:
    summaries = np.zeros((sum(map(len, chains)), 2))
    for _, rows in block.tiles():
        squared = [np.minimum.accumulate([t.nearest(rows)[1] for t in chain]) for chain in chains]
        distances = np.sqrt(np.vstack(squared))
        summaries[:, 0] += distances.sum(axis=1)
        summaries[:, 1] = np.maximum(summaries[:, 1], distances.max(axis=1))
    return summaries
