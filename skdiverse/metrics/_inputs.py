"""From the forms in which users hold a subset to a checked view of its rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine import draws
from skdiverse._engine.draws import Seed
from skdiverse._engine.parameters import check_columns, check_mask
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.rows import dense
from skdiverse.selection import SubsetSelector

_COMPARED_ROWS = 8


def positions_of(subset: Any, n_rows: int, name: str = "subset") -> np.ndarray | None:
    """The pool rows that positions, a mask or a fitted selector stand for; None for embeddings."""
    if isinstance(subset, SubsetSelector):
        check_is_fitted(subset)
        if len(subset.mask_) != n_rows:
            raise _fitted_elsewhere(name)
        subset = subset.mask_
    if not is_flat(subset):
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
    if len(positions) == n_rows > 2 and positions.max() <= 1:
        raise ValueError(
            f"{name} has a 0 or 1 for each row of the pool. If it is a mask, use .astype(bool)."
        )
    return positions.astype(np.intp)


def views(subset: Any, pool: Any, metric: str) -> tuple[Pool, Pool]:
    """Both arguments of a metric, checked, and under the metric."""
    (subset,), pool = views_of([("subset", subset)], pool, metric)
    return subset, pool


def views_of(subsets: Iterable[tuple[str, Any]], pool: Any, metric: str) -> tuple[list[Pool], Pool]:
    """`views` for several subsets, each with the name that an error calls it by."""
    whole, found = as_pool(pool, "pool").under(metric), []
    for name, subset in subsets:
        positions = positions_of(subset, len(whole), name)
        if positions is None:
            view = as_pool(subset, name).under(metric)
            check_same_space(view.attrs, view.shape[1], name, whole)
            _check_column_order(subset, pool, name)
            check_finite(view, name)
        else:
            view = whole[positions]
            if isinstance(subset, SubsetSelector) and _are_other_rows(subset.subset_, view):
                raise _fitted_elsewhere(name)
        found.append(view)
    check_finite(whole, "pool")
    return found, whole


def _check_column_order(subset: Any, pool: Any, name: str) -> None:
    ours, theirs = (list(getattr(table, "columns", ())) for table in (subset, pool))
    if ours != theirs and set(ours) == set(theirs):
        raise ValueError(f"{name} has the pool's columns in another order. Give both the same.")


def _are_other_rows(chosen: Any, view: Pool) -> bool:
    """Rows of another width are taken to be other features of the same items."""
    if getattr(chosen, "shape", None) != view.shape or chosen.dtype.kind not in "biuf":
        return False
    own = as_pool(chosen[:_COMPARED_ROWS]).under("cosine" if view.is_unit else "euclidean")
    ours, theirs = (dense(rows.read()) for rows in (own, view[:_COMPARED_ROWS]))
    # Loose enough for a copy in float16. NaN passes, and is reported with its row.
    return bool(np.abs(ours - theirs).max() > 1e-3 * np.abs(ours).max())


def _fitted_elsewhere(name: str) -> ValueError:
    return ValueError(
        f"{name} is a selector that was fitted on other rows than this pool's. Give its subset_ "
        "to measure the rows that it chose, or its indices_ if they are positions in this pool."
    )


def own_rows(X: Any) -> Pool:
    """The rows of a set that comes without a pool."""
    if isinstance(X, SubsetSelector):
        check_is_fitted(X)
        X = X.subset_
    if is_flat(X):
        raise ValueError(
            "X is one-dimensional, but must hold rows. For positions or a mask, give "
            "pool[positions]; for a single embedding, use .reshape(1, -1)."
        )
    return as_pool(X)


def is_flat(X: Any) -> bool:
    return (len(X.shape) if hasattr(X, "shape") else np.ndim(X)) == 1


def fitting_view(estimator: Any, X: Any) -> Pool:
    """The checked pool of a coverage estimator's ``fit``."""
    pool = as_pool(X).under(estimator.metric)
    check_finite(pool)
    check_columns(estimator, X, pool.shape[1], reset=True)
    estimator._attrs = pool.attrs
    return pool


def scoring_view(estimator: Any, X: Any) -> Pool:
    """The checked rows that a fitted coverage estimator is asked about."""
    check_is_fitted(estimator)
    view = own_rows(X).under(estimator.metric)
    if not isinstance(X, SubsetSelector):
        check_columns(estimator, X, view.shape[1], reset=False)
    check_same_space(estimator._attrs, estimator.n_features_in_, "the fitted pool", view, "X")
    check_finite(view)
    return view


def own_generator(random_state: Seed) -> np.random.Generator:
    """Draws unrelated to those of a selector with the same seed.

    A subset that was picked from the very clusters or sample that judge it would score too well.
    """
    return draws.own_generator(random_state, "metrics")
