"""Greedy sampling for effective dimensionality (Roth and Hebart)."""

import numpy as np

from skdiverse._engine.clustering.kmeans import auto_clusters
from skdiverse._engine.draws import Seed, random_rows
from skdiverse._engine.parameters import check_choice, check_count
from skdiverse._engine.picking.candidates import ClusterCandidates
from skdiverse._engine.picking.greedy_ed import GreedyED
from skdiverse._engine.picking.representatives import kmeans_rows
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import stack
from skdiverse.selection._greedy import GreedySelector
from skdiverse.selection._request import Request


class GreedyEDSelector(GreedySelector):
    """Pick, again and again, the row that raises effective dimensionality (ED) most.

    ED is the participation ratio of the covariance's eigenvalues. In a small pool, every row
    competes for every pick. In a large one, the best rows so far compete with fresh random ones.

    Parameters
    ----------
    n_select : int or float, default=0.1
        A count or a share of the rows.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" scales rows to unit length first.
    min_distance : float, default=0
        No pick lies nearer than this to a chosen row. It is an error if the pool runs out first.
    trim : float, default=0
        The share of the most isolated rows that may not be picked. This strategy takes
        junk first, so try 0.01 on a pool that has not been cleaned.
    init : {"random", "k-means"}, default="random"
        Start from two random rows, or from a row for each of ``n_clusters`` clusters.
        Rows that are chosen already take the place of these.
    n_clusters : int or "auto", default="auto"
        Clusters for ``init="k-means"`` and ``candidates_per_cluster``. "auto" is 1,000, or a
        tenth of a smaller pool; as a start, it takes at most half of ``n_select``.
    candidates_per_cluster : int or None, default=None
        If set, each pick is the best of this many fresh rows from each cluster. 10 is the
        published protocol. It is much slower than the default, and no better.
    random_state, n_jobs, verbose
        See `SubsetSelector`, also for the common attributes.

    Attributes
    ----------
    ed_path_ : ndarray of shape (n_selected,)
        The ED of all chosen rows after each row of ``order_``, counting ``reference`` and
        ``already_selected``. One row alone has an ED of 0.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 4)) * [3, 1, 1, 1]
    >>> GreedyEDSelector(40, random_state=0).fit(X).ed_path_[-1].round(1)
    np.float64(4.0)
    """

    def __init__(
        self,
        n_select: int | float = 0.1,
        *,
        metric: str = "euclidean",
        min_distance: float = 0,
        trim: float = 0,
        init: str = "random",
        n_clusters: int | str = "auto",
        candidates_per_cluster: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_select, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
        self.metric = metric
        self.min_distance = min_distance
        self.trim = trim
        self.init = init
        self.n_clusters = n_clusters
        self.candidates_per_cluster = candidates_per_cluster

    @property
    def _is_nested(self) -> bool:
        return self.init == "random"

    def _pick(self, request: Request) -> np.ndarray:
        check_choice(self.init, "init", ("random", "k-means"))
        if self.candidates_per_cluster is not None:
            check_count(self.candidates_per_cluster, "candidates_per_cluster")
        pool, rng = request.pool, request.rng
        n_clusters = auto_clusters(self.n_clusters, len(pool))
        earlier = stack([request.reference, pool.take(np.flatnonzero(request.already_selected))])
        growing = GreedyED(pool, earlier, request.eligible, float(self.min_distance))
        growing.add(np.flatnonzero(request.include))
        with progress(request.count, "greedy ED") as advance:
            picks = self._start(request, growing, n_clusters)
            advance(len(picks))
            count = request.count - len(picks)
            if self.candidates_per_cluster is None or not count:
                picks += growing.grow(count, rng, advance)
            else:
                clusters = ClusterCandidates(
                    pool, request.counted, n_clusters, self.candidates_per_cluster, rng
                )
                picks += growing.grow_from(clusters, count, rng, advance)
        self._check_enough(request, len(picks))
        growing.add(request.repeats)
        self.ed_path_ = np.array(growing.path)
        return np.array(picks, np.intp)

    def _start(self, request: Request, growing: GreedyED, n_clusters: int) -> list[int]:
        """Add the rows that come before the greedy ones."""
        picks: list[int] = []
        if self.init == "k-means":
            if self.n_clusters == "auto":
                n_clusters = min(n_clusters, (request.count + int(request.include.sum())) // 2)
            free = growing.clear()
            count = min(max(n_clusters - growing.size, 0), request.count, int(free.sum()))
            seeds = kmeans_rows(
                request.pool,
                count,
                request.rng,
                counted=request.counted,
                eligible=free,
                chosen=request.chosen,
            )
            picks += growing.add_spaced(seeds)
        while growing.size < 2 and len(picks) < request.count and growing.clear().any():
            picks += growing.add_spaced(random_rows(growing.free, 1, request.rng))
        return picks
