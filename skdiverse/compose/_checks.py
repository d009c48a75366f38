"""The check that the three wrappers share."""

from typing import Any

from sklearn.base import clone

from skdiverse.selection import SubsetSelector


def clone_selector(selector: Any) -> SubsetSelector:
    if not isinstance(selector, SubsetSelector):
        raise ValueError(
            f"selector must be a selector such as KCenterSelector(500), not {selector!r}. To "
            "transform rows before selecting, use TransformedSelector(transformer, selector)."
        )
    return clone(selector)
