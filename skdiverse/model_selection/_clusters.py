"""Splitters that hold out whole clusters."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from skdiverse._engine.clustering.partition import (
    Stimuli,
    cluster_stimuli,
    count_of,
    find_stimuli,
    split_large_clusters,
    ward_groups,
)
from skdiverse._engine.draws import Seed, sample_positions
from skdiverse._engine.parameters import check_choice, check_count
from skdiverse._engine.rows import Rows, unit_length
from skdiverse._engine.threads import threads
from skdiverse.model_selection._base import Split, StimulusSplitter
from skdiverse.model_selection._stimuli import joined_by_copies


class Partition(NamedTuple):
    stimuli: Stimuli
    cluster: np.ndarray  #: of each stimulus
    fold: np.ndarray  #: of each stimulus
    centroids: Rows


class ClusterSplitter(StimulusSplitter):
    """Clusters the stimuli once, and leaves it to a subclass to share the clusters out."""

    n_clusters: int | str
    metric: str
    _balances = False

    @abstractmethod
    def _fold_of_clusters(self, centroids: Rows, sizes: np.ndarray) -> np.ndarray:
        """The fold of each cluster, given its centroid and its number of rows."""

    def clusters(self, X: Any, y: Any = None, groups: Any = None) -> Bunch:
        """Show the clusters behind the folds of `split`, which takes the same arguments.

        Returns
        -------
        Bunch
            labels : ndarray of shape (n_samples,)
                The cluster of each row. All rows of a stimulus have that of its first row.
            fold : ndarray of shape (n_samples,)
                The number of the split in which each row is held out.
            centers : ndarray or sparse array of shape (n_clusters, n_features)
                The centroids, as `skdiverse.metrics.cluster_accuracy` takes them. Under
                ``metric="cosine"`` they have unit length.
        """
        stimuli, cluster, fold, centroids = self._partition(X, y, groups, self._rng())
        if self.metric == "cosine":  # so that a row's nearest centre does not depend on its length
            centroids = unit_length(centroids)
        return Bunch(labels=cluster[stimuli.of_row], fold=fold[stimuli.of_row], centers=centroids)

    def _partition(self, X: Any, y: Any, groups: Any, rng: np.random.Generator) -> Partition:
        features, responses = self._features_and_responses(X, y)
        pool = features.under(self.metric)
        with threads(self.n_jobs):
            stimuli = joined_by_copies(find_stimuli(pool, groups, self.split_on), responses)
            cluster, centroids = cluster_stimuli(
                pool, stimuli, self.n_clusters, self.get_n_splits(), rng
            )
            if self._balances and self.n_clusters == "auto":
                # With no cluster over a third of a fold, no fold gets 1.5 times another's rows.
                max_rows = len(pool) / self.get_n_splits() / 3
                cluster, centroids = split_large_clusters(
                    pool, stimuli, cluster, centroids, max_rows, rng
                )
            fold = self._fold_of_clusters(centroids, np.bincount(cluster[stimuli.of_row]))
        return Partition(stimuli, cluster, fold[cluster], centroids)


class ClusterKFold(ClusterSplitter):
    """Hold out whole clusters, in folds of similar size.

    Each fold is a scatter of small regions of the space, so it asks how a model does on kinds of
    stimuli that it has not seen, amid kinds that it has. Every row is tested once.

    Parameters
    ----------
    n_splits : int, default=5
    n_clusters : int or "auto", default="auto"
        "auto" is 1,000, or a tenth of fewer stimuli, and halves any cluster that is too large for
        even folds. Fewer clusters make a harder test and less even folds; with ``n_splits``
        clusters, each fold is one.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" scales rows to unit length first.
    split_on : {"X", "y"}, default="X"
        Which array holds the features of the stimuli: "X" in encoding, "y" in decoding.
    random_state : int, RandomState or None, default=None
        A splitter gives the same folds on every call. Unless this is an int, it draws its seed
        when it is made.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Examples
    --------
    >>> X = [[0], [1], [50], [51], [52], [53], [90], [91]]
    >>> cv = ClusterKFold(2, n_clusters=3, random_state=0)
    >>> [test.tolist() for train, test in cv.split(X)]
    [[2, 3, 4, 5], [0, 1, 6, 7]]
    """

    _balances = True

    def __init__(
        self,
        n_splits: int = 5,
        *,
        n_clusters: int | str = "auto",
        metric: str = "euclidean",
        split_on: str = "X",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(split_on, random_state, n_jobs)
        self.n_splits = check_count(n_splits, "n_splits", 2)
        self.n_clusters = n_clusters
        self.metric = check_choice(metric, "metric", ("euclidean", "cosine"))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return ``n_splits``. The arguments are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the ascending positions of the training rows and the test rows of each fold.

        Parameters
        ----------
        X, y : array-like, sparse matrix or Pool
            The one that ``split_on`` names is clustered, and its identical rows stay on one side.
            So do identical rows of the other, unless it holds labels: a single column, at most
            20 distinct rows, indicators, or under 16 columns of ratings or whole numbers.
        groups : array-like of shape (n_samples,), default=None
            The stimulus of each row. Rows with one label stay on one side too.
        """
        stimuli, _, fold, _ = self._partition(X, y, groups, self._rng())
        for held_out in range(self.n_splits):
            yield stimuli.rows(fold != held_out), stimuli.rows(fold == held_out)

    def _fold_of_clusters(self, centroids: Rows, sizes: np.ndarray) -> np.ndarray:
        """The largest cluster first, each to the fold that has the fewest rows so far."""
        fold, loads = np.empty(len(sizes), np.int32), np.zeros(self.n_splits, np.intp)
        for cluster in np.argsort(-sizes, kind="stable"):
            fold[cluster] = loads.argmin()
            loads[fold[cluster]] += sizes[cluster]
        return fold


