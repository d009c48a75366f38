"""Core-set sampling by farthest-first traversal (Sener and Savarese, 2018)."""

import numpy as np

from skdiverse._engine.draws import Seed, random_rows
from skdiverse._engine.picking.kcenter import farthest_first
from skdiverse._engine.progress import progress
from skdiverse.selection._greedy import GreedySelector
from skdiverse.selection._request import Request


class KCenterSelector(GreedySelector):
    """Pick, again and again, the row that lies farthest from all chosen rows.

    The first pick is random. The sequence is exact, up to ties.

    Parameters
    ----------
    n_select : int, float or None, default=0.1
        A count or a share of the rows. None picks until every row is within ``min_distance``
        of a chosen row.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is the Euclidean distance between rows scaled to unit length.
    min_distance : float, default=0
        No pick lies nearer than this to a chosen row. It is an error if the pool runs out first.
    trim : float, default=0
        The share of the most isolated rows that may not be picked. This strategy takes
        junk first, so try 0.01 on a pool that has not been cleaned.
    random_state, n_jobs, verbose
        See `SubsetSelector`, also for the common attributes.

    Attributes
    ----------
    radii_ : ndarray of shape (n_selected,)
        For each row of ``order_``, its distance from the rows chosen before it, which is the
        coverage radius of those rows. It is infinite for included rows and a random first pick.

    Examples
    --------
    >>> X = [[0.0], [1.0], [4.0], [10.0]]
    >>> selector = KCenterSelector(3).fit(X, include=[True, False, False, False])
    >>> selector.order_, selector.radii_
    (array([0, 3, 2]), array([inf, 10.,  4.]))
    """

    _is_nested = True

    def __init__(
        self,
        n_select: int | float | None = 0.1,
        *,
        metric: str = "euclidean",
        min_distance: float = 0,
        trim: float = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_select, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
        self.metric = metric
        self.min_distance = min_distance
        self.trim = trim

    def _count(self, n_rows: int) -> int | None:
        if self.n_select is not None:
            return super()._count(n_rows)
        if not self.min_distance:
            raise ValueError("n_select=None needs a min_distance above 0, at which to stop.")
        return None

    def _pick(self, request: Request) -> np.ndarray:
        pool, chosen, eligible = request.pool, request.chosen, request.eligible.copy()
        first = np.empty(0, np.intp)
        if request.count and not chosen.shape[0]:
            first = random_rows(eligible, 1, request.rng)
            chosen, eligible[first] = pool.take(first), False
        with progress(None if self.n_select is None else request.count, "k-center") as advance:
            advance(len(first))
            count = request.count - len(first)
            picks, radii = farthest_first(
                pool, chosen, eligible, count, float(self.min_distance), request.rng, advance
            )
        self._check_enough(request, len(first) + len(picks))
        unforced = np.full(request.include.sum() + len(first), np.inf)
        self.radii_ = np.concatenate([unforced, radii, np.zeros(len(request.repeats))])
        return np.concatenate([first, picks])
