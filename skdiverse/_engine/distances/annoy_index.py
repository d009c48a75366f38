"""Approximate search with Annoy, as in the published method."""

from typing import Any

import numpy as np

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.draws import draw_seed
from skdiverse._engine.extras import require
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import Rows, batches, dense
from skdiverse._engine.threads import parallel_map


def new_index(n_features: int) -> Any:
    return require("annoy", extra="annoy").AnnoyIndex(n_features, "euclidean")


def build(index: Any, pool: Pool, frame: Frame, n_trees: int, seed: int) -> None:
    """Copy the pool into the index, in the frame, since Annoy works in float32."""
    index.set_seed(seed)
    with progress(len(pool), "Indexing", transient=True) as advance:
        for cut in batches(len(pool), max(2**22 // pool.shape[1], 1)):
            placed = dense(frame.place(pool.read(cut)))
            for position, row in enumerate(placed, cut.start):
                index.add_item(position, row.tolist())
            advance(len(placed))
    index.build(n_trees, n_jobs=1)  # more threads would build other trees each time


def query(
    index: Any, frame: Frame, queries: Rows, k: int, search_k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions of ``k`` near rows for each query, and distances. Missing rows are -1."""
    shape = queries.shape[0], k
    positions, distances = np.full(shape, -1), np.full(shape, np.inf)

    def answer(i: int) -> None:
        vector = dense(frame.place(queries, np.array([i])))[0].tolist()
        found, gaps = index.get_nns_by_vector(vector, k, search_k, include_distances=True)
        positions[i, : len(found)], distances[i, : len(found)] = found, gaps

    list(parallel_map(answer, range(shape[0])))
    return positions, distances / frame.scale


def annoy_search(
    index: Any, n_trees: int, pool: Pool, centroids: Rows, guesses: Rows, rng: np.random.Generator
) -> np.ndarray:
    """A `representatives.Search`, once it is given a new index and ``n_trees``."""
    frame, order = Frame.of(pool), rng.permutation(len(pool))  # Annoy gives ties to early items
    build(index, pool[order], frame, n_trees, draw_seed(rng))
    # Annoy's default looks at one leaf, which often lacks the centroid's own cluster.
    found = query(index, frame, centroids, 1, search_k=100 * n_trees)[0][:, 0]
    return np.where(found < 0, -1, order[found])
