"""How well a model decodes stimuli from responses, or predicts responses from stimuli."""

from typing import Any

import numpy as np

from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.parameters import check_choice
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.rows import batches, unit_length
from skdiverse._engine.threads import threads


def cluster_accuracy(
    y_true: Any,
    y_pred: Any,
    *,
    centers: Any,
    metric: str = "correlation",
    standardize: bool = False,
    average: str = "micro",
) -> float:
    """The share of predicted features that are most like the centre of their own cluster.

    As a scorer: ``make_scorer(cluster_accuracy, centers=centers)``.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, n_features) or (n_samples,)
        The true features, whose own cluster is that of the nearest centre by Euclidean
        distance; or the clusters themselves, as integer positions in ``centers``.
    y_pred : array-like of shape (n_samples, n_features)
        A prediction with no direction (constant under correlation, zero under cosine) is wrong.
    centers : array-like of shape (n_clusters, n_features)
        The candidates. Take them from the whole pool: among the test set's centres alone, the
        task would be easier than it looks.
    metric : {"correlation", "cosine", "euclidean"}, default="correlation"
        How a prediction is compared with the centres.
    standardize : bool, default=False
        Whether to z-score predictions and centres first, by the centres' column means and
        standard deviations. Columns in which the centres do not differ are left out.
    average : {"micro", "macro"}, default="micro"
        Over rows, or over the clusters that occur, so that a small one counts like a large one.

    Returns
    -------
    float
        From 0 to 1. Chance is about ``1 / n_clusters``.

    Examples
    --------
    >>> centers = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> true = [[0.9, 0.1, 0], [0, 1.2, 0]]
    >>> cluster_accuracy(true, [[0.3, 0.2, 0.1], [0, 0.1, 0.4]], centers=centers)
    0.5
    """
    check_choice(metric, "metric", ("correlation", "cosine", "euclidean"))
    check_choice(average, "average", ("micro", "macro"))
    with threads():
        candidates = np.asarray(_checked(centers, "centers"), float)
        predicted = _checked(y_pred, "y_pred", candidates.shape[1])
        own = _own_clusters(y_true, candidates)
        if len(own) != len(predicted):
            raise ValueError(f"y_true has {len(own)} rows, but y_pred has {len(predicted)}.")
        right = _best_centers(predicted, candidates, metric, standardize) == own
    if average == "micro":
        return float(right.mean())
    sizes = np.bincount(own)
    return float(np.mean(np.bincount(own, right)[sizes > 0] / sizes[sizes > 0]))


def correlation_score(y_true: Any, y_pred: Any) -> float:
    """Pearson's r between true and predicted responses, averaged over the targets.

    As a scorer: ``make_scorer(correlation_score)``.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_targets)
        A target whose true or predicted values are all equal scores 0.

    Returns
    -------
    float
        From -1 to 1.

    Examples
    --------
    >>> round(correlation_score([[1, 1], [2, 2], [3, 3]], [[10, 5], [20, 5], [30, 5]]), 6)
    0.5
    """
    true, predicted = _checked(y_true, "y_true"), _checked(y_pred, "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(f"y_true has shape {true.shape}, but y_pred has {predicted.shape}.")
    if len(true) < 2:
        raise ValueError("A correlation needs at least 2 rows, but y_true has 1.")
    first, second, total = np.asarray(true), np.asarray(predicted), 0.0
    for cut in batches(true.shape[1], max(2**20 // len(true), 1)):
        total += np.vdot(_z_scores(first[:, cut].T), _z_scores(second[:, cut].T))
    return float(np.clip(total / true.shape[1], -1, 1))


def _checked(values: Any, name: str, n_columns: int | None = None) -> Pool:
    """Finite rows. A vector is one column."""
    pool = as_pool(np.reshape(values, (-1, 1)) if _is_vector(values) else values, name)
    if n_columns not in (None, pool.shape[1]):
        raise ValueError(f"{name} has {pool.shape[1]} columns, but centers has {n_columns}.")
    check_finite(pool, name)
    return pool


def _is_vector(values: Any) -> bool:
    return len(values.shape if hasattr(values, "shape") else np.shape(values)) == 1


def _own_clusters(y_true: Any, centers: np.ndarray) -> np.ndarray:
    if not _is_vector(y_true):
        return nearest(_checked(y_true, "y_true", centers.shape[1]), centers)[0]
    labels = np.asarray(y_true)
    if labels.dtype.kind not in "iu" or ((labels < 0) | (labels >= len(centers))).any():
        raise ValueError(
            "y_true must hold a row of features for each prediction, or else an integer from 0 "
            f"to {len(centers) - 1} that names one of centers."
        )
    return labels.astype(np.intp)


def _best_centers(predicted: Pool, centers: np.ndarray, metric: str, standardize: bool) -> Any:
    """The centre that each prediction is most like, or -1 if it has no direction."""
    columns, mean, spread = np.ones(centers.shape[1], bool), 0.0, 1.0
    if standardize:
        # Centroids of a constant column differ by rounding, which z-scores would blow up.
        columns = np.ptp(centers, axis=0) > 1e-6 * np.ptp(centers, axis=0).max()
        if not columns.any():
            raise ValueError("standardize=True needs centers that differ, but all are equal.")
        mean, spread = centers[:, columns].mean(axis=0), centers[:, columns].std(axis=0)

    def placed(rows: np.ndarray) -> tuple[np.ndarray, Any]:
        """Rows among which the nearest is the most alike, and which of them can be compared."""
        rows = np.ascontiguousarray((rows[:, columns] - mean) / spread if standardize else rows)
        if metric == "euclidean":
            return rows, np.ones(len(rows), bool)
        rows = _z_scores(rows) if metric == "correlation" else unit_length(rows)
        return rows, rows.any(axis=1)

    targets, usable = placed(centers)
    if not usable.any():
        raise ValueError(f"No row of centers has a direction, so metric={metric!r} cannot apply.")
    best = np.empty(len(predicted), np.intp)
    for cut in batches(len(predicted), max(2**22 // centers.shape[1], 1)):
        rows, directed = placed(np.asarray(predicted[cut], float))
        found = np.flatnonzero(usable)[nearest(as_pool(rows), targets[usable])[0]]
        best[cut] = np.where(directed, found, -1)
    return best


def _z_scores(rows: np.ndarray) -> np.ndarray:
    """Each row centred and of unit length, so that dot products are correlations."""
    # Less its first value, a constant row is exactly zero; less its mean, it might not be.
    rows = np.subtract(rows, rows[:, :1], dtype=float, order="C")
    rows -= rows.mean(axis=1, keepdims=True)
    return unit_length(rows)
