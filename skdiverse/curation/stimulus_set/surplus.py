"""Greedy effective dimensionality in reverse: drop the rows that add least."""

from typing import Any

import numpy as np

from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.threads import threads


def drop_surplus(X: Any, n_keep: int, *, reference: Any = None) -> np.ndarray:
    """Drop, one at a time, the row whose loss leaves the highest effective dimensionality.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    n_keep : int
    reference : array-like of shape (n_reference, n_features), optional
        Rows that count toward the ED, and are never dropped.

    Returns
    -------
    ndarray of shape (n_keep,)
        Positions of the rows that are kept, ascending.

    Examples
    --------
    >>> drop_surplus([[1, 0], [-1, 0], [9, 0], [0, 1], [0, -1]], 4)
    array([0, 1, 3, 4])
    """
    rows = np.asarray(X, float)
    if check_count(n_keep, "n_keep", least=0) in (0, len(rows)):
        return np.arange(n_keep)
    if n_keep > len(rows):
        raise ValueError(f"n_keep={n_keep} is more than the {len(rows)} rows of X.")
    everything = rows if reference is None else np.vstack([rows, reference])
    check_finite(as_pool(rows))
    if not np.isfinite(everything[len(rows) :]).all():
        check_finite(as_pool(reference), "reference")
    everything = everything - everything.mean(axis=0)
    rows, n, mean = everything[: len(rows)], len(everything), np.zeros(rows.shape[1])
    kept = np.ones(len(rows), bool)
    with threads():
        scatter = everything.T @ everything
        lengths, spreads = np.vecdot(rows, rows), np.vecdot(rows @ scatter, rows)
        for _ in range(len(rows) - n_keep):
            # Taking out the offset δ from the mean subtracts w δδᵀ from the scatter matrix S.
            weight, step = n / (n - 1), 1 / (n - 1)
            traces = scatter.trace() - weight * lengths
            squares = np.vdot(scatter, scatter) - 2 * weight * spreads + (weight * lengths) ** 2
            eds = np.divide(traces**2, squares, out=np.zeros(len(rows)), where=squares > 0)
            least = np.where(kept, eds, -1).argmax()
            delta = rows[least] - mean
            both = np.stack([delta, scatter @ delta])
            along, across = both @ rows.T - (both @ mean)[:, None]
            length, spread = both @ delta
            # Every other offset grows by step * δ, as the mean moves away.
            lengths += step * (2 * along + step * length)
            spreads += step * (2 * across + step * spread) - weight * (along + step * length) ** 2
            scatter -= np.outer(weight * delta, delta)
            kept[least], mean, n = False, mean - step * delta, n - 1
    return np.flatnonzero(kept)
