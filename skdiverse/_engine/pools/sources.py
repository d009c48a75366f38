"""Where a pool's rows are stored, and where the work on them runs."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skdiverse._engine.threads import parallel_map

if TYPE_CHECKING:
    from skdiverse._engine.pools.pool import Block

#: A slice with no step, or positions in any order.
Where = slice | np.ndarray
BlockFunction = Callable[["Block", Any], tuple[Any, Any]]

_SMALL_FRAME = 2**23  # values; converting a table of this size whole costs at most 64 MB


def count(where: Where) -> int:
    return len(where) if isinstance(where, np.ndarray) else where.stop - where.start


def sliced(ascending: np.ndarray) -> Where:
    """Distinct positions as a slice, if they are consecutive."""
    if len(ascending) and ascending[-1] - ascending[0] + 1 == len(ascending):
        return slice(int(ascending[0]), int(ascending[-1]) + 1)
    return ascending


class Table(Protocol):
    """Metadata, with a line for each row of a source."""

    @property
    def names(self) -> list[str]: ...

    def read(self, where: Where, names: list[str]) -> Any:
        """A DataFrame of some lines and columns, indexed from 0."""


class Source(ABC):
    """A two-dimensional store of numbers. A new file format is a subclass with a ``read``."""

    shape: tuple[int, int]
    dtype: np.dtype
    is_sparse = False
    in_memory = False  #: whether the user handed over the values themselves
    table: Table | None = None
    attrs: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def read(self, where: Where) -> Any:
        """The stored values of some rows. Called from several threads at once."""

    @property
    def flat_values(self) -> np.ndarray | None:
        """Every stored value, in any order, if they lie side by side in memory."""
        return None

    @property
    def is_remote(self) -> bool:
        """Whether passes run on a cluster."""
        return False

    def on(self, scheduler: Any) -> "Source":
        """The same rows, with passes on a Dask cluster."""
        from skdiverse._engine.pools.cluster import ClusterSource

        return ClusterSource(self, scheduler)

    @property
    def values_per_row(self) -> int:
        return self.shape[1]

    def run(
        self, function: BlockFunction, blocks: Sequence["Block"], states: Sequence[Any]
    ) -> Iterator[tuple[Any, Any]]:
        """Yield ``function(block, state)`` in block order.

        Callers never look inside a new state, so a cluster may return a handle in its place.
        """
        return parallel_map(lambda pair: function(*pair), list(zip(blocks, states, strict=True)))


class ArraySource(Source):
    """An array, a memory map or a CSR matrix."""

    in_memory = True

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape, self.dtype = array.shape, array.dtype
        self.is_sparse = not isinstance(array, np.ndarray)
        self._by_columns = not self.is_sparse and array.strides[0] < array.strides[1]

    def read(self, where: Where) -> Any:
        if self._by_columns and isinstance(where, np.ndarray) and self.array.flags.f_contiguous:
            return self.array.T.take(where, axis=1).T  # in the order of memory
        return self.array[where]

    @property
    def flat_values(self) -> np.ndarray | None:
        if self.is_sparse:
            return self.array.data[: self.array.nnz]
        return self.array.ravel("K") if self.array.flags.forc else None

    @property
    def values_per_row(self) -> int:
        return self.array.nnz // self.shape[0] + 1 if self.is_sparse else self.shape[1]


class FrameSource(Source):
    """A large pandas or polars table, which is converted a few rows at a time."""

    in_memory = True

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.shape, self.dtype = frame.shape, self.read(slice(0, 1)).dtype

    def read(self, where: Where) -> Any:
        rows = _safe_indexing(self.frame, where)
        return check_array(rows, ensure_all_finite=False, ensure_min_samples=0)


def _is_from(X: Any, module: str, kind: str) -> bool:
    """``isinstance``, without importing an optional package that the user has not."""
    return isinstance(X, getattr(sys.modules.get(module), kind, ()))


def is_lazy_array(X: Any) -> bool:
    """Whether ``X`` is an h5py, Zarr or Dask array, which converting would read whole."""
    kinds = ("h5py", "Dataset"), ("zarr", "Array"), ("dask.array", "Array")
    return any(_is_from(X, *kind) for kind in kinds)


def check_layout(shape: tuple[int, ...], dtype: np.dtype, name: object) -> None:
    if len(shape) != 2 or 0 in shape or dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {dtype} of shape {shape}, not rows of numbers.")


def _lazy_source(X: Any, name: str) -> Source:
    from skdiverse._engine.pools.chunked import ChunkedSource, Hdf5Source

    check_layout(X.shape, X.dtype, name)
    if _is_from(X, "dask.array", "Array"):
        from skdiverse._engine.pools.dask_array import DaskSource

        return DaskSource(X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X)
    return Hdf5Source(X) if _is_from(X, "h5py", "Dataset") else ChunkedSource(X, str(X.store_path))


def _is_ready(X: Any) -> bool:
    """Whether ``check_array`` would return ``X`` as it is. It takes longer than a small job."""
    is_array = type(X) is np.ndarray or (sparse.issparse(X) and X.format == "csr")
    return is_array and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "biuf"


def _is_ready_table(frame: Any) -> bool:
    return bool(frame.size) and set(frame.dtypes) <= {np.dtype("float32"), np.dtype("float64")}


def as_source(X: Any, name: str = "X") -> Source:
    """Wrap any accepted input, without reading or checking its values."""
    if _is_ready(X):
        return ArraySource(X)
    if _is_from(X, "dask.dataframe", "DataFrame"):
        raise ValueError(f"{name} is a Dask DataFrame. Pass its .to_dask_array(lengths=True).")
    if isinstance(X, str | os.PathLike):
        raise ValueError(f"{name} is the path {X}. Open it with skdiverse.datasets.load_pool.")
    if is_lazy_array(X):
        return _lazy_source(X, name)
    if hasattr(X, "columns") and not hasattr(X, "sparse"):
        head = _safe_indexing(X, slice(0, 2)) if np.prod(X.shape) > _SMALL_FRAME else None
        if head is not None and not np.shares_memory(np.asarray(head), np.asarray(head)):
            return FrameSource(X)  # converting would copy
        if _is_from(X, "pandas", "DataFrame") and _is_ready_table(X):
            return ArraySource(X.to_numpy())
    array = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name=name)
    return ArraySource(array if array.dtype.kind in "biuf" else array.astype(np.float64))
