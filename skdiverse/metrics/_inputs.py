"""From the forms in which users hold a subset to a checked view of its rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.identity import check_finite
from skdiverse._engine.parameters import check_mask
from skdiverse._engine.pool import Pool, as_pool
from skdiverse._engine.rows import Rows
from skdiverse._engine.space import check_same_space
from skdiverse.selection import SubsetSelector


def positions_of(subset: Any, n_rows: int, name: str = "subset") -> np.ndarray | None:
    """The pool rows that positions, a mask or a fitted selector stand for; None for embeddings."""
    if isinstance(subset, SubsetSelector):
        check_is_fitted(subset)
        subset = subset.mask_
    if (len(subset.shape) if hasattr(subset, "shape") else np.ndim(subset)) != 1:
        return None
    positions = np.asarray(subset)
    if positions.dtype == bool:
        positions = np.flatnonzero(check_mask(positions, name, n_rows))
    if not len(positions):
        raise ValueError(f"{name} has no rows.")
    if positions.dtype.kind not in "iu":
        raise ValueError(
            f"{name} is one-dimensional, so it must hold integer positions in the pool, not "
            f"{positions.dtype}. For a single embedding, use .reshape(1, -1)."
        )
    outside = positions[(positions < 0) | (positions >= n_rows)]
    if len(outside):
        raise ValueError(f"{name} names row {outside[0]}, but the pool has rows 0 to {n_rows - 1}.")
    return positions.astype(np.intp)


def subset_view(subset: Any, pool: Pool, metric: str, name: str = "subset") -> Pool:
    """The subset's rows under the metric, checked in themselves and against the pool."""
    positions = positions_of(subset, len(pool), name)
    view = (as_pool(subset, name) if positions is None else pool[positions]).under(metric)
    check_same_space(view.attrs, view.shape[1], name, pool)
    check_finite(view, name)
    return view


def views(subset: Any, pool: Any, metric: str) -> tuple[Pool, Pool]:
    """Both arguments of a metric, checked, and under the metric."""
    pool = as_pool(pool, "pool").under(metric)
    subset = subset_view(subset, pool, metric)
    check_finite(pool, "pool")
    return subset, pool


def fitting_view(estimator: Any, X: Any) -> Pool:
    """The checked pool of a coverage estimator's ``fit``."""
    pool = as_pool(X).under(estimator.metric)
    check_finite(pool)
    validate_data(estimator, X, skip_check_array=True)
    estimator.n_features_in_, estimator._attrs = pool.shape[1], dict(pool.attrs)
    return pool


def scoring_view(estimator: Any, X: Any) -> Pool:
    """The checked rows that a fitted coverage estimator is asked about."""
    check_is_fitted(estimator)
    view = as_pool(X).under(estimator.metric)
    validate_data(estimator, X, skip_check_array=True, reset=False)
    check_same_space(estimator._attrs, estimator.n_features_in_, "the fitted pool", view, "X")
    check_finite(view)
    return view


def own_generator(random_state: Seed) -> np.random.Generator:
    """Draws unrelated to those of a selector with the same seed.

    A subset that was picked from the very clusters or sample that judge it would score too well.
    """
    return np.random.default_rng([draw_seed(generator(random_state)), *b"metrics"])


def all_rows(view: Pool) -> Rows:
    return view.take(np.arange(len(view)))
