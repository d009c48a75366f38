"""The one way to read a pool: map a function over blocks of rows, or gather rows by position."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from skdiverse._engine.parameters import check_choice
from skdiverse._engine.pools.block import TILE_VALUES, Block, Step, within
from skdiverse._engine.pools.sources import (
    ArraySource,
    BlockFunction,
    Source,
    Where,
    as_source,
    sliced,
)
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import Rows, batches, dense, stack, unit_length
from skdiverse._engine.threads import parallel_map

Summary = TypeVar("Summary")

_BLOCK_VALUES = 2**25  # at most; a block is one task, on a thread or a cluster


class Pool:
    """Rows that are read only when they are needed.

    `skdiverse.datasets.load_pool` makes one. ``pool[rows]`` is another pool, and copies
    nothing; ``numpy.array(pool)`` reads its rows into memory.

    Attributes
    ----------
    shape : tuple of (n_rows, n_features)
    dtype : numpy.dtype

    Examples
    --------
    >>> from skdiverse.datasets import load_pool
    >>> pool = load_pool(np.eye(4))
    >>> pool[[3, 0]]
    <Pool of 2 x 4 float64>
    """

    ndim = 2

    def __init__(
        self, source: Source, where: Where | None = None, steps: tuple[Step, ...] = ()
    ) -> None:
        where = slice(0, source.shape[0]) if where is None else where
        self._all = Block(source, where, steps, 0)
        self.shape, self.dtype = (len(self._all), source.shape[1]), source.dtype
        if steps:
            self.shape, self.dtype = (len(self), self.empty.shape[1]), self.empty.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Pool of {self.shape[0]:,} x {self.shape[1]:,} {self.dtype}>"

    @property
    def metadata(self) -> Any:
        """A DataFrame with a line for each row, or None. A view reads only its own lines."""
        return self.read_metadata(self.metadata_names) if self.metadata_names else None

    @property
    def metadata_names(self) -> list[str]:
        """The columns of `metadata`."""
        table = self._all.source.table
        return [] if table is None else list(table.names)

    def read_metadata(self, names: Sequence[str]) -> Any:
        """Some columns of `metadata`, as a DataFrame, without reading the others."""
        table, names = self._all.source.table, [names] if isinstance(names, str) else list(names)
        if table is None or not table.names:
            raise ValueError(f"The pool has no metadata, so it has no {', '.join(names)}.")
        for name in names:
            if name not in table.names:
                raise ValueError(
                    f"The pool's metadata has no column {name!r}. It has: {', '.join(table.names)}."
                )
        return table.read(self._all.where, names)

    @property
    def attrs(self) -> dict[str, Any]:
        """Facts about all rows, such as the model that embedded them."""
        return dict(self._all.source.attrs)

    @cached_property
    def empty(self) -> Rows:
        """No rows, of this pool's width and kind."""
        return self._all.take(slice(0, 0))

    @property
    def values_per_row(self) -> int:
        """The number of columns or, in a sparse pool, the mean number of stored values."""
        source = self._all.source
        is_sparse = source.is_sparse and not isinstance(self.empty, np.ndarray)
        return source.values_per_row if is_sparse else self.shape[1]

    @property
    def flat_values(self) -> np.ndarray | None:
        """Every value, in any order, if the pool is a whole array or sparse matrix."""
        source, where = self._all.source, self._all.where
        is_whole = isinstance(where, slice) and len(self) == source.shape[0]
        return source.flat_values if is_whole and not self._all.steps else None

    @property
    def in_memory(self) -> bool:
        return self._all.source.in_memory

    @property
    def is_remote(self) -> bool:
        """Whether passes over the rows run on a Dask cluster."""
        return self._all.source.is_remote

    @property
    def is_unit(self) -> bool:
        return self._all.steps[-1:] == (unit_length,)

    # Views

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            key, *columns = key
            if not all(map(_is_everything, columns)):
                raise IndexError("A pool is indexed by rows only: pool[rows] or pool[rows, ...].")
        if isinstance(key, int | np.integer):
            return self[[key]].load()[0]
        return Pool(self._all.source, within(self._all.where, self._locate(key)), self._all.steps)

    def _locate(self, key: Any) -> Where:
        if isinstance(key, slice):
            start, stop, step = key.indices(len(self))
            return slice(start, max(start, stop)) if step == 1 else np.arange(start, stop, step)
        key = np.asarray(key)
        if key.dtype == bool and key.shape == (len(self),):
            return slice(0, len(self)) if key.all() else np.flatnonzero(key)
        if key.ndim != 1 or (key.size and key.dtype.kind not in "iu"):
            raise IndexError(f"Index a pool by a slice, positions or a mask of {len(self)} rows.")
        key = key.astype(np.intp)
        least, most = (key.min(), key.max()) if key.size else (0, -1)
        if least < -len(self) or most >= len(self):
            worst = most if most >= len(self) else least
            raise IndexError(f"Row {worst} is outside a pool of {len(self)} rows.")
        return key % len(self) if least < 0 else key

    def transformed(self, step: Step) -> "Pool":
        """A view whose rows pass through ``step`` as they are read."""
        return Pool(self._all.source, self._all.where, (*self._all.steps, step))

    def on(self, scheduler: Any) -> "Pool":
        """The same rows, with passes on the Dask cluster of this address or client."""
        return Pool(self._all.source.on(scheduler), self._all.where, self._all.steps)

    def under(self, metric: str) -> "Pool":
        """The view on which Euclidean distance is ``metric``."""
        check_choice(metric, "metric", ("euclidean", "cosine"))
        return self.transformed(unit_length) if metric == "cosine" and not self.is_unit else self

    # Gathering

    def take(self, positions: np.ndarray | Sequence[int]) -> Rows:
        """Read a few rows, ready for arithmetic."""
        return self._all.take(self._locate(np.asarray(positions, np.intp)))

    def read(self, cut: slice = slice(None)) -> Rows:
        """`take` for consecutive rows or, of a small pool, for all."""
        return self._all.take(self._locate(cut))

    def load(self) -> Any:
        """Read every row, as it is stored: an array, or a sparse matrix."""
        if not self._all.steps:
            return self._all.source.read(self._all.where)
        if not isinstance(self.empty, np.ndarray):
            return stack([self.empty, *self.map(_read_block)])
        rows = np.empty(self.shape, self.dtype)
        for cut, values in zip(self._cuts, self.map(_read_block), strict=True):
            rows[cut] = values
        return rows

    def for_many_passes(self) -> "Pool":
        """Read once, if the rows fit in one tile or, as a sample, in two. Else left as it is.

        The result is for arithmetic alone: it may have no metadata.
        """
        n_tiles = 2 if 2 * len(self) <= self._all.source.shape[0] else 1
        is_small = 0 < len(self) * self.values_per_row <= n_tiles * TILE_VALUES
        if not is_small or self.is_remote or not isinstance(self.empty, np.ndarray):
            return self
        return Pool(ArraySource(self.read()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        rows = dense(self.load())
        is_new = not self.in_memory and rows.flags.writeable  # views of a file are read-only
        if is_new or not copy or rows.size <= TILE_VALUES:
            return np.array(rows, dtype, copy=None if is_new else copy)
        out = np.empty_like(rows, dtype)
        list(parallel_map(lambda cut: np.copyto(out[cut], rows[cut], "unsafe"), self._cuts))
        return out

    # Passes

    @cached_property
    def _cuts(self) -> list[slice]:
        """Block boundaries. They follow from the shape alone, so results repeat."""
        if not len(self):
            return []
        values = len(self) * self.values_per_row
        # Both the number of blocks and their size grow with the pool, until blocks are full.
        n_blocks = max(
            2 ** math.ceil(math.log2(max(values / 2**18, 1)) / 2), values / _BLOCK_VALUES
        )
        return list(batches(len(self), max(math.ceil(len(self) / n_blocks), 1)))

    def split(self, *per_row: np.ndarray) -> list[Any]:
        """The first state of each block for `sweep`: its slices of the arrays."""
        return [tuple(values[cut] for values in per_row) for cut in self._cuts]

    def sweep(
        self, function: BlockFunction, states: list[Any], label: str = "Reading"
    ) -> Iterator[Any]:
        """Run ``function(block, state) -> (state, summary)``; yield summaries in block order.

        ``states`` is updated for the next sweep, and only block functions may look inside it:
        on a cluster it stays on the workers. ``function`` must pickle, and must not change its
        arguments, because a lost task is run again.
        """
        source, where, steps = self._all.source, self._all.where, self._all.steps
        blocks = [Block(source, within(where, cut), steps, cut.start) for cut in self._cuts]
        if not blocks:
            return
        with progress(len(self), label, transient=True) as advance:
            for i, (state, summary) in enumerate(source.run(function, blocks, states)):
                states[i] = state
                advance(len(blocks[i]))
                yield summary

    def map(
        self, function: Callable[..., Summary], *per_row: np.ndarray, label: str = "Reading"
    ) -> Iterator[Summary]:
        """Yield ``function(block, *slices of per_row)`` in block order."""
        return self.sweep(partial(_stateless, function), self.split(*per_row), label)


def _is_everything(key: Any) -> bool:
    return key is ... or (isinstance(key, slice) and key == slice(None))


def _read_block(block: Block) -> Rows:
    return stack([rows for _, rows in block.tiles()])


def _stateless(function: Callable[..., Any], block: Block, slices: tuple) -> tuple[None, Any]:
    return None, function(block, *slices)


def view_of(pool: Pool, ascending: np.ndarray) -> Pool:
    """``pool[ascending]``, as a slice if it can be, since slices are read with no gathering."""
    return pool[sliced(ascending)]


def as_pool(X: Any, name: str = "X") -> Pool:
    """Wrap any accepted input. `identity.check_finite` checks its values."""
    if not isinstance(X, Pool):
        return Pool(as_source(X, name))
    if not len(X):
        raise ValueError(f"{name} has no rows.")
    return X