class LeaveClusterGroupOut(ClusterSplitter):
    """Hold out one large region of the space at a time: Roth and Hebart's out-of-distribution test.

    The stimuli are clustered by k-means, and Ward's linkage joins the centroids into groups.
    The groups follow the data, so their sizes can differ tenfold.

    Parameters
    ----------
    n_groups : int, default=6
        The number of groups, and of splits.
    n_clusters : int or "auto", default="auto"
        "auto" is 1,000, or a tenth of fewer stimuli.
    n_train_groups : int or None, default=None
        Train on only this many of the other groups, chosen at random, each equally often.
    train_size, test_size : int, float or None, default=None
        Draw this many stimuli at random, or this share of them all, each with all of its
        trials. A side that holds fewer is used whole, with a warning. The paper draws 6,000
        and 1,000.
    metric, split_on, random_state, n_jobs
        See `ClusterKFold`.

    Examples
    --------
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, labels = make_gmm_pool(300, n_clusters=3, random_state=0)
    >>> cv = LeaveClusterGroupOut(3, test_size=20, random_state=0)
    >>> [(len(train), len(test), len(set(labels[test]))) for train, test in cv.split(X)]
    [(200, 20, 1), (200, 20, 1), (200, 20, 1)]
    """

    def __init__(
        self,
        n_groups: int = 6,
        n_clusters: int | str = "auto",
        n_train_groups: int | None = None,
        train_size: int | float | None = None,
        test_size: int | float | None = None,
        *,
        metric: str = "euclidean",
        split_on: str = "X",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(split_on, random_state, n_jobs)
        self.n_groups = check_count(n_groups, "n_groups", 2)
        if n_train_groups is not None and check_count(n_train_groups, "n_train_groups") >= n_groups:
            raise ValueError(
                f"n_train_groups={n_train_groups} must be less than n_groups={n_groups}, since "
                "one group is held out."
            )
        for name, size in (("train_size", train_size), ("test_size", test_size)):
            if size is not None:
                count_of(size, name, 1)
        self.n_clusters = n_clusters
        self.n_train_groups = n_train_groups
        self.train_size = train_size
        self.test_size = test_size
        self.metric = check_choice(metric, "metric", ("euclidean", "cosine"))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return ``n_groups``. The arguments are ignored."""
        return self.n_groups

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """As `ClusterKFold.split`. Here ``groups`` still names stimuli, not groups of clusters."""
        rng = self._rng()
        stimuli, _, group, _ = self._partition(X, y, groups, rng)
        # A stream each, so that the test rows stay the same whatever is asked of the training rows.
        for_order, for_train, for_test = rng.spawn(3)
        others = other_groups(self.n_groups, for_order)[:, : self.n_train_groups]
        for held_out, trained_on in enumerate(others):
            train = _drawn(np.isin(group, trained_on), self.train_size, "train_size", for_train)
            test = _drawn(group == held_out, self.test_size, "test_size", for_test)
            yield stimuli.rows(train), stimuli.rows(test)

    def _fold_of_clusters(self, centroids: Rows, sizes: np.ndarray) -> np.ndarray:
        return ward_groups(centroids, self.n_groups)


def other_groups(n_groups: int, rng: np.random.Generator) -> np.ndarray:
    """For each group, the others in a random order. Every column holds every group once."""
    cycle = rng.permutation(n_groups)
    return cycle[(np.argsort(cycle)[:, None] + np.arange(1, n_groups)) % n_groups]


def _drawn(side: np.ndarray, size: Any, name: str, rng: np.random.Generator) -> np.ndarray:
    """``size`` of the stimuli that the mask ``side`` marks."""
    if size is None:
        return side
    held, wanted = np.flatnonzero(side), count_of(size, name, len(side))
    if len(held) < wanted:
        warnings.warn(
            f"{name} asks for {wanted} stimuli, but one split has only {len(held)}, and uses "
            "them all.",
            stacklevel=3,
        )
    return held[sample_positions(len(held), wanted, rng)]
