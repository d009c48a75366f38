"""Selecting stimuli in data whose rows are trials, several of which may show one stimulus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from skdiverse._engine.clustering.partition import Stimuli
from skdiverse._engine.parameters import check_labels, check_mask
from skdiverse._engine.pools.containers import n_rows_of, numbered_as, pooled, take_rows
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.pools.sources import Source, Where
from skdiverse._engine.rows import dense, group_sums
from skdiverse.exceptions import PoolExhaustedError
from skdiverse.selection import SubsetSelector


@dataclass(frozen=True)
class Trials:
    """The stimulus of each row. Stimuli are numbered in order of appearance."""

    stimulus: np.ndarray

    @classmethod
    def of(cls, stimuli: Any, groups: Any = None, name: str = "X") -> "Trials":
        """Rows with one label in ``groups`` or, without it, identical rows show one stimulus."""
        if groups is None:
            keys = fingerprints(as_pool(stimuli, name), name)
        else:
            keys = check_labels(groups, "groups", n_rows_of(stimuli))[1]
        return cls(Stimuli.from_keys(keys).of_row)

    @property
    def n_stimuli(self) -> int:
        return int(self.stimulus.max()) + 1

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        """Ascending positions of all trials of the chosen stimuli."""
        return np.flatnonzero(np.isin(self.stimulus, chosen, kind="table"))

    def fit(
        self, selector: SubsetSelector, stimuli: Any, responses: Any, **params: Any
    ) -> SubsetSelector:
        """Fit on one row per stimulus. ``params`` are the selector's own, given per trial."""
        n_trials = len(self.stimulus)
        if self.n_stimuli == n_trials:
            return selector.fit(stimuli, responses, **params)
        ignored = check_mask(params.get("exclude"), "exclude", n_trials)
        by_stimulus = np.lexsort((ignored, self.stimulus))
        starts = np.searchsorted(self.stimulus[by_stimulus], np.arange(self.n_stimuli))
        first = by_stimulus[starts]  # an excluded trial only if the stimulus has no other
        for name, value in params.items():
            if name in ("include", "already_selected"):
                marked = self.stimulus[check_mask(value, name, n_trials)]
                params[name] = np.bincount(marked, minlength=self.n_stimuli) > 0
            elif name != "reference" and is_per_row(value, n_trials):
                params[name] = take_rows(value, first)
        if responses is not None and get_tags(selector).target_tags.required:
            responses = self._responses(pooled(responses), first, ignored)
        elif responses is not None:
            responses = _view(responses, first)
        try:
            with numbered_as(first):
                return selector.fit(_view(stimuli, first), responses, **params)
        except PoolExhaustedError as error:
            raise PoolExhaustedError(
                f"{error} Here a row is a stimulus: the {n_trials} rows given are trials of "
                f"{self.n_stimuli} stimuli.",
                error.n_possible,
            ) from error

    def _responses(self, responses: Any, first: np.ndarray, ignored: np.ndarray) -> Any:
        """Each stimulus's mean response. Class labels have no mean, so the first trial's stands."""
        if not isinstance(responses, Pool) and not sparse.issparse(responses):
            values = np.asarray(responses)
            if values.dtype.kind != "f" or not np.nan_to_num(values[:10_000] % 1).any():
                return values[first]
            responses = values.reshape(len(values), -1)
        kept = np.flatnonzero(~ignored)
        trials_of = sparse.csr_array(
            (np.ones(len(kept), bool), (self.stimulus[kept], kept)), (len(first), len(ignored))
        )
        return Pool(_TrialMeans(as_pool(responses, "y"), trials_of))


def is_per_row(value: Any, n_rows: int) -> bool:
    """Whether a ``fit`` argument has an entry for each row, by cross-validation's rule."""
    if isinstance(value, list | tuple | range):
        return len(value) == n_rows
    return tuple(getattr(value, "shape", ()))[:1] == (n_rows,)


def _view(X: Any, positions: np.ndarray) -> Any:
    """Some rows; of a plain array of numbers, without a copy."""
    is_plain = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    return take_rows(as_pool(X) if is_plain else pooled(X), positions)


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
