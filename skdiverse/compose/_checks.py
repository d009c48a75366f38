"""Checks that the three wrappers share."""

from typing import Any

from sklearn.base import clone

from skdiverse._engine.containers import n_rows_of
from skdiverse.selection import SubsetSelector


def clone_selector(selector: Any) -> SubsetSelector:
    if not isinstance(selector, SubsetSelector):
        raise ValueError(
            f"selector must be a selector such as KCenterSelector(500), not {selector!r}. To "
            "transform rows before selecting, use TransformedSelector(transformer, selector)."
        )
    return clone(selector)


def check_aligned(X: Any, y: Any) -> None:
    """Once both are cut to the chosen rows, nothing else would notice unequal lengths."""
    if y is not None and n_rows_of(X) != n_rows_of(y):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows_of(X)} and {n_rows_of(y)}."
        )
