"""First centroids for k-means."""

import numpy as np

from skdiverse._engine.jit import kernel
from skdiverse._engine.rows import Rows, group_sums, products, scaled

_MOST_SEEDS = 256  # beyond this the table of distances grows large, and seeds are random
_TRIALS = 12


def rows_needed(n_seeds: int) -> int:
    """How many random rows `seeds` should be given."""
    return n_seeds if n_seeds > _MOST_SEEDS else max(8 * n_seeds, 256)


def seeds(placed: Rows, n_seeds: int, rng: np.random.Generator) -> Rows:
    """Greedy k-means++: of a few rows drawn by squared distance, keep the most useful."""
    if n_seeds >= placed.shape[0]:
        return placed
    return placed[_plus_plus(products(placed, placed), rng.random((n_seeds, _TRIALS)))]


def merged(centroids: Rows, sizes: np.ndarray, count: int) -> Rows:
    """Join the pairs of clusters that add least inertia (Ward's rule) until ``count`` are left."""
    gram = products(centroids, centroids).astype(float)
    squared = np.abs(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram)
    sizes = np.maximum(sizes, 1e-6)
    costs, weights = squared / (1 / sizes[:, None] + 1 / sizes), sizes.copy()
    np.fill_diagonal(costs, np.inf)
    groups = np.arange(len(sizes))
    for _ in range(len(sizes) - count):
        a, b = divmod(costs.argmin(), len(sizes))
        # Lance and Williams' update of the costs
        joint = (weights[a] + weights) * costs[a] + (weights[b] + weights) * costs[b]
        costs[a] = costs[:, a] = (joint - weights * costs[a, b]) / (
            weights[a] + weights[b] + weights
        )
        costs[b] = costs[:, b] = np.inf
        weights[a] += weights[b]
        groups[groups == b] = a
    groups = np.unique(groups, return_inverse=True)[1]
    return group_sums(scaled(centroids, sizes / np.bincount(groups, sizes)[groups]), groups, count)


@kernel
def _plus_plus(gram: np.ndarray, draws: np.ndarray) -> np.ndarray:
    n_rows = len(gram)
    lengths = np.empty(n_rows, gram.dtype)
    for i in range(n_rows):
        lengths[i] = gram[i, i]
    for i in range(n_rows):  # products become squared distances
        for j in range(n_rows):
            gram[i, j] = abs(lengths[i] + lengths[j] - (gram[i, j] + gram[i, j]))
    chosen = np.zeros(len(draws), np.intp)
    squared, running = np.empty(n_rows, gram.dtype), np.empty(n_rows)
    for i in range(n_rows):
        squared[i] = 3e38
    for seed in range(len(draws)):
        total = 0.0
        for i in range(n_rows):
            total += squared[i]
            running[i] = total
        least = np.inf
        for draw in draws[seed]:
            row = 0
            for i in range(n_rows - 1):
                row += running[i] <= draw * total
            inertia = 0.0
            for i in range(n_rows):
                inertia += gram[row, i] if gram[row, i] < squared[i] else squared[i]
            if inertia < least:
                least, chosen[seed] = inertia, row
        for i in range(n_rows):
            squared[i] = min(squared[i], gram[chosen[seed], i])
    return chosen
