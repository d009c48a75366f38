"""Rows of whatever the user holds them in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from skdiverse._engine.pools.pool import Pool, as_pool


def n_rows_of(container: Any) -> int:
    return container.shape[0] if hasattr(container, "shape") else len(indexable(container))


def indexable(container: Any) -> Any:
    """The container itself if it can be indexed by row, or else an array of it."""
    if sparse.issparse(container):
        return container if container.format in ("csr", "csc") else container.tocsr()
    return container if hasattr(container, "__getitem__") else np.asarray(container)


def take_rows(container: Any, positions: np.ndarray) -> Any:
    """Rows by position, in the same kind of container. A DataFrame keeps its index."""
    if type(container) is np.ndarray:  # scikit-learn's checks take longer than a small job
        return container[positions]
    return _safe_indexing(indexable(container), positions)


def pooled(X: Any) -> Any:
    """An HDF5, Zarr or Dask array as a pool. Anything else is returned as it is, unchecked."""
    return as_pool(X) if hasattr(X, "chunks") and getattr(X, "ndim", None) == 2 else X


def read_rows(X: Any, positions: np.ndarray) -> Any:
    """Rows by position, in memory, and otherwise in their own kind of container."""
    rows = take_rows(pooled(X), positions)
    return rows.load() if isinstance(rows, Pool) else rows


def check_aligned(X: Any, y: Any) -> None:
    """Once both are cut to the chosen rows, nothing else would notice unequal lengths."""
    if y is not None and n_rows_of(X) != n_rows_of(y):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows_of(X)} and {n_rows_of(y)}."
        )


@contextmanager
def numbered_as(positions: np.ndarray) -> Iterator[None]:
    """Around work on ``X[positions]``: an error about "Row i" names the row of ``X`` instead."""
    try:
        yield
    except ValueError as error:
        if found := re.fullmatch(r"Row (\d+) (?!of reference)(.*)", str(error)):
            error.args = (f"Row {positions[int(found[1])]} {found[2]}",)
        raise
