"""Margin sampling: active learning on binned responses (Balcan, Broder and Zhang, 2007)."""

import numpy as np
from sklearn.utils import Tags

from skdiverse._engine.clustering.kmeans import auto_clusters
from skdiverse._engine.draws import Seed, draw_seed, highest, random_rows
from skdiverse._engine.parameters import check_count
from skdiverse._engine.picking.candidates import ClusterCandidates
from skdiverse._engine.picking.responses import Responses
from skdiverse._engine.picking.spacing import first_apart
from skdiverse._engine.picking.uncertainty import Uncertainty
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import stack
from skdiverse.selection._base import SubsetSelector
from skdiverse.selection._request import Request


class MarginSelector(SubsetSelector):
    """Pick, a batch at a time, the rows whose response is least certain.

    Each target of ``y`` is cut into quantile bins, and a logistic regression on the standardised
    features predicts the bin. A row's margin is the gap between its two likeliest bins, averaged
    over targets. Only the responses of chosen rows are used.

    In a running experiment, leave ``y`` NaN for the rows that are not measured, and pass the
    others as ``already_selected``. Then, as with a ``reference``, near-copies are passed over.

    Parameters
    ----------
    n_select : int or float, default=0.1
        A count or a share of the rows.
    n_initial : int, default=100
        Random rows to start from, counting included ones. It is clipped to a twentieth of the
        pool, but not below 10. Rows that are already selected take their place.
    batch_size : int, default=100
        Picks between two fits of the models. Similar rows are equally uncertain, so on a pool
        of tight clusters a whole batch may come from one of them; smaller batches spread better.
    n_bins : int or None, default=3
        Bins per target. None takes ``y`` as class labels.
    n_clusters : int or "auto", default="auto"
        Clusters that candidates are drawn from. "auto" is 1,000, or a tenth of a smaller pool.
    candidates_per_cluster : int, default=10
        Fresh rows from each cluster that compete for each batch.
    random_state, n_jobs, verbose
        See `SubsetSelector`, also for the common attributes.

    Attributes
    ----------
    margins_ : ndarray of shape (n_selected,)
        The margin of each row of ``order_`` when it was picked; NaN if no model picked it.

    Examples
    --------
    With the two ends measured, the next row to measure lies between them:

    >>> import numpy as np
    >>> X, y = np.arange(9.0)[:, None], np.array([0, *[np.nan] * 7, 1])
    >>> MarginSelector(1, n_bins=None).fit(X, y, already_selected=~np.isnan(y)).indices_
    array([4])
    """

    _is_nested = True

    def __init__(
        self,
        n_select: int | float = 0.1,
        *,
        n_initial: int = 100,
        batch_size: int = 100,
        n_bins: int | None = 3,
        n_clusters: int | str = "auto",
        candidates_per_cluster: int = 10,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_select, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
        self.n_initial = n_initial
        self.batch_size = batch_size
        self.n_bins = n_bins
        self.n_clusters = n_clusters
        self.candidates_per_cluster = candidates_per_cluster

    def _pick(self, request: Request) -> np.ndarray:
        pool, rng, free = request.pool, request.rng, request.eligible.copy()
        batch_size = check_count(self.batch_size, "batch_size")
        per_cluster = check_count(self.candidates_per_cluster, "candidates_per_cluster")
        n_clusters = auto_clusters(self.n_clusters, len(pool))
        responses = Responses(request.y, len(pool), self.n_bins)
        picks, measured = self._start(request, responses)
        margins = [np.full(request.include.sum() + len(picks), np.nan)]
        if len(picks) < request.count:
            clusters = ClusterCandidates(pool, request.counted, n_clusters, per_cluster, rng)
            models = Uncertainty(pool, request.counted, responses)
        spread = request.already_selected.any() or request.reference.shape[0]
        with progress(request.count, "margin") as advance:
            advance(len(picks))
            while len(picks) < request.count:
                free[picks] = False
                candidates = clusters.draw(free)
                margin = models.mean_margins(measured, candidates)
                count = min(batch_size, request.count - len(picks))
                best = highest(-margin, candidates, len(margin), draw_seed(rng))
                if spread:
                    chosen = stack([request.chosen, pool.take(picks)])
                    best = best[first_apart(pool.take(candidates[best]), chosen, count, rng)]
                batch = candidates[best[:count]]
                picks = np.append(picks, batch)
                margins.append(margin[best[:count]])
                if len(picks) < request.count:
                    measured = np.append(measured, _measured(batch, request, responses))
                advance(len(batch))
        self.margins_ = np.concatenate([*margins, np.full(len(request.repeats), np.nan)])
        return picks

    def _start(self, request: Request, responses: Responses) -> tuple[np.ndarray, np.ndarray]:
        """The random first picks, and the chosen rows that have responses."""
        n_initial = min(check_count(self.n_initial, "n_initial"), max(len(request.pool) // 20, 10))
        included, earlier = map(np.flatnonzero, (request.include, request.already_selected))
        if not (known := responses.measured(earlier)).all():
            raise ValueError(
                f"Row {earlier[known.argmin()]} is in already_selected, but y has no response for "
                "it. Pass rows that await measurement as exclude."
            )
        count = 0 if len(earlier) else max(n_initial - len(included), 0)
        if not len(earlier) and responses.is_blank():  # an experiment's first batch
            return random_rows(request.eligible, request.count, request.rng), earlier
        picks = random_rows(request.eligible, min(count, request.count), request.rng)
        return picks, np.append(earlier, _measured(np.append(included, picks), request, responses))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _measured(rows: np.ndarray, request: Request, responses: Responses) -> np.ndarray:
    """Those of some new picks that have responses. Outside a running experiment, all must."""
    known = responses.measured(rows)
    if not known.all() and not request.already_selected.any():
        raise ValueError(
            f"Row {rows[known.argmin()]} was chosen, but y has no response for it (NaN). To get "
            "the next rows to measure, pass the measured ones as already_selected."
        )
    return rows[known]
