"""Which rows are trials of one stimulus, whichever of ``X`` and ``y`` holds its features."""

from typing import Any

import numpy as np
from scipy import sparse

from skdiverse._engine.clustering.partition import Stimuli
from skdiverse._engine.parameters import check_choice
from skdiverse._engine.pools.containers import check_aligned
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.rows import Rows, cast_like, dense
from skdiverse.compose._checks import check_features, shape_of

_FEW_VALUES = 20  # at most this many are taken for classes or ratings
_MANY_COLUMNS = 16  # of graded values: enough that rows do not match by chance
_JUDGED_ROWS, _JUDGED_COLUMNS = 200, 2048
_WIDE = 256  # columns: wider rows match by chance only if nearly empty, as a short text's are
_CHANCE_SHARE = 0.05  # of the repeats: low, since related columns match more often than reckoned


def features_and_responses(X: Any, y: Any, which: str, parameter: str) -> tuple[Pool, Any]:
    """The array that ``which`` names as a pool, and the other as it is."""
    features, responses = (X, y) if check_choice(which, parameter, ("X", "y")) == "X" else (y, X)
    check_features(features, which, parameter)
    if X is not None:
        check_aligned(X, y)
    return as_pool(features, which), responses


def joined_by_copies(stimuli: Stimuli, responses: Any) -> Stimuli:
    """Merge stimuli that share a row of ``responses``, unless those are labels.

    Measured responses repeat only by chance. Rows that repeat far more are the features of a
    stimulus: the user is decoding, and has not said so.
    """
    if (pool := _as_table(responses)) is None:
        return stimuli
    prints = _fingerprints(pool)
    blank = np.flatnonzero(prints == 0)
    prints[blank] = blank  # each its own, since unmeasured trials have nothing in common
    copies = Stimuli.from_keys(prints)
    if len(copies.first) == len(pool) or not _are_features(pool, copies):
        return stimuli
    return stimuli.joined_by(copies.of_row)


def copied_rows(outside: Any, responses: Any) -> np.ndarray | None:
    """For each outside row, a row of ``responses`` that `joined_by_copies` would join, or -1."""
    given, pool = _as_table(outside), _as_table(responses)
    if given is None or pool is None:
        return None
    prints = _fingerprints(pool)
    if not _are_features(pool, Stimuli.from_keys(prints)):
        return None
    wanted = _fingerprints(as_pool(cast_like(given.read(), pool.empty)))
    order = np.argsort(prints)
    found = order[np.searchsorted(prints, wanted, sorter=order).clip(max=len(pool) - 1)]
    return np.where((prints[found] == wanted) & (wanted != 0), found, -1)


def _as_table(values: Any) -> Pool | None:
    """None unless there are several columns of numbers."""
    if isinstance(values, np.ndarray) and values.ndim > 2:
        values = values.reshape(len(values), -1)
    try:
        is_table = values is not None and len(shape := shape_of(values)) == 2 and shape[1] > 1
        return as_pool(values) if is_table else None
    except (TypeError, ValueError):  # the estimator may take texts, or lists of labels
        return None


def _fingerprints(pool: Pool) -> np.ndarray:
    """With missing values as zeros. A row of nothing else has the hash 0."""
    try:
        return fingerprints(pool)
    except ValueError:
        return fingerprints(pool.transformed(_gaps_filled))


def _gaps_filled(rows: Rows) -> Rows:
    rows = rows.copy()
    np.nan_to_num(rows.data if sparse.issparse(rows) else rows, copy=False, posinf=0, neginf=0)
    return rows


def _are_features(pool: Pool, copies: Stimuli) -> bool:
    """As opposed to class labels, one-hot or multilabel rows, and a few ratings or counts."""
    if len(copies.first) <= _FEW_VALUES:
        return False
    rows = _gaps_filled(pool.take(copies.first[:: -(-len(copies.first) // _JUDGED_ROWS)]))
    fullest = np.argsort((rows != 0).sum(axis=0))[-_JUDGED_COLUMNS:]
    values = np.sort(dense(rows[:, fullest]), axis=0)
    n_values = 1 + (values[1:] != values[:-1]).sum(axis=0)
    is_continuous = (n_values > _FEW_VALUES) & (values != values.round()).any(axis=0)
    is_graded = is_continuous.any() or (n_values > 2).sum() >= _MANY_COLUMNS
    is_word_counts = (n_values > 1).sum() > _WIDE and values.max() > 1
    return bool(is_graded or is_word_counts) and not _repeat_by_chance(values, copies)


def _repeat_by_chance(values: np.ndarray, copies: Stimuli) -> bool:
    """As rounded reaction times, mean ratings and spike counts do. ``values``: distinct rows."""
    n_rows, (n_judged, width) = len(copies.of_row), values.shape
    if width > _WIDE:
        return False
    counts = (np.unique(column, return_counts=True)[1] for column in values.T)
    # That two unrelated rows agree in every column.
    chance = np.prod([times @ (times - 1) / (n_judged * (n_judged - 1)) for times in counts])
    return bool(chance * n_rows**2 / 2 > _CHANCE_SHARE * max(n_rows - len(copies.first), 1))
