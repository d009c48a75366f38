"""The arguments of ``fit`` that steer a selection: three masks, and rows from elsewhere."""

from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.parameters import check_mask
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.rows import Rows, cast_like


class Masks(NamedTuple):
    """As `Request` describes them."""

    include: np.ndarray
    already_selected: np.ndarray
    eligible: np.ndarray
    counted: np.ndarray

    @classmethod
    def of(cls, n_rows: int, include: Any, exclude: Any, already_selected: Any) -> "Masks":
        if include is exclude is already_selected is None:
            none, every = np.zeros(n_rows, bool), np.ones(n_rows, bool)
            return cls(none, none, every, every)
        include = check_mask(include, "include", n_rows)
        exclude = check_mask(exclude, "exclude", n_rows)
        already = check_mask(already_selected, "already_selected", n_rows)
        for name, other in (("exclude", exclude), ("already_selected", already)):
            if (include & other).any():
                raise ValueError(f"Row {(include & other).argmax()} is in both include and {name}.")
        return cls(include, already, ~(include | exclude | already), ~exclude | already)


def reference_rows(reference: Any, X: Any, pool: Pool, metric: str) -> Rows:
    """The reference in memory, of the pool's kind and precision, so that copies match."""
    if reference is None or _has_no_rows(reference):
        return pool.empty
    given = as_pool(reference, "reference")
    if given.shape[1] != pool.shape[1]:
        raise ValueError(
            f"reference has {given.shape[1]} columns, but X has {pool.shape[1]}. If an earlier "
            "step transforms X, use TransformedSelector, which transforms reference too."
        )
    check_same_space(given.attrs, given.shape[1], "reference", pool, "X")
    _check_same_columns(X, reference)
    rows = cast_like(given.read(), pool.empty)
    view = as_pool(rows).under(metric)
    check_finite(view, "reference")
    return view.read() if view.is_unit else rows


def _has_no_rows(rows: Any) -> bool:
    return not rows if isinstance(rows, list | tuple) else getattr(rows, "shape", ())[:1] == (0,)


def _check_same_columns(X: Any, reference: Any) -> None:
    """Tables of one width are matched by position, so names that differ betray a mistake."""
    for ours, theirs in zip(*(getattr(t, "columns", ()) for t in (X, reference)), strict=False):
        if isinstance(ours, str) and isinstance(theirs, str) and ours != theirs:
            raise ValueError(
                f"reference has column {theirs!r} where X has {ours!r}. Give it the columns of X, "
                "in order. If an earlier step transforms X, use TransformedSelector."
            )
