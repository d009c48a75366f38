"""Cluster coverage: the share of a pool's k-means clusters that a subset reaches."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.clustering.kmeans import auto_clusters
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.draws import Seed
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.threads import threads
from skdiverse.metrics._inputs import fitting_view, own_generator, scoring_view, views
from skdiverse.metrics._regions import Regions, find_regions

_REVERSE_CLUSTERS = 200  # as published
_CENTRAL_ROWS = 25


class Gap(NamedTuple):
    """A cluster of the pool that is not reached."""

    cluster: int
    size: int  #: its number of pool rows
    rows: np.ndarray  #: the positions of its most central rows, the most central first


class ClusterCoverage(BaseEstimator):
    """Cluster a pool once, then ask which clusters any number of subsets reach.

    A row of a subset counts for the cluster with the nearest centroid.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        ``"auto"`` is 1,000, or a tenth of a smaller pool. Scores tell subsets apart best when
        there are about as many clusters as a subset has rows.
    min_count : int, default=1
        The rows that it takes to reach a cluster. Roth and Hebart use 2, with 5,500 clusters;
        above 1, repeating a row raises the score.
    within_radius : bool, default=True
        Ignore a row that lies farther from its nearest centroid than the pool's rows do, so
        that noise covers nothing. Rows of the pool itself always count. False is the published
        rule.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` scales the rows to unit length first.
    random_state : int, RandomState or None, default=0
        Seeds the clustering.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Attributes
    ----------
    cluster_centers_ : ndarray or sparse matrix of shape (n_clusters, n_features)
        There are fewer than asked for if the pool has too few distinct rows.
    radii_ : ndarray of shape (n_clusters,)
        The distance from each centroid within which a row counts.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row of the pool.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        The number of the pool's rows in each cluster.
    central_rows_ : list of ndarray
        For each cluster, the positions of its 25 most central rows, the most central first.

    Examples
    --------
    >>> pool = [[0.0], [1.0], [2.0], [50.0], [51.0], [52.0], [90.0], [91.0]]
    >>> coverage = ClusterCoverage(3).fit(pool)
    >>> round(coverage.score([[0.5], [90.0]]), 2)
    0.67
    >>> [(gap.size, gap.rows.tolist()) for gap in coverage.gaps([[0.5], [90.0]], n_examples=1)]
    [(3, [4])]
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        min_count: int = 1,
        within_radius: bool = True,
        metric: str = "euclidean",
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_count = min_count
        self.within_radius = within_radius
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the pool ``X``, an array, sparse matrix or Pool. ``y`` is ignored."""
        with threads(self.n_jobs):
            pool = fitting_view(self, X)
            self._regions = self._find_regions(pool, self.n_clusters)
            self.labels_, squared = nearest(pool, self._regions.centroids)
        self.cluster_centers_ = self._regions.centroids
        self.radii_ = np.sqrt(self._regions.squared_radii)
        clusters = members(self.labels_, len(self.radii_))
        self.cluster_sizes_ = np.array([len(rows) for rows in clusters])
        self.central_rows_ = [
            rows[np.argsort(squared[rows], kind="stable")[:_CENTRAL_ROWS]] for rows in clusters
        ]
        return self

    def _find_regions(self, pool: Pool, n_clusters: int | str) -> Regions:
        check_count(self.min_count, "min_count")
        count = auto_clusters(n_clusters, len(pool))
        return find_regions(pool, count, self.within_radius, own_generator(self.random_state))

    def counts(self, X: Any) -> np.ndarray:
        """The number of the rows ``X`` in each cluster."""
        with threads(self.n_jobs):
            view = scoring_view(self, X)
            return self._regions.counts(view)

    def reached(self, X: Any) -> np.ndarray:
        """A mask over the clusters: those that the rows ``X`` reach."""
        return self.counts(X) >= self.min_count

    def score(self, X: Any, y: Any = None) -> float:
        """The share of the clusters that the rows ``X`` reach. ``y`` is ignored."""
        return float(self.reached(X).mean())

    def overlap(self, sets: Mapping[str, Any]) -> dict[tuple[str, ...], float]:
        """The share of the clusters that each combination of sets reaches, and no other set.

        Parameters
        ----------
        sets : dict of name to array-like of shape (n_rows, n_features)

        Returns
        -------
        dict
            From a tuple of names to a share, largest first. The shares add up to one, and the
            empty tuple holds the clusters that no set reaches.
        """
        return overlap_of({name: self.reached(rows) for name, rows in sets.items()})

    def gaps(self, *sets: Any, n_examples: int = 5) -> list[Gap]:
        """The clusters that none of the sets reaches, largest first.

        Parameters
        ----------
        *sets : array-like of shape (n_rows, n_features)
        n_examples : int, default=5
            Central rows to give for each cluster, up to 25.

        Returns
        -------
        list of Gap
            Each has ``cluster``, ``size`` and ``rows``, which are positions in the pool.
        """
        if not sets:
            raise ValueError("gaps needs at least one set of rows.")
        return self._gaps(np.any([self.reached(rows) for rows in sets], axis=0), n_examples)

    def _gaps(self, reached: np.ndarray, n_examples: int) -> list[Gap]:
        if check_count(n_examples, "n_examples") > _CENTRAL_ROWS:
            raise ValueError(f"n_examples is at most {_CENTRAL_ROWS}; labels_ gives all rows.")
        sizes = self.cluster_sizes_
        missed = np.flatnonzero(~reached & (sizes > 0))
        return [
            Gap(int(cluster), int(sizes[cluster]), self.central_rows_[cluster][:n_examples])
            for cluster in missed[np.argsort(-sizes[missed], kind="stable")]
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def overlap_of(reached: Mapping[str, np.ndarray]) -> dict[tuple[str, ...], float]:
    """`ClusterCoverage.overlap`, from each set's mask over the clusters."""
    if not reached:
        raise ValueError("overlap needs at least one set of rows.")
    patterns, counts = np.unique(list(reached.values()), axis=1, return_counts=True)
    shares = {
        tuple(name for name, is_in in zip(reached, patterns[:, i], strict=True) if is_in): float(
            counts[i] / counts.sum()
        )
        for i in np.argsort(-counts, kind="stable")
    }
    shares.setdefault((), 0.0)
    return shares


def cluster_coverage(
    subset: Any,
    pool: Any,
    n_clusters: int | str = "auto",
    min_count: int = 1,
    *,
    reverse: bool = False,
    within_radius: bool = True,
    metric: str = "euclidean",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> float:
    """The share of the pool's k-means clusters that the subset reaches.

    Parameters
    ----------
    subset : array-like, Pool or fitted selector
        Positions in the pool, a boolean mask over it, or 2-D embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    n_clusters, min_count
        As in `ClusterCoverage`, which scores many subsets from one clustering and lists the gaps.
    reverse : bool, default=False
        Cluster the subset instead, and give the share of its clusters that the pool reaches.
        ``"auto"`` is then 200 clusters, or a tenth of a smaller subset.
    within_radius, metric, random_state, n_jobs
        As in `ClusterCoverage`.

    Returns
    -------
    float
        In [0, 1]; higher is better.

    Examples
    --------
    >>> pool = [[0.0], [1.0], [50.0], [51.0]]
    >>> cluster_coverage([0, 1], pool, n_clusters=2), cluster_coverage([0, 3], pool, n_clusters=2)
    (0.5, 1.0)
    """
    settings = ClusterCoverage(
        min_count=min_count, within_radius=within_radius, random_state=random_state
    )
    with threads(n_jobs):
        subset, pool = views(subset, pool, metric)
        if reverse:
            subset, pool = pool, subset
            n_clusters = auto_clusters(n_clusters, len(pool), _REVERSE_CLUSTERS)
        # No exact label for each pool row is needed here, which is most of the cost of a fit.
        counts = settings._find_regions(pool, n_clusters).counts(subset)
    return float(np.mean(counts >= min_count))
