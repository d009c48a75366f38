"""From centroids to rows: a distinct row near each."""

from collections.abc import Callable

import numpy as np

from skdiverse._engine.clustering.kmeans import kmeans
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.draws import draw_seed
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.rows import Rows, as_rows, squared_norms

#: ``(pool, centroids, guesses, rng)`` to a row for each centroid, where -1 means none was found.
#: A guess is a row near the centroid.
Search = Callable[[Pool, Rows, Rows, np.random.Generator], np.ndarray]

_MOST_NEIGHBOURS = 2**22  # held at once, over all centroids


def exact_search(
    pool: Pool, centroids: Rows, guesses: Rows, rng: np.random.Generator
) -> np.ndarray:
    within = squared_norms(guesses - centroids) * (1 + 1e-9)
    return k_nearest(pool, centroids, 1, within=within, salt=draw_seed(rng))[0][:, 0]


def kmeans_rows(
    pool: Pool,
    count: int,
    rng: np.random.Generator,
    *,
    counted: np.ndarray,
    eligible: np.ndarray,
    chosen: Rows,
    search: Search = exact_search,
) -> np.ndarray:
    """Cluster the ``counted`` rows, and give ``count`` centroids a distinct ``eligible`` row each.

    With rows already ``chosen``, more clusters are made, and those that they serve worst are
    kept. The picks come in order of use: the largest, or worst served, cluster first.
    """
    if not count:
        return np.empty(0, np.intp)
    rows = pool[counted]
    n_spare = min(chosen.shape[0], max(4 * count, 1000))
    fit = kmeans(rows, min(count + n_spare, len(rows)), rng)
    centroids, use = as_rows(fit.clustering.centroids), fit.shares
    if n_spare:
        # What a cluster's inertia would fall by, were its centroid chosen too.
        use = use * k_nearest(as_pool(chosen), centroids, 1)[1][:, 0]
    shuffled = rng.permutation(len(use))
    kept = shuffled[np.argsort(-use[shuffled], kind="stable")[:count]]
    found = search(pool[eligible], centroids[kept], rows.take(fit.central[kept]), rng)
    picks = np.where(found < 0, -1, np.flatnonzero(eligible)[found])
    return _make_distinct(pool, centroids[kept], picks, eligible, draw_seed(rng))


def _make_distinct(
    pool: Pool, centroids: Rows, picks: np.ndarray, eligible: np.ndarray, salt: int
) -> np.ndarray:
    """Of centroids that share a row, the later ones take their next-nearest free row."""
    is_first = np.zeros(len(picks), bool)
    is_first[np.unique(picks, return_index=True)[1]] = True
    picks = np.where(is_first, picks, -1)
    free = eligible.copy()
    free[picks[picks >= 0]] = False
    depth = 4
    while len(waiting := np.flatnonzero(picks < 0)):
        positions = np.flatnonzero(free)
        depth = max(min(depth, len(waiting), _MOST_NEIGHBOURS // len(waiting)), 1)
        neighbours = positions[k_nearest(pool[positions], centroids[waiting], depth, salt=salt)[0]]
        for centroid, options in zip(waiting, neighbours, strict=True):
            if free[options].any():
                picks[centroid] = options[free[options].argmax()]
                free[picks[centroid]] = False
        depth *= 8
    return picks
