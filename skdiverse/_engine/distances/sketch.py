"""Distance bounds from a few columns, for searches that rule out almost every pair.

Split each row into a head, along the queries' main axes, and a tail. Then
``x·q <= head(x)·head(q) + |tail(x)| |tail(q)|``, which is a product of short rows.
"""

from dataclasses import dataclass, field

import numpy as np

from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import Rows, squared_norms

_WORTH_TRYING = 5e9  # multiplications in the plain search
_DIRECT_COST = 40  # of a distance summed directly, against one from a matrix product


@dataclass(frozen=True)
class Sketch(Frame):
    """A frame whose points keep only the head, and the length of the tail."""

    axes: np.ndarray = field(kw_only=True)  #: orthonormal columns, then one of zeros

    def points(self, rows: Rows, which: np.ndarray | None = None) -> Points:
        placed, lengths = self.measured(rows, which)
        short = placed @ self.axes
        error = (placed.shape[1] + 8) * 2.0**-21
        short[:, -1] = np.sqrt(np.maximum(lengths * (1 + error) - squared_norms(short), 0))
        return Points(rows, short, lengths * (1 - error))


def sharpened(frame: Frame, pool: Pool, queries: Rows, within: np.ndarray) -> Frame:
    """The sketch that a trial on a few rows shows to be fastest, or else ``frame`` itself."""
    n_queries, width = queries.shape
    if (
        frame.origin is None
        or min(n_queries, 2 * width) < 256
        or len(pool) * n_queries * width < _WORTH_TRYING
    ):
        return frame
    some = slice(None, None, -(-n_queries // 1024))
    queries, limits = queries[some], within[some] * frame.scale**2
    rows = pool[:: -(-len(pool) // 256)].take(np.arange(min(len(pool) // 2, 128)))
    widest = min(width // 3, len(queries) // 2) // 16 * 16
    placed = frame.place(queries)
    placed /= max(np.abs(placed).max(), 1)
    # One power iteration is enough: any orthonormal axes give true bounds.
    axes = np.linalg.qr((placed.T @ (placed @ placed[:widest].T)).astype(float))[0]
    best, least = frame, 0.8 * width
    for head in range(16, widest + 1, 16):
        leading = np.pad(axes[:, : head - 1], ((0, 0), (0, 1))).astype(np.float32)
        sketch = Sketch(frame.origin, frame.scale, axes=leading)
        cost = head * (1 + width / n_queries)
        if cost >= least:
            break
        points, targets = sketch.points(rows), sketch.points(queries)
        bounds = points.floors[:, None] + targets.floors - 2 * points.placed @ targets.placed.T
        cost += _DIRECT_COST * width * np.mean(bounds <= limits)
        if cost < least:
            best, least = sketch, cost
    return best
