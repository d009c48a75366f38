"""Selecting stimuli in data whose rows are trials, several of which may show one stimulus."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from skdiverse._engine.clustering.partition import Stimuli
from skdiverse._engine.parameters import check_mask
from skdiverse._engine.pools.containers import numbered_as, pooled, take_rows
from skdiverse._engine.pools.pool import Pool, as_pool, view_of
from skdiverse._engine.pools.sources import Source, Where
from skdiverse._engine.rows import dense, group_sums
from skdiverse.compose._batches import is_per_row
from skdiverse.exceptions import PoolExhaustedError
from skdiverse.selection import SubsetSelector


def fit_on_stimuli(
    selector: SubsetSelector, stimuli: Stimuli, features: Any, responses: Any, **params: Any
) -> SubsetSelector:
    """Fit on one row per stimulus. ``params`` are the selector's own, given per trial."""
    n_trials, n_stimuli = len(stimuli.of_row), len(stimuli.first)
    if n_stimuli == n_trials:
        return selector.fit(features, responses, **params)
    ignored = check_mask(params.get("exclude"), "exclude", n_trials)
    first = _first_usable(stimuli, ignored)
    for name, value in params.items():
        if name in ("include", "already_selected"):
            marked = stimuli.of_row[check_mask(value, name, n_trials)]
            params[name] = np.bincount(marked, minlength=n_stimuli) > 0
        elif name != "reference" and is_per_row(value, n_trials):
            params[name] = take_rows(value, first)
    if responses is not None and get_tags(selector).target_tags.required:
        responses = _mean_responses(stimuli, pooled(responses), first, ignored)
    elif responses is not None:
        responses = unread_rows(responses, first)
    try:
        with numbered_as(first):
            return selector.fit(unread_rows(features, first), responses, **params)
    except PoolExhaustedError as error:
        raise PoolExhaustedError(
            f"{error} Here a row is a stimulus: the {n_trials} rows given are trials of "
            f"{n_stimuli} stimuli.",
            error.n_possible,
        ) from error


def unread_rows(container: Any, positions: np.ndarray) -> Any:
    """Some rows; of an array of numbers or a pool, without a copy."""
    is_plain = isinstance(container, np.ndarray) and container.ndim == 2
    container = as_pool(container) if is_plain and container.dtype.kind in "biuf" else container
    if isinstance(container := pooled(container), Pool) and (np.diff(positions) > 0).all():
        return view_of(container, positions)
    return take_rows(container, positions)


def _first_usable(stimuli: Stimuli, ignored: np.ndarray) -> np.ndarray:
    """Each stimulus's first trial: an ignored one only if it has no other."""
    if not ignored.any():
        return stimuli.first
    order = np.lexsort((ignored, stimuli.of_row))
    return order[np.searchsorted(stimuli.of_row[order], np.arange(len(stimuli.first)))]


def _mean_responses(
    stimuli: Stimuli, responses: Any, first: np.ndarray, ignored: np.ndarray
) -> Any:
    """Class labels have no mean, so the first trial's stands."""
    if not isinstance(responses, Pool) and not sparse.issparse(responses):
        values = np.asarray(responses)
        if values.dtype.kind != "f" or not np.nan_to_num(values[:10_000] % 1).any():
            return values[first]
        responses = values.reshape(len(values), -1)
    kept = np.flatnonzero(~ignored)
    trials_of = sparse.csr_array(
        (np.ones(len(kept), bool), (stimuli.of_row[kept], kept)), (len(first), len(ignored))
    )
    return Pool(_TrialMeans(as_pool(responses, "y"), trials_of))


class _TrialMeans(Source):
    """Averages as rows are read, so that only the responses of chosen stimuli ever are."""

    def __init__(self, responses: Pool, trials_of: sparse.csr_array) -> None:
        self.responses, self.trials_of = responses, trials_of
        self.shape, self.dtype = (trials_of.shape[0], responses.shape[1]), np.dtype(float)

    def read(self, where: Where) -> np.ndarray:
        wanted = self.trials_of[where].tocoo()
        values = dense(self.responses.take(wanted.col)).astype(float)
        measured = ~np.isnan(values)
        sums, counts = (
            group_sums(addends, wanted.row, wanted.shape[0])
            for addends in (np.where(measured, values, 0), measured.astype(float))
        )
        return sums / np.where(counts, counts, np.nan)
