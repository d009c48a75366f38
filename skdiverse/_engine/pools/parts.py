"""Stores whose rows come in consecutive parts: shards, chunks or row groups."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.pools.sources import Source, Where, count
from skdiverse._engine.threads import parallel_map

_WORTH_THREADS = 2**25  # bytes


class Piece(NamedTuple):
    """The wanted rows that lie in one part."""

    part: int
    rows: Where  #: their positions in the part
    place: Where  #: and in the answer


def bounds_of(lengths: Sequence[int]) -> np.ndarray:
    """The first row of each part, then the number of rows."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.intp)])


def pieces(bounds: np.ndarray, where: Where) -> list[Piece]:
    """Share out some rows among the parts that hold them, in part order."""
    if not count(where):
        return []
    if isinstance(where, slice):
        first, last = bounds.searchsorted([where.start, where.stop - 1], "right") - 1
        edges = bounds[first : last + 2].clip(where.start, where.stop)
        return [
            Piece(part, _span(low, high, bounds[part]), _span(low, high, where.start))
            for part, (low, high) in enumerate(pairwise(edges), first)
            if low < high
        ]
    first, last = bounds.searchsorted([where.min(), where.max()], "right") - 1
    if first == last:
        return [Piece(int(first), where - bounds[first], slice(0, len(where)))]
    order = None if (where[1:] >= where[:-1]).all() else np.argsort(where)
    ascending = where if order is None else where[order]
    edges = ascending.searchsorted(bounds[first : last + 2])
    return [
        Piece(
            part,
            ascending[low:high] - bounds[part],
            _span(low, high, 0) if order is None else order[low:high],
        )
        for part, (low, high) in enumerate(pairwise(edges), first)
        if low < high
    ]


def _span(low: int, high: int, origin: int) -> slice:
    return slice(int(low - origin), int(high - origin))


class PartedSource(Source):
    """A source that is read a part at a time.

    Open files and caches live in ``_live``, which is made afresh in each process.
    """

    def __init__(self, lengths: Sequence[int], width: int, dtype: Any) -> None:
        self.bounds = bounds_of(lengths)
        self.shape, self.dtype = (int(self.bounds[-1]), int(width)), np.dtype(dtype)
        self._live = self._open()

    def _open(self) -> Any:
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_live": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._live = self._open()

    @abstractmethod
    def read_part(self, part: int, where: Where) -> np.ndarray:
        """Some rows, by their positions in one part."""

    def read(self, where: Where) -> np.ndarray:
        wanted = pieces(self.bounds, where)
        if len(wanted) == 1:
            rows = self.read_part(wanted[0].part, wanted[0].rows)
            return np.require(rows, self.dtype, ["ALIGNED", "ENSUREARRAY"])
        out = np.empty((count(where), self.shape[1]), self.dtype)

        def fill(piece: Piece) -> None:
            out[piece.place] = self.read_part(piece.part, piece.rows)

        list((parallel_map if out.nbytes > _WORTH_THREADS else map)(fill, wanted))
        return out
