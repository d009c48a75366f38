"""A user's own stimulus set, standing in for a selector in `selection_curve`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiverse._engine.clustering.partition import find_stimuli
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.pools.containers import indexable, pooled, read_rows
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import threads
from skdiverse.compose._checks import shape_of
from skdiverse.metrics._inputs import positions_of
from skdiverse.model_selection._experiment import Examples, Experiment
from skdiverse.model_selection._stimuli import (
    copied_rows,
    features_and_responses,
    joined_by_copies,
)


@dataclass(frozen=True)
class FixedSet:
    """Rows of some ``X`` and ``y``. Each shares the fate of one row of the pool, its anchor."""

    X: Any
    y: Any
    rows: np.ndarray
    stimulus: np.ndarray
    anchor: np.ndarray

    @classmethod
    def of(cls, given: Any, name: str, experiment: Experiment) -> "FixedSet":
        if isinstance(given, tuple | list) and len(given) == 2 and not np.isscalar(given[0]):
            return cls._from_outside(given[0], given[1], name, experiment)
        stimuli, n_rows = experiment.stimuli, len(experiment.features)
        if (chosen := positions_of(given, n_rows, repr(name))) is None:
            raise ValueError(
                f"{name!r} must be a selector, positions in X, a mask of its {n_rows} rows, or a "
                "tuple (X, y) of stimuli and responses from elsewhere."
            )
        rows = stimuli.rows(stimuli.of_row[chosen])
        return cls(experiment.X, experiment.y, rows, stimuli.of_row[rows], anchor=rows)

    @classmethod
    def _from_outside(cls, X: Any, y: Any, name: str, experiment: Experiment) -> "FixedSet":
        if X is None or y is None:
            raise ValueError(f"{name!r} needs both X and y, since the estimator is fitted on them.")
        X, y, pool = indexable(pooled(X)), indexable(pooled(y)), experiment.features
        features, responses = features_and_responses(X, y, experiment.stimulus, "stimulus")
        check_same_space(features.attrs, features.shape[1], repr(name), pool)
        own, wanted = shape_of(responses)[1:], shape_of(experiment.responses)[1:]
        if own != wanted:
            raise ValueError(
                f"A response in {name!r} has shape {own}, but one in the pool has {wanted}. Both "
                "must be measured in the same voxels or channels."
            )
        with threads():
            stimuli = joined_by_copies(find_stimuli(features, name=repr(name)), responses)
            parts = (stimuli.first[cut] for cut in batches(len(stimuli.first), 16384))
            nearest = np.concatenate([k_nearest(pool, features.take(p), 1)[0][:, 0] for p in parts])
            anchor = nearest[stimuli.of_row]
            if (copied := copied_rows(responses, experiment.responses)) is not None:
                anchor = np.where(copied >= 0, copied, anchor)
        return cls(X, y, np.arange(len(features)), stimuli.of_row, anchor)

    def usable(self, train: np.ndarray) -> np.ndarray:
        """Its stimuli on the training side of a split."""
        return np.unique(self.stimulus[train[self.anchor]])

    def draws(self, train: np.ndarray, sizes: Sequence[int], seed: int) -> Iterator[Examples]:
        """A random part of each ascending size, for as long as there are enough stimuli."""
        order = np.random.default_rng(seed).permutation(self.usable(train))
        for size in sizes:
            if size <= len(order):
                rows = self.rows[np.isin(self.stimulus, order[:size]) & train[self.anchor]]
                yield read_rows(self.X, rows), read_rows(self.y, rows)
