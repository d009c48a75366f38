"""First centroids for k-means."""

import numpy as np

from skdiverse._engine.jit import kernel
from skdiverse._engine.linear.gram import gram
from skdiverse._engine.rows import Rows, group_sums, scaled

_MOST_SEEDS = 256  # beyond this the table of distances grows large, and seeds are random
_TRIALS = 12


def rows_needed(n_seeds: int) -> int:
    """How many random rows `seeds` should be given."""
    return n_seeds if n_seeds > _MOST_SEEDS else max(8 * n_seeds, 256)


def seeds(placed: Rows, n_seeds: int, rng: np.random.Generator) -> Rows:
    """Greedy k-means++: of a few rows drawn by squared distance, keep the most useful."""
    if n_seeds >= placed.shape[0]:
        return placed
    table, chosen = gram(placed), np.zeros(n_seeds, np.intp)
    lengths, squared = table.diagonal().copy(), np.full(len(table), 3e38, table.dtype)
    draws = rng.random((n_seeds, _TRIALS))
    _plus_plus(table, lengths, draws, squared, np.empty(len(table)), chosen)
    return placed[chosen]


def merged(centroids: Rows, sizes: np.ndarray, count: int) -> Rows:
    """Join the pairs of clusters that add least inertia (Ward's rule) until ``count`` are left."""
    dots = gram(centroids).astype(float)
    squared = np.abs(dots.diagonal()[:, None] + dots.diagonal() - 2 * dots)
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
def _plus_plus(
    table: np.ndarray,
    lengths: np.ndarray,
    draws: np.ndarray,
    squared: np.ndarray,
    running: np.ndarray,
    chosen: np.ndarray,
) -> None:
    n_rows = len(table)
    for i in range(n_rows):  # products become squared distances
        for j in range(n_rows):
            table[i, j] = abs(lengths[i] + lengths[j] - (table[i, j] + table[i, j]))
    for seed in range(len(draws)):
        total, least = 0.0, np.inf
        for i in range(n_rows):
            if seed and table[chosen[seed - 1], i] < squared[i]:
                squared[i] = table[chosen[seed - 1], i]
            total += squared[i]
            running[i] = total
        for trial in range(_TRIALS):
            row, high = 0, n_rows - 1
            while row < high:
                middle = (row + high) >> 1
                is_past = running[middle] <= draws[seed, trial] * total
                row, high = (middle + 1, high) if is_past else (row, middle)
            inertia = 0.0
            for i in range(n_rows):
                inertia += table[row, i] if table[row, i] < squared[i] else squared[i]
            if inertia < least:
                least, chosen[seed] = inertia, row
