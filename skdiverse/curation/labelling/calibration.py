"""A threshold that meets a target precision, from labelled random rows."""

from __future__ import annotations

from collections.abc import Mapping, Set
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

_RISK = 0.05  # on each side of an interval
_RECALL_DRAWS = 20_000
_BOUNDS_AT_ONCE = 128


class PrecisionNotReachedError(ValueError):
    """No threshold can be shown to meet the target precision."""


class Estimate(NamedTuple):
    """A share and its 90% interval, each end of which is a one-sided 95% bound."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} (90% interval {self.low:.3f} to {self.high:.3f})"


class Calibration(NamedTuple):
    """The rows that score at least ``threshold`` have this ``precision`` and ``recall``."""

    threshold: float
    precision: Estimate
    recall: Estimate


def calibrate_threshold(
    yes_scores: Any,
    yes_labels: Any,
    no_labels: Any,
    *,
    share_yes: float,
    target_precision: float = 0.9,
) -> Calibration:
    """Find the lowest threshold whose 95% Clopper-Pearson bound meets a target precision.

    Both samples must be drawn at random, after the classifier was fixed. Labels that were
    chosen actively are no fair sample.

    Parameters
    ----------
    yes_scores : array-like of float
        The classifier's scores of random rows among those that it predicts to be yes.
    yes_labels : array-like of bool
        Their true labels.
    no_labels : array-like of bool
        The true labels of random rows among those that it predicts to be no, for the recall.
    share_yes : float
        The share of all rows that it predicts to be yes.
    target_precision : float, default=0.9

    Returns
    -------
    Calibration
        ``threshold``, and ``precision`` and ``recall`` as ``(value, low, high)``.

    Raises
    ------
    PrecisionNotReachedError
        If no threshold meets the target. The message gives the best bound.

    Examples
    --------
    >>> scores = np.arange(1000.0)
    >>> found = calibrate_threshold(scores, scores >= 400, [False] * 500, share_yes=0.5)
    >>> found.threshold
    348.0
    >>> print(found.precision)
    0.920 (90% interval 0.901 to 0.937)
    """
    check_target(target_precision)
    scores, answers = np.asarray(yes_scores, float), as_answers(yes_labels)
    if scores.ndim != 1:
        raise ValueError(f"Expected one score for each row, not the shape {scores.shape}.")
    if len(scores) != len(answers):
        raise ValueError(f"There are {len(scores)} scores, but {len(answers)} labels.")
    if not np.isfinite(scores).all():
        raise ValueError("The scores contain NaN or infinity.")
    if not len(scores):
        raise PrecisionNotReachedError(
            "The classifier predicts yes for no unlabelled image, so its precision is unknown."
        )
    if not isinstance(share_yes, Real) or not 0 < float(share_yes) <= 1:
        raise ValueError(f"share_yes must be a number above 0 and at most 1, not {share_yes!r}.")
    order = np.argsort(-scores)
    scores, n_true = scores[order], np.cumsum(answers[order])
    cuts = np.flatnonzero(np.append(np.diff(scores) < 0, True))  # a threshold cannot split a tie
    last = _last_assured(cuts, n_true, target_precision)
    if last is None:
        bounds = _lower_bound(n_true[cuts], cuts + 1)
        best = cuts[bounds.argmax()]
        raise PrecisionNotReachedError(
            f"A precision of {target_precision:g} cannot be reached: the best threshold keeps "
            f"{best + 1} of the {len(scores)} calibration images, {n_true[best]} of them rightly, "
            f"which assures {np.floor(bounds.max() * 1000) / 1000:.3f}. Label more images and "
            "calibrate again, or lower the target."
        )
    kept, hits = int(last + 1), int(n_true[last])
    low, high = float(_lower_bound(hits, kept)), 1 - float(_lower_bound(kept - hits, kept))
    counts = np.array([hits, n_true[-1] - hits, len(scores) - n_true[-1]])
    recall = _recall(counts, as_answers(no_labels), share_yes)
    return Calibration(float(scores[last]), Estimate(hits / kept, low, high), recall)


def _last_assured(cuts: np.ndarray, n_true: np.ndarray, target: float) -> int | None:
    """The last cut whose bound meets the target. Bounds are slow, so few are worked out."""
    hopeful = cuts[n_true[cuts] >= target * (cuts + 1)][::-1]  # a bound lies below its share
    for start in range(0, len(hopeful), _BOUNDS_AT_ONCE):
        some = hopeful[start : start + _BOUNDS_AT_ONCE]
        if len(assured := some[_lower_bound(n_true[some], some + 1) >= target]):
            return int(assured[0])
    return None


def _lower_bound(hits: Any, n: Any) -> np.ndarray:
    """The one-sided Clopper-Pearson bound."""
    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), n - hits + 1, _RISK), 0.0)


def _recall(counts: np.ndarray, no_answers: np.ndarray, share_yes: float) -> Estimate:
    """Recall over both strata; ``counts`` are the true kept, true dropped and false yes rows.

    A ratio of three shares has no exact interval, so this one is drawn from their posterior
    under Jeffreys' prior.
    """

    def recall(shares: np.ndarray, missed: Any) -> Any:
        kept, dropped = share_yes * shares[..., 0], share_yes * shares[..., 1]
        return kept / (kept + dropped + (1 - share_yes) * missed)

    n_missed, n_no = no_answers.sum(), len(no_answers)
    if not n_no and share_yes < 1:
        raise ValueError("Recall needs labels of rows that are predicted to be no.")
    value = float(recall(counts / counts.sum(), n_missed / max(n_no, 1)))
    rng = np.random.default_rng(0)
    draws = recall(
        rng.dirichlet(counts + 0.5, _RECALL_DRAWS),
        rng.beta(n_missed + 0.5, n_no - n_missed + 0.5, _RECALL_DRAWS),
    )
    low, high = np.quantile(draws, [_RISK, 1 - _RISK]).tolist()
    return Estimate(value, min(low, value), max(high, value))


def check_target(value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"target_precision must be a number above 0 and below 1, not {value!r}.")


def as_answers(labels: Any) -> np.ndarray:
    """Booleans from True/False, 1/0 or "yes"/"no". A cast would read "no" and NaN as true."""
    if isinstance(labels, Mapping | Set) or hasattr(labels, "columns"):
        raise ValueError(f"Give the labels as a list, not as a {type(labels).__name__}.")
    if getattr(labels, "dtype", None) == np.dtype(bool) and labels.ndim == 1:
        return np.asarray(labels)
    meanings = {True: True, False: False, "yes": True, "no": False}
    try:
        return np.array([meanings[label] for label in labels], bool)
    except (KeyError, TypeError) as error:
        raise ValueError(f"A label is True, False, 1, 0, 'yes' or 'no', not {error}.") from None
