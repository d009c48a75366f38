"""The classifier behind entropy sampling, and its learning curve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import batches, dense
from skdiverse._engine.threads import parallel_map, threads
from skdiverse.curation.labelling.logistic import fit_logistic

_C = 10.0  # for rows of unit mean square length; results hardly change from 3 to 30
_SEED_WEIGHT = 0.2  # nobody looked at these rows, and at full weight they slow the learning

_FOLDS = 5
_SHARES = (0.25, 0.5, 0.75, 1.0)
_FEWEST_LABELS = 500
_SMALLEST_GAIN = 0.01


class Labels(NamedTuple):
    """Rows of the pool with their answers: seeds first, then a person's in their order."""

    rows: np.ndarray
    answers: np.ndarray
    n_seeds: int

    @property
    def has_both_answers(self) -> bool:
        return bool(self.answers.any() and not self.answers.all())

    @property
    def weights(self) -> np.ndarray:
        return np.where(np.arange(len(self.rows)) < self.n_seeds, _SEED_WEIGHT, 1.0)


class LearningCurve(NamedTuple):
    """Five-fold accuracy after a quarter, half, three quarters and all of a person's labels.

    Every point is scored on the same rows: all that a person has labelled so far. Entropy
    sampling asks for the hardest images, so accuracy on the pool is far higher than this.

    Attributes
    ----------
    n_labels : list of int
    accuracy : list of float
    levelled_off : bool
        There are 500 labels or more, and the last quarter added less than 0.01.
    """

    n_labels: list[int]
    accuracy: list[float]
    levelled_off: bool

    def __str__(self) -> str:
        if not self.accuracy:
            return "Too few labels for a five-fold accuracy."
        trend = "has levelled off" if self.levelled_off else "has not levelled off yet"
        return f"Five-fold accuracy on the images asked for is {self.accuracy[-1]:.0%} and {trend}."


class Learner:
    """Holds a sample of the pool in memory, centred and scaled to unit mean square length."""

    def __init__(self, pool: Pool, sample: np.ndarray) -> None:
        self._pool, self._sample = pool, sample
        some = np.asarray(pool[sample[:: max(len(sample) // 5000, 1)]], np.float64)
        self._centre = some.mean(axis=0).astype(pool.empty.dtype)
        self._scale = float(np.sqrt(some.var(axis=0).sum())) or 1.0
        self.features = self._read(sample)

    def _read(self, rows: np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), self._pool.shape[1]), np.float32)

        def fill(cut: slice) -> None:
            offsets = dense(self._pool.take(rows[cut])) - self._centre
            np.multiply(offsets, 1 / self._scale, out=features[cut])

        list(parallel_map(fill, list(batches(len(rows), 512))))
        return features

    def _features_of(self, rows: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self._sample, rows).clip(max=len(self._sample) - 1)
        features, outside = self.features[places], self._sample[places] != rows
        features[outside] = self._read(rows[outside])
        return features

    def _fit(self, labels: Labels) -> tuple[np.ndarray, float]:
        return fit_logistic(self._features_of(labels.rows), labels.answers, labels.weights, _C)

    def model(self, labels: Labels) -> tuple[np.ndarray, float]:
        """Coefficients and intercept for the pool's own rows."""
        with threads():
            coef, intercept = self._fit(labels)
        coef /= self._scale
        return coef, float(intercept - coef @ self._centre)

    def certainty(self, labels: Labels) -> np.ndarray:
        """The size of the log-odds of each sampled row: the lower, the higher its entropy."""
        with threads():
            coef, intercept = self._fit(labels)
            coef, cuts = coef.astype(np.float32), list(batches(len(self.features), 16384))
            scores = parallel_map(lambda cut: self.features[cut] @ coef, cuts)
            return np.abs(np.concatenate(list(scores)) + intercept)

    def curve(self, labels: Labels) -> LearningCurve:
        """Cross-validate over a person's labels; seeds are always trained on, never scored."""
        n_given = len(labels.rows) - labels.n_seeds
        if n_given < _FOLDS * len(_SHARES) or not labels.has_both_answers:
            return LearningCurve([], [], levelled_off=False)
        X, y, weights = self._features_of(labels.rows), labels.answers, labels.weights
        turn = np.arange(len(y)) - labels.n_seeds
        fold = np.where(turn < 0, -1, turn % _FOLDS)
        sizes = [round(share * n_given) for share in _SHARES]

        def n_right(job: tuple[int, int]) -> int:
            size, held_out = job
            train, test = (turn < size) & (fold != held_out), fold == held_out
            coef, intercept = fit_logistic(X[train], y[train], weights[train], _C)
            return int(((X[test] @ coef + intercept > 0) == y[test]).sum())

        jobs = [(size, held_out) for size in sizes for held_out in range(_FOLDS)]
        accuracy = np.reshape(list(parallel_map(n_right, jobs)), (-1, _FOLDS)).sum(1) / n_given
        is_level = n_given >= _FEWEST_LABELS and accuracy[-1] - accuracy[-2] < _SMALLEST_GAIN
        return LearningCurve(sizes, accuracy.tolist(), bool(is_level))
