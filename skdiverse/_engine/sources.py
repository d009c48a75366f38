"""Where a pool's rows are stored, and where the work on them runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skdiverse._engine.threads import parallel_map

if TYPE_CHECKING:
    from skdiverse._engine.pool import Block

#: A slice with no step, or positions in any order.
Where = slice | np.ndarray
BlockFunction = Callable[["Block", Any], tuple[Any, Any]]

_SMALL_FRAME = 2**23  # values; converting a table of this size whole costs at most 64 MB


class Source(ABC):
    """A two-dimensional store of numbers. A new file format is a subclass with a ``read``."""

    shape: tuple[int, int]
    dtype: np.dtype
    is_sparse = False
    in_memory = False  #: whether the user handed over the values themselves

    @abstractmethod
    def read(self, where: Where) -> Any:
        """The stored values of some rows. Called from several threads at once."""

    def metadata(self, where: Where) -> Any:
        """A DataFrame that describes some rows, or None."""
        return None

    @property
    def attrs(self) -> dict[str, Any]:
        """Facts about all rows, such as the model that embedded them."""
        return {}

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
        self.is_sparse = sparse.issparse(array)

    def read(self, where: Where) -> Any:
        return self.array[where]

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


def as_source(X: Any, name: str = "X") -> Source:
    """Wrap any accepted input, without reading or checking its values."""
    if hasattr(X, "columns") and not hasattr(X, "sparse") and np.prod(X.shape) > _SMALL_FRAME:
        return FrameSource(X)
    array = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name=name)
    return ArraySource(array if array.dtype.kind in "biuf" else array.astype(np.float64))
