"""Handing an estimator some of the rows, with the arguments that belong to them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdiverse._engine.pools.containers import take_rows
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import batches, stack

Params = dict[str, Any]

_BATCH_VALUES = 2**22


def is_per_row(value: Any, n_rows: int) -> bool:
    """Whether an argument has an entry for each row, by cross-validation's rule."""
    if isinstance(value, list | tuple | range):
        return len(value) == n_rows
    return tuple(getattr(value, "shape", ()))[:1] == (n_rows,)


def params_for(rows: Any, n_rows: int, params: Params) -> Params:
    return {
        name: take_rows(value, rows) if is_per_row(value, n_rows) else value
        for name, value in params.items()
    }


def in_batches(method: Callable[..., Any], pool: Pool, params: Params) -> Any:
    """What ``method`` gives for the whole pool, which it would otherwise read at once."""
    cuts = batches(len(pool), max(_BATCH_VALUES // pool.values_per_row, 1))
    return _joined([method(pool[cut].load(), **params_for(cut, len(pool), params)) for cut in cuts])


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, tuple | list):  # as of return_std=True, or of several outputs
        return type(first)(_joined(list(column)) for column in zip(*parts, strict=True))
    if hasattr(first, "iloc"):
        import pandas

        return pandas.concat(parts, ignore_index=True)
    if hasattr(first, "vstack"):
        import polars

        return polars.concat(parts)
    return np.concatenate(parts) if isinstance(first, np.ndarray) else stack(parts)
