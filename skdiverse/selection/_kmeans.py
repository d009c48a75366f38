"""k-means sampling: one row for each of ``n_select`` clusters."""

from functools import partial

import numpy as np

from skdiverse._engine.distances.annoy_index import annoy_search, new_index
from skdiverse._engine.draws import Seed
from skdiverse._engine.parameters import check_choice, check_count
from skdiverse._engine.picking.representatives import Search, exact_search, kmeans_rows
from skdiverse._engine.progress import progress
from skdiverse.selection._base import SubsetSelector
from skdiverse.selection._request import Request


class KMeansSelector(SubsetSelector):
    """Cluster the pool, and pick a distinct row nearest each centroid.

    The picks follow the pool's density, and avoid outliers. ``order_`` lists the largest
    cluster first. If rows are chosen already, the clusters that they serve worst get the picks.

    Parameters
    ----------
    n_select : int or float, default=0.1
        A count or a share of the rows.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is the Euclidean distance between rows scaled to unit length.
    algorithm : {"exact", "annoy"}, default="exact"
        How to find the row nearest a centroid. "annoy" is the published way. It is approximate
        and slower, copies the pool, and needs the ``annoy`` extra.
    n_trees : int, default=50
        Trees in the Annoy index.
    random_state, n_jobs, verbose
        See `SubsetSelector`, also for the attributes.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> KMeansSelector(2, random_state=0).fit(X).indices_
    array([1, 4])
    """

    def __init__(
        self,
        n_select: int | float = 0.1,
        *,
        metric: str = "euclidean",
        algorithm: str = "exact",
        n_trees: int = 50,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_select, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
        self.metric = metric
        self.algorithm = algorithm
        self.n_trees = n_trees

    def _pick(self, request: Request) -> np.ndarray:
        search: Search = exact_search
        if check_choice(self.algorithm, "algorithm", ("exact", "annoy")) == "annoy":
            index = new_index(request.pool.shape[1])
            search = partial(annoy_search, index, check_count(self.n_trees, "n_trees"))
        with progress(request.count, "k-means") as advance:
            picks = kmeans_rows(
                request.pool,
                request.count,
                request.rng,
                counted=request.counted,
                eligible=request.eligible,
                chosen=request.chosen,
                search=search,
            )
            advance(len(picks))
        return picks
