"""The part of the space that belongs to each cluster of a pool."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.clustering.kmeans import kmeans
from skdiverse._engine.distances.nearest import Targets, nearest
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool, as_pool
from skdiverse._engine.rows import Rows, as_rows, buffers, squared_distance

_USUAL = 0.99  # of the pool's rows lie within the radius that every cluster is granted
_SLACK = 1 + 1e-5  # a pool row still counts when it comes back in another precision


class Regions(NamedTuple):
    """A row is in the region of its nearest centroid, if it is within that cluster's radius.

    Without the radius, noise would land in many clusters and seem to cover them.
    """

    centroids: Rows
    squared_radii: np.ndarray

    def counts(self, subset: Pool) -> np.ndarray:
        """The number of the subset's rows in each region."""
        count = partial(_block_counts, Targets(self.centroids, subset), self.squared_radii)
        return sum(subset.map(count, label="Assigning"), np.zeros(len(self.squared_radii), int))


def _block_counts(targets: Targets, squared_radii: np.ndarray, block: Block) -> np.ndarray:
    labels, squared = targets.nearest_in(block)
    return np.bincount(labels[squared <= squared_radii[labels]], minlength=len(squared_radii))


def find_regions(pool: Pool, n_clusters: int, bounded: bool, rng: np.random.Generator) -> Regions:
    """Cluster a finite pool. Empty clusters are dropped, and every row lies in some region."""
    centroids, labels, squared = _cluster(pool, n_clusters, rng)
    used, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centroids = centroids[used]
    if not bounded:
        return Regions(centroids, np.full(len(used), np.inf))
    # A centroid leans toward its own members. A newcomer is judged fairly by the distance that
    # a member would have if it were left out: m / (m - 1) times its own or, if it is alone,
    # the distance to the next centroid.
    widening = (sizes / np.maximum(sizes - 1, 1)) ** 2
    radii = np.zeros(len(used))
    if len(used) > 1 and (sizes == 1).any():
        radii[sizes == 1] = k_nearest(as_pool(centroids), centroids[sizes == 1], 2)[1][:, 1]
    usual = np.quantile(np.maximum(squared * widening[labels], radii[labels]), _USUAL)
    # The quick labels may miss the nearest centroid, which matters only for rows beyond that.
    far = np.flatnonzero(squared * widening[labels] > usual)
    if len(far):
        labels, squared = nearest(pool[far], centroids)
        np.maximum.at(radii, labels, squared * widening[labels])
    return Regions(centroids, np.maximum(radii, usual) * _SLACK)


def _cluster(
    pool: Pool, n_clusters: int, rng: np.random.Generator
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Centroids, with quick labels and squared distances. Each label in use can be reached."""
    clustering = kmeans(pool, n_clusters, rng).clustering
    centroids, labels = as_rows(clustering.centroids), clustering.labels(pool)
    squared = np.concatenate(list(pool.map(partial(_block_distances, centroids), labels)))
    # Rounding can split equal rows between twin centroids, of which one is never the nearest.
    central = [rows[squared[rows].argmin()] for rows in members(labels, n_clusters) if len(rows)]
    doubtful = np.flatnonzero(~np.isin(labels, nearest(pool[central], centroids)[0]))
    if len(doubtful):
        labels[doubtful], squared[doubtful] = nearest(pool[doubtful], centroids)
    return centroids, labels, squared


def _block_distances(centroids: Rows, block: Block, labels: np.ndarray) -> np.ndarray:
    squared = np.empty(len(block))
    for tile, rows in block.tiles():
        _to_own_centroid(buffers(rows), buffers(centroids), labels[tile], squared[tile])
    return squared


@kernel
def _to_own_centroid(rows: Rows, centroids: Rows, labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(labels)):
        out[i] = squared_distance(rows, i, centroids, labels[i])
