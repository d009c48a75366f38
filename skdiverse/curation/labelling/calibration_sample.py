"""The random rows that calibrate a classifier, kept with the classifier that they are fair to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skdiverse._engine.pools.pool import Pool
from skdiverse.curation.labelling.calibration import Calibration, calibrate_threshold
from skdiverse.curation.labelling.criterion_filter import log_odds


class CalibrationSample(NamedTuple):
    coef: list[float]
    intercept: float
    rows: list[int]
    scores: list[float]
    share_yes: float

    @classmethod
    def draw(
        cls,
        pool: Pool,
        candidates: np.ndarray,
        coef: np.ndarray,
        intercept: float,
        n_yes: int,
        n_no: int,
        rng: np.random.Generator,
    ) -> CalibrationSample:
        """Take the first of each kind from ``candidates``, which are in random order."""
        if not len(candidates):
            raise ValueError("No image is left to calibrate on. Label the rest of the pool.")
        scores, ascending = np.empty(len(candidates)), np.argsort(candidates)
        blocks = log_odds(pool[candidates[ascending]], coef, intercept)
        scores[ascending] = np.concatenate(list(blocks))
        yes, no = np.flatnonzero(scores >= 0), np.flatnonzero(scores < 0)
        drawn = rng.permutation(np.append(yes[:n_yes], no[:n_no]))
        rows, share_yes = candidates[drawn].tolist(), len(yes) / len(scores)
        return cls(coef.tolist(), intercept, rows, scores[drawn].tolist(), share_yes)

    def calibrate(self, labels: Mapping[int, bool], target_precision: float) -> Calibration:
        # Stopping when the figures look good would spoil the bound, so every label is needed.
        if missing := sum(row not in labels for row in self.rows):
            raise ValueError(f"{missing} of the {len(self.rows)} calibration images lack a label.")
        scores, answers = np.array(self.scores), np.array([labels[row] for row in self.rows])
        yes = scores >= 0
        return calibrate_threshold(
            scores[yes],
            answers[yes],
            answers[~yes],
            share_yes=self.share_yes,
            target_precision=target_precision,
        )
