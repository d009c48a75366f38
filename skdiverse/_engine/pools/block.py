"""The rows that one task works on, read a tile at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from skdiverse._engine.pools.sources import (
    Source,
    Where,
    count,
)
from skdiverse._engine.rows import Rows, as_rows, batches

TILE_VALUES = 2**22  # at most; a tile is what a task holds in memory at once
_TILE_ROWS = 1024
_CACHED_VALUES = 2**19


class Step(Protocol):
    """A change to each row on its own, applied as rows are read. It must pickle."""

    def __call__(self, rows: Rows, /) -> Rows: ...


def within(outer: Where, inner: Where) -> Where:
    """The source's rows at positions ``inner`` of the rows ``outer``."""
    if isinstance(outer, np.ndarray):
        return outer[inner]
    if isinstance(inner, slice):
        return slice(outer.start + inner.start, outer.start + inner.stop)
    return inner + outer.start if outer.start else inner


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a pool, not yet read."""

    source: Source
    where: Where
    steps: tuple[Step, ...]
    start: int  #: the position of its first row in the pool

    def __len__(self) -> int:
        return count(self.where)

    @property
    def cached_rows(self) -> int:
        """How many rows fit in a processor's cache: the tile size for light work on each row."""
        return _CACHED_VALUES // self.source.values_per_row + 1

    def stored(self, where: Where) -> Any:
        """Rows by their positions in the block, as the source holds them."""
        return self.source.read(within(self.where, where))

    def take(self, where: Where) -> Rows:
        """Read rows by their positions in the block. They must not be written to."""
        rows = as_rows(self.stored(where))
        for step in self.steps:
            rows = step(rows)
        return rows

    def batches(self, total: int, size: int = _TILE_ROWS) -> Iterator[slice]:
        """Cut ``total`` rows into tiles that are small enough to read at once."""
        return batches(total, max(min(size, TILE_VALUES // self.source.values_per_row), 1))

    def tiles(self, size: int = _TILE_ROWS) -> Iterator[tuple[slice, Rows]]:
        """Read all rows a few at a time, each tile with its place in the block."""
        return ((tile, self.take(tile)) for tile in self.batches(len(self), size))
