"""The published way to draw candidates: a few fresh rows from each cluster."""

import numpy as np

from skdiverse._engine.clustering.kmeans import cluster_labels
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Pool


class ClusterCandidates:
    """Clusters the rows in the mask ``among`` once, then draws from them as often as asked."""

    def __init__(
        self,
        pool: Pool,
        among: np.ndarray,
        n_clusters: int,
        per_cluster: int,
        rng: np.random.Generator,
    ) -> None:
        self.per_cluster, self.rng = per_cluster, rng
        positions = np.flatnonzero(among)
        labels = cluster_labels(pool[among], min(n_clusters, len(positions)), rng)
        self._members = positions[np.argsort(labels, kind="stable")]
        self._stops = np.cumsum(np.bincount(labels))
        self._starts = np.concatenate([[0], self._stops[:-1]])

    def draw(self, free: np.ndarray) -> np.ndarray:
        """Ascending positions of up to ``per_cluster`` free rows of each cluster.

        A row that is no longer free is forgotten for good.
        """
        most = min(self.per_cluster, (self._stops - self._starts).max())
        draws = self.rng.random((len(self._starts), most))
        drawn = np.empty(draws.size, np.intp)
        return np.sort(drawn[: _draw(self._members, self._starts, self._stops, free, draws, drawn)])


@kernel
def _draw(
    members: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    free: np.ndarray,
    draws: np.ndarray,
    drawn: np.ndarray,
) -> int:
    """The first steps of a Fisher-Yates shuffle of each cluster, in place."""
    count = 0
    for cluster in range(len(starts)):
        place = starts[cluster]
        for draw in draws[cluster]:
            while place < stops[cluster]:
                span = stops[cluster] - place
                other = place + int(draw * span)
                draw = (draw * span) % 1  # what is left of the draw, should the row not be free
                row = members[other]
                if free[row]:
                    members[other], members[place] = members[place], row
                    drawn[count] = row
                    count, place = count + 1, place + 1
                    break
                stops[cluster] -= 1
                members[other] = members[stops[cluster]]
    return count
