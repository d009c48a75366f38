"""Rows of whatever the user holds them in."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing


def n_rows_of(container: Any) -> int:
    return container.shape[0] if hasattr(container, "shape") else len(indexable(container))


def indexable(container: Any) -> Any:
    """The container itself if it can be indexed by row, or else an array of it."""
    if sparse.issparse(container):
        return container if container.format in ("csr", "csc") else container.tocsr()
    return container if hasattr(container, "__getitem__") else np.asarray(container)


def take_rows(container: Any, positions: np.ndarray) -> Any:
    """Rows by position, in the same kind of container. A DataFrame keeps its index."""
    return _safe_indexing(indexable(container), positions)
