"""Checks of parameters, with one wording for all."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data


def check_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of {least} or more, not {value!r}.")
    return int(value)


def check_number(value: Any, name: str, below: float = np.inf) -> float:
    """A number from zero up to, but not including, ``below``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = f" and below {below:g}" if below < np.inf else ""
        raise ValueError(f"{name} must be a number of 0 or more{limit}, not {value!r}.")
    return float(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_mask(mask: Any, name: str, n_rows: int) -> np.ndarray:
    """A boolean array with a value for each row. None marks no row."""
    if mask is None:
        return np.zeros(n_rows, bool)
    mask = np.asarray(mask)
    if mask.dtype != bool:
        raise ValueError(
            f"{name} must be a boolean mask over the rows of X, not {mask.dtype}. Convert "
            f"positions with np.isin(np.arange({n_rows}), positions), or zeros and ones with "
            ".astype(bool)."
        )
    if mask.shape != (n_rows,):
        raise ValueError(f"{name} has shape {mask.shape}, but X has {n_rows} rows.")
    return mask


def check_columns(estimator: Any, X: Any, width: int, *, reset: bool) -> None:
    """Record the width and column names of ``X`` or, without ``reset``, compare with them."""
    is_unnamed = not hasattr(X, "columns") and not hasattr(estimator, "feature_names_in_")
    if not (is_unnamed and (reset or width == estimator.n_features_in_)):  # or it does nothing
        validate_data(estimator, X, skip_check_array=True, reset=reset)
    if reset:
        estimator.n_features_in_ = width


def check_labels(labels: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, sorted, and each row's index into them."""
    is_text = isinstance(labels, list | tuple) and str in set(map(type, labels))
    labels = np.asarray(labels, object if is_text else None)  # or NaN would become "nan"
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} has shape {labels.shape}, but X has {n_rows} rows.")
    labels = labels.ravel()
    if labels.dtype.kind == "i" and n_rows and 0 <= labels.min() <= labels.max() <= n_rows:
        is_used = np.bincount(labels) > 0  # counting is much faster than sorting
        return np.flatnonzero(is_used).astype(labels.dtype), (np.cumsum(is_used) - 1)[labels]
    codes: Any = slice(None)
    if labels.dtype == object:  # sorting a few distinct objects is much faster than all of them
        seen: dict[Any, int] = {}
        codes = np.fromiter((seen.setdefault(label, len(seen)) for label in labels), np.intp)
        labels = np.fromiter(seen, object)
        missing = np.array([is_missing(label) for label in labels])[codes]
    else:
        missing = labels != labels
    if missing.any():
        raise ValueError(f"Row {missing.argmax()} of {name} has no label.")
    try:
        names, index = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes kinds of label, such as numbers and text.") from error
    return names, index[codes]


def is_missing(label: Any) -> bool:
    """None, NaN, or pandas' NA, which compares as itself."""
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
