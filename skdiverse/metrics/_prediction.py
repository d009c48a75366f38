"""How well a model decodes stimuli from responses, or predicts responses from stimuli."""

from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.jit import kernel
from skdiverse._engine.parameters import check_choice
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool, as_pool
from skdiverse._engine.rows import Rows, buffers, dense
from skdiverse._engine.threads import threads
from skdiverse.metrics._inputs import is_flat

_PRODUCT_VALUES = 2**19  # that stay in the cache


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
        candidates = dense(_checked(centers, "centers").read())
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
    true, predicted = _columns(y_true, "y_true"), _columns(y_pred, "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(f"y_true has shape {true.shape}, but y_pred has {predicted.shape}.")
    if len(true) < 2:
        raise ValueError("A correlation needs at least 2 rows, but y_true has 1.")
    origins = np.vstack([dense(side.read(slice(1))) for side in (true, predicted)], dtype=float)
    with threads(), np.errstate(all="ignore"):
        sums = sum(true.map(partial(_block_sums, origins, predicted)), np.zeros(()))
        if not sums[2:4].max() < 1e300:
            check_finite(true, "y_true")
            check_finite(predicted, "y_pred")
    squares = (sums[2:4] - sums[:2] ** 2 / len(true)).clip(0)
    spreads, crossed = np.sqrt(squares).prod(axis=0), sums[4] - sums[0] * sums[1] / len(true)
    correlations = crossed / np.where(spreads, spreads, np.inf)
    return min(max(float(correlations.mean()), -1.0), 1.0)


def _block_sums(origins: np.ndarray, predicted: Pool, block: Block) -> np.ndarray:
    sums = np.zeros((5, origins.shape[1]))
    for tile, rows in block.tiles(block.cached_rows // 4 + 1):
        others = predicted.read(slice(block.start + tile.start, block.start + tile.stop))
        _add_moments(buffers(dense(rows)), buffers(dense(others)), origins, sums)
    return sums


@kernel
def _add_moments(
    true: np.ndarray, predicted: np.ndarray, origins: np.ndarray, sums: np.ndarray
) -> None:
    """Sum a, b, a², b² and ab in each column. From its first value, a constant is exactly zero."""
    for i in range(len(true)):
        for j in range(true.shape[1]):
            a, b = true[i, j] - origins[0, j], predicted[i, j] - origins[1, j]
            sums[0, j] += a
            sums[1, j] += b
            sums[2, j] += a * a
            sums[3, j] += b * b
            sums[4, j] += a * b


def _columns(values: Any, name: str) -> Pool:
    """A vector is one column."""
    return as_pool(np.reshape(values, (-1, 1)) if is_flat(values) else values, name)


def _checked(values: Any, name: str, n_columns: int | None = None) -> Pool:
    pool = _columns(values, name)
    if n_columns not in (None, pool.shape[1]):
        raise ValueError(f"{name} has {pool.shape[1]} columns, but centers has {n_columns}.")
    check_finite(pool, name)
    return pool


def _own_clusters(y_true: Any, centers: np.ndarray) -> np.ndarray:
    if not is_flat(y_true):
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
    if standardize:
        # Centroids of a constant column differ by rounding, which z-scores would blow up.
        columns = np.ptp(centers, axis=0) > 1e-6 * np.ptp(centers, axis=0).max()
        if not columns.any():
            raise ValueError("standardize=True needs centers that differ, but all are equal.")
        kept = centers[:, columns].astype(float)
        z_scores = partial(_z_scores, columns, kept.mean(axis=0), kept.std(axis=0))
        predicted, centers = predicted.transformed(z_scores), z_scores(centers)
    if metric == "euclidean":
        return nearest(predicted, centers)[0]
    is_centred = metric == "correlation"
    targets, is_usable = _directions(centers.astype(float), is_centred)
    if not len(usable := np.flatnonzero(is_usable)):
        raise ValueError(f"No row of centers has a direction, so metric={metric!r} cannot apply.")
    # What all centres share changes no ranking, but would cost float32 its digits.
    targets = (targets[usable] - targets[usable].mean(axis=0)).astype(predicted.empty.dtype)
    return np.concatenate(list(predicted.map(partial(_block_best, targets, usable, is_centred))))


def _z_scores(columns: np.ndarray, mean: np.ndarray, spread: np.ndarray, rows: Rows) -> np.ndarray:
    return np.ascontiguousarray((dense(rows)[:, columns] - mean) / spread)


def _block_best(
    targets: np.ndarray, usable: np.ndarray, is_centred: bool, block: Block
) -> np.ndarray:
    best = np.empty(len(block), np.intp)
    for tile, rows in block.tiles(max(_PRODUCT_VALUES // max(targets.shape), 256)):
        directions, is_directed = _directions(dense(rows), is_centred)
        best[tile] = np.where(is_directed, usable[(directions @ targets.T).argmax(axis=1)], -1)
    return best


def _directions(rows: np.ndarray, is_centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose dot products are cosines, or correlations, and which of them are not zero."""
    directions, lengths = np.empty(rows.shape, rows.dtype), np.empty(len(rows))
    _normalise(buffers(np.ascontiguousarray(rows)), is_centred, directions, lengths)
    return directions, lengths > 0


@kernel
def _normalise(rows: np.ndarray, is_centred: bool, out: np.ndarray, lengths: np.ndarray) -> None:
    for i in range(len(rows)):
        # Less its first value, a constant row is exactly zero; less its mean, it might not be.
        row, total, squares = rows[i], 0.0, 0.0
        first = np.float64(row[0]) if is_centred else 0.0
        for j in range(len(row)):
            total += row[j] - first
            squares += (row[j] - first) ** 2
        shift = total / len(row) if is_centred else 0.0
        lengths[i] = np.sqrt(max(squares - shift * total, 0.0))
        mean, factor = first + shift, 1 / lengths[i] if lengths[i] else 0.0
        for j in range(len(row)):
            out[i, j] = (row[j] - mean) * factor
