"""Time, peak memory and quality of each selector, on generated pools.

``asv run`` measures a commit, and ``asv continuous main HEAD`` compares two. Add
``--bench small`` for the small pool alone.
"""

import tracemalloc

from sklearn.metrics import pairwise_distances_argmin_min

from skdiverse.datasets import make_gmm_pool, make_responses
from skdiverse.metrics import effective_dimensionality
from skdiverse.selection import STRATEGIES

#: Rows, columns, and rows to pick.
SIZES = {"small": (2000, 128, 200), "large": (100_000, 512, 2000)}


def problem(size, strategy):
    n_rows, n_features, n_select = SIZES[size]
    X, _ = make_gmm_pool(n_rows, n_features=n_features, tail=1, random_state=0)
    y = make_responses(X, n_targets=16, random_state=0)
    return STRATEGIES[strategy](n_select, random_state=0), X, y


def unit(name):
    def label(function):
        function.unit = name
        return function

    return label


class Selectors:
    """asv reports a rise as a regression, so every figure here is one where lower is better."""

    params = (list(SIZES), list(STRATEGIES))
    param_names = ("size", "strategy")
    timeout = 300

    def setup(self, size, strategy):
        self.selector, self.X, self.y = problem(size, strategy)
        self.selector.fit(self.X, self.y)  # also compiles the kernels

    def time_fit(self, size, strategy):
        self.selector.fit(self.X, self.y)

    @unit("bytes")
    def track_peak_memory(self, size, strategy):
        """What a fit allocates. The process's own peak would be mostly the pool and numba."""
        tracemalloc.start()
        try:
            self.selector.fit(self.X, self.y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    @unit("squared distance")
    def track_subset_inertia(self, size, strategy):
        return float((self._distances() ** 2).mean())

    @unit("distance")
    def track_coverage_radius(self, size, strategy):
        return float(self._distances().max())

    @unit("1 / ED")
    def track_inverse_effective_dimensionality(self, size, strategy):
        return 1 / float(effective_dimensionality(self.selector.subset_))

    def _distances(self):
        return pairwise_distances_argmin_min(self.X, self.selector.subset_)[1]
