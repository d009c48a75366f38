"""Handing rows that may not be in memory to code that knows nothing of pools."""

from typing import Any

import numpy as np

from skdiverse._engine.containers import take_rows
from skdiverse._engine.pool import Pool, as_pool


def pooled(X: Any) -> Any:
    """An HDF5, Zarr or Dask array as a pool. Anything else is returned as it is, unchecked."""
    return as_pool(X) if hasattr(X, "chunks") and getattr(X, "ndim", None) == 2 else X


def read_rows(X: Any, positions: np.ndarray) -> Any:
    """Rows by position, in memory, and otherwise in their own kind of container."""
    rows = take_rows(pooled(X), positions)
    return rows.load() if isinstance(rows, Pool) else rows
