"""Rows into stimuli, stimuli into clusters, and clusters into groups: what a split holds out."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from skdiverse._engine.clustering.kmeans import auto_clusters, kmeans
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.parameters import check_labels
from skdiverse._engine.pools.identity import fingerprints, kinds
from skdiverse._engine.pools.pool import Pool, view_of
from skdiverse._engine.quotas import share_of
from skdiverse._engine.rows import Rows, products, stack


class Stimuli(NamedTuple):
    """Sets of rows that no split may part, numbered in order of appearance."""

    of_row: np.ndarray
    first: np.ndarray  #: the first row of each, which stands for it

    @classmethod
    def from_keys(cls, keys: np.ndarray) -> "Stimuli":
        """Rows with equal keys are one stimulus."""
        return cls(*kinds(keys))

    def joined_by(self, groups: Any) -> "Stimuli":
        """Merge the stimuli that share a label in ``groups``, directly or through others."""
        if groups is None:
            return self
        names, group = check_labels(groups, "groups", len(self.of_row))
        n_nodes = len(self.first) + len(names)
        links = (np.ones(len(group), bool), (self.of_row, len(self.first) + group))
        _, component = connected_components(sparse.coo_array(links, (n_nodes, n_nodes)), False)
        return Stimuli.from_keys(component[self.of_row])

    def rows(self, stimuli: np.ndarray) -> np.ndarray:
        """The ascending positions of all rows of some stimuli, given by number or as a mask."""
        wanted = np.zeros(len(self.first), bool)
        wanted[stimuli] = True
        return np.flatnonzero(wanted if len(wanted) == len(self.of_row) else wanted[self.of_row])


def find_stimuli(pool: Pool, groups: Any = None, name: str = "X") -> Stimuli:
    """Identical rows are one stimulus, and so are the rows of a group. Checks the values too."""
    return Stimuli.from_keys(fingerprints(pool, name)).joined_by(groups)


def count_of(size: Any, name: str, n_stimuli: int) -> int:
    """Resolve a count, or a share of the stimuli."""
    if isinstance(size, Integral):
        if not isinstance(size, bool) and int(size) >= 1:
            return int(size)
    elif isinstance(size, Real) and 0 < float(size) < 1:
        return share_of(float(size), n_stimuli)
    raise ValueError(f"{name} must be a count of 1 or more, or a share in (0, 1), not {size!r}.")


def cluster_stimuli(
    pool: Pool,
    stimuli: Stimuli,
    n_clusters: int | str,
    n_parts: int,
    rng: np.random.Generator,
    *,
    exact: bool = False,
) -> tuple[np.ndarray, Rows]:
    """Each stimulus's cluster, and the centroids: none empty, and enough for ``n_parts`` parts.

    With ``exact``, the cluster is always that of the nearest centroid, which takes longer.
    """
    n_stimuli = len(stimuli.first)
    if n_stimuli < n_parts:
        raise ValueError(
            f"Cannot hold out {n_parts} parts of {n_stimuli} distinct stimuli. Identical rows "
            "of features, in X or y, are one stimulus, and so are rows of one label in groups."
        )
    if isinstance(n_clusters, Integral) and int(n_clusters) > n_stimuli:
        raise ValueError(
            f"n_clusters={n_clusters} is more than the {n_stimuli} distinct stimuli. Ask for "
            "fewer, or pass 'auto'."
        )
    count = auto_clusters(n_clusters, n_stimuli)
    if n_clusters == "auto":
        count = max(count, min(4 * n_parts, n_stimuli))  # a few to each part, so they can balance
    if count < n_parts:
        raise ValueError(f"Cannot hold out {n_parts} parts of n_clusters={count} clusters.")
    distinct = view_of(pool, stimuli.first)
    clustering = kmeans(distinct, count, rng).clustering
    centroids = clustering.centroids
    labels = nearest(distinct, centroids)[0] if exact else clustering.labels(distinct)
    used = np.bincount(labels, minlength=count) > 0
    if used.sum() < n_parts:
        raise ValueError(
            f"Cannot hold out {n_parts} parts: the rows are so alike that they form only "
            f"{used.sum()} clusters."
        )
    return (np.cumsum(used) - 1)[labels], centroids[np.flatnonzero(used)]


def split_large_clusters(
    pool: Pool,
    stimuli: Stimuli,
    labels: np.ndarray,
    centroids: Rows,
    max_rows: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Rows]:
    """Halve clusters by k-means until none has over ``max_rows`` rows, or can be parted."""
    labels, trials = labels.copy(), np.bincount(stimuli.of_row)
    pending = np.flatnonzero(np.bincount(labels, trials) > max_rows).tolist()
    while pending:
        inside = np.flatnonzero(labels == (label := pending.pop()))
        if len(inside) < 2 or trials[inside].sum() <= max_rows:
            continue
        rows = pool[stimuli.first[inside]]
        halves = kmeans(rows, 2, rng).clustering
        moved = inside[halves.labels(rows) == 1]
        if 0 < len(moved) < len(inside):
            labels[moved] = new = centroids.shape[0]
            both = halves.centroids
            centroids = stack([centroids[:label], both[:1], centroids[label + 1 :], both[1:]])
            pending += [label, new]
    return labels, centroids


def ward_groups(centroids: Rows, n_groups: int) -> np.ndarray:
    """Join centroids into exactly ``n_groups`` groups by Ward's linkage, and label each."""
    if isinstance(centroids, np.ndarray):
        centroids = centroids - centroids.mean(axis=0)
    dots = products(centroids, centroids)
    squared = squareform(dots.diagonal()[:, None] + dots.diagonal() - 2 * dots, checks=False)
    merges = linkage(np.sqrt(squared.clip(0)), "ward")
    merges[:, 2] = np.arange(1, len(merges) + 1)  # equal heights would merge at once
    return fcluster(merges, len(dots) - n_groups, "distance") - 1
