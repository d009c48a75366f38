"""Checks that the wrappers share with each other, and with the splitters."""

from typing import Any

import numpy as np
from sklearn.base import clone

from skdiverse._engine.pools.containers import indexable
from skdiverse.selection import SubsetSelector


def clone_selector(selector: Any) -> SubsetSelector:
    if not isinstance(selector, SubsetSelector):
        raise ValueError(
            f"selector must be a selector such as KCenterSelector(500), not {selector!r}. To "
            "transform rows before selecting, use TransformedSelector(transformer, selector)."
        )
    return clone(selector)


def shape_of(container: Any) -> tuple[int, ...]:
    """Of a list, by its first row, so that the rest is not converted."""
    container = indexable(container)
    if hasattr(container, "shape"):
        return container.shape
    return len(container), *np.shape(container[:1])[1:]


def check_features(features: Any, name: str, parameter: str) -> None:
    """Refuse class labels or the like in the array that ``parameter`` says holds the stimuli."""
    wanted = f"With {parameter}={name!r}, {name} must hold a row of features for each stimulus"
    if features is None:
        raise ValueError(f"{wanted}, but it is None.")
    if len(shape := shape_of(features)) != 2:
        raise ValueError(
            f"{wanted}, but it has shape {shape}. Class labels will not do; if it is a single "
            f"feature, pass np.reshape({name}, (-1, 1))."
        )
