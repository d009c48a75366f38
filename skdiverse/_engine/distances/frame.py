"""Coordinates in which float32 matrix products are accurate.

``|x|² - 2 x·c + |c|²`` cancels badly far from the origin, and overflows at large scales. So
products are taken of rows that are centred and scaled. Even then they only *bound* a distance;
whatever the bound cannot settle is summed directly, in float64.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import Rows, buffers, squared_norms, stack

_SAMPLE = 63
_FARTHEST = 1e15  # clipping here shortens distances, so bounds hold, and squares stay finite


class Points(NamedTuple):
    """Rows, ready to be compared with other rows in the same frame."""

    rows: Rows  #: as they were given
    placed: Rows  #: in the frame
    #: Squared lengths in the frame, less the worst rounding error of a product. So
    #: ``floors[i] + floors[j] - 2 placed[i]·placed[j]`` never exceeds the squared distance.
    floors: np.ndarray

    def at(self, where: Any) -> "Points":
        return Points(self.rows[where], self.placed[where], self.floors[where])

    def extended(self, more: "Points") -> "Points":
        rows, placed = stack([self.rows, more.rows]), stack([self.placed, more.placed])
        return Points(rows, placed, np.concatenate([self.floors, more.floors]))


@dataclass(frozen=True)
class Frame:
    """``(row - origin) * scale``, in float32. Sparse rows are only scaled, in float64."""

    origin: np.ndarray | None = None
    scale: float = 1.0

    @classmethod
    def of(cls, pool: Pool) -> "Frame":
        """Centre on medians of a few rows, which junk rows cannot move."""
        count = min(len(pool), _SAMPLE if pool.values_per_row <= 1024 else _SAMPLE // 4)
        sample = pool.take(np.arange(count) * len(pool) // count)
        if not isinstance(sample, np.ndarray):
            return cls(None, _scale_for(abs(sample).max(axis=1).toarray(), 1.0, np.float64))
        origin = np.sort(sample, axis=0)[count // 2]
        reach = np.abs(sample.astype(np.float64) - origin).max(axis=1)
        return cls(origin, _scale_for(reach, np.abs(origin).max(), origin.dtype))

    def place(self, rows: Rows, which: np.ndarray | None = None, dtype: Any = np.float32) -> Rows:
        """The coordinates of ``rows``, or of ``rows[which]``."""
        return self.measured(rows, which, dtype)[0]

    def measured(
        self, rows: Rows, which: np.ndarray | None = None, dtype: Any = np.float32
    ) -> tuple[Rows, np.ndarray]:
        """`place`, and the squared lengths of the result."""
        if self.origin is None:
            placed = (rows if which is None else rows[which]) * self.scale
            return placed, squared_norms(placed)
        which = np.arange(len(rows)) if which is None else which
        origin = self.origin.astype(np.result_type(rows, self.origin, dtype), copy=False)
        placed, lengths = np.empty((len(which), rows.shape[1]), dtype), np.empty(len(which), dtype)
        _place(buffers(rows), which, origin, origin.dtype.type(self.scale), placed, lengths)
        return placed, lengths

    def restore(self, placed: Rows) -> Rows:
        """The rows at some coordinates, in float64."""
        rows = placed.astype(float) / self.scale
        return rows if self.origin is None else rows + self.origin

    def points(self, rows: Rows, which: np.ndarray | None = None) -> Points:
        """With ``which``, all ``rows`` are kept, but only those are placed."""
        placed, lengths = self.measured(rows, which)
        # A sum of d products errs by at most d half-units in the last place.
        error = 1e-12 if self.origin is None else (placed.shape[1] + 8) * 2.0**-23
        return Points(rows, placed, lengths * (1 - error))


def _scale_for(reaches: np.ndarray, if_none: float, dtype: Any) -> float:
    """A power of two, which rounds nothing, that brings a typical reach near one."""
    reaches = np.sort(reaches[reaches > 0])
    typical = reaches[(len(reaches) - 1) // 2] if len(reaches) else if_none
    widest = min(np.finfo(dtype).maxexp - 2, 500)
    return 2.0 ** min(max(-math.frexp(typical)[1], -widest), widest)


@kernel
def _place(
    rows: np.ndarray,
    which: np.ndarray,
    origin: np.ndarray,
    scale: float,
    placed: np.ndarray,
    lengths: np.ndarray,
) -> None:
    farthest = np.float32(_FARTHEST)
    for i in range(len(which)):
        row, length = which[i], np.float32(0)
        for j in range(rows.shape[1]):
            value = (rows[row, j] - origin[j]) * scale
            value = farthest if value > farthest else value
            placed[i, j] = -farthest if value < -farthest else value
            length += placed[i, j] * placed[i, j]
        lengths[i] = length
