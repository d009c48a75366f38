"""A map of a pool's clusters, coloured by the sets that reach them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.extras import require
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.rows import Rows, dense
from skdiverse._engine.threads import threads
from skdiverse.inspection._comparison import named_views
from skdiverse.inspection._style import (
    FAINT,
    MISSED,
    MUTED,
    add_legend,
    as_text,
    axes_for,
    set_color,
)
from skdiverse.metrics import ClusterCoverage

_COMPONENTS = 50  # t-SNE's neighbour search gains nothing from more


class Category(NamedTuple):
    label: str
    color: str
    clusters: np.ndarray  #: a mask


def categories(reached: Mapping[Any, np.ndarray]) -> list[Category]:
    """Sort the clusters by who reaches them. The missed ones come last, to be drawn on top."""
    n_sets, count = len(reached), np.sum(list(reached.values()), axis=0)
    if n_sets == 1:
        found = [Category(str(*reached), set_color(0), count == 1)]
    else:
        found = [
            Category("both" if n_sets == 2 else "every set", FAINT, count == n_sets),
            Category("several sets", MUTED, (count > 1) & (count < n_sets)),
        ] + [
            Category(f"only {name}", set_color(number), mask & (count == 1))
            for number, (name, mask) in enumerate(reached.items())
        ]
    found.append(Category("missed", MISSED, count == 0))
    return [category for category in found if category.clusters.any()]


def layout(centroids: Rows, random_state: Seed) -> np.ndarray:
    """t-SNE coordinates in the unit square."""
    n_points, seed = centroids.shape[0], draw_seed(generator(random_state))
    if n_points < 4:
        return np.array([[0.5, 0.5], [0.1, 0.2], [0.9, 0.2]])[:n_points]
    points = Frame.of(as_pool(centroids)).place(centroids, dtype=float)
    with threads(), threadpool_limits(1, "openmp"):  # so that the same seed draws the same map
        if min(points.shape) > _COMPONENTS:
            points = PCA(_COMPONENTS, random_state=seed).fit_transform(points)
        points = np.pad(dense(points), ((0, 0), (0, 1)))  # the PCA start needs two columns
        perplexity = min(30, (n_points - 1) / 3)
        tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=seed)
        points = tsne.fit_transform(points).astype(float)
    return 0.5 + (points - (points.min(axis=0) + points.max(axis=0)) / 2) / np.ptp(points, 0).max()


class CoverageMapDisplay:
    """A t-SNE map of cluster centroids, coloured by which set reaches them.

    This is Roth and Hebart's Figure 1B, and its legend gives the shares of their Figure 1C.

    Parameters
    ----------
    embedding : ndarray of shape (n_clusters, 2)
        Where each cluster is drawn.
    reached : dict of name to ndarray of bool of shape (n_clusters,)
        The clusters that each set reaches.
    sizes : ndarray of shape (n_clusters,), default=None
        The rows in each cluster, which the area of its dot follows.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    scatters_ : list of PathCollection
        One for each entry of the legend.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, labels = make_gmm_pool(500, n_clusters=10, n_features=64, random_state=0)
    >>> display = CoverageMapDisplay.from_subsets(
    ...     {"mine": labels < 7}, X, n_clusters=10, ax=Figure().subplots()
    ... )
    >>> [dots.get_label() for dots in display.scatters_]
    ['mine (70.0%)', 'missed (30.0%)']
    """

    def __init__(
        self, embedding: np.ndarray, reached: Mapping[Any, np.ndarray], *, sizes: Any = None
    ) -> None:
        self.embedding = embedding
        self.reached = reached
        self.sizes = sizes

    def plot(self, ax: Any = None, **scatter_kw: Any) -> Self:
        """Draw the map on ``ax``, or in a new figure. Other keywords go to ``Axes.scatter``."""
        self.ax_ = ax = axes_for(ax)
        self.figure_, self.scatters_ = ax.figure, []
        sizes = np.ones(len(self.embedding)) if self.sizes is None else np.asarray(self.sizes)
        areas = min(15_000 / len(sizes), 80) * sizes / sizes.mean()
        for label, color, clusters in categories(self.reached):
            style = {"s": areas[clusters], "color": color, "linewidths": 0, "alpha": 0.9}
            style |= {"label": f"{as_text(label)} ({clusters.mean():.1%})", **scatter_kw}
            self.scatters_.append(ax.scatter(*self.embedding[clusters].T, **style))
        ax.set_aspect("equal")
        ax.set_axis_off()
        add_legend(ax, self.scatters_, loc="center left", bbox_to_anchor=(1, 0.5))
        for handle in ax.get_legend().legend_handles:
            handle.set_sizes([50])
        return self

    @classmethod
    def from_estimator(
        cls, coverage: ClusterCoverage, sets: Mapping[Any, Any], *, ax: Any = None
    ) -> Self:
        """Plot from a fitted `~skdiverse.metrics.ClusterCoverage` and ``{name: 2-D rows}``."""
        require("matplotlib", extra="plot")  # before the long part
        reached = {name: coverage.reached(rows) for name, rows in sets.items()}
        embedding = layout(coverage.cluster_centers_, coverage.random_state)
        return cls(embedding, reached, sizes=coverage.cluster_sizes_).plot(ax)

    @classmethod
    def from_subsets(
        cls, subsets: Mapping[Any, Any], pool: Any, *, ax: Any = None, **options: Any
    ) -> Self:
        """Cluster the pool and plot it.

        ``subsets`` is as in `compare_subsets`, and ``options`` go to
        `~skdiverse.metrics.ClusterCoverage`.
        """
        require("matplotlib", extra="plot")
        coverage = ClusterCoverage(**options)
        with threads(coverage.n_jobs):
            sets, pool = named_views(subsets, pool, coverage.metric)
        return cls.from_estimator(coverage.fit(pool), sets, ax=ax)
