"""For each row of a pool, the nearest of some target rows. Exact, in bounded memory."""

from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.jit import inner, kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, buffers, like, products, squared_distance

#: Targets per matrix product. `lowest` keeps an index in as many low bits.
MAX_TARGETS = 1024
_TIE = 1 - 1e-10  # a distance must beat the best by this factor to be worth settling


class Targets:
    """Rows that the rows of ``pool`` are measured against. Block functions may carry it."""

    def __init__(self, rows: Rows, pool: Pool) -> None:
        self.frame = Frame.of(pool)
        points = self.frame.points(like(rows, pool.empty))
        self._parts = [(cut.start, points.at(cut)) for cut in batches(rows.shape[0], MAX_TARGETS)]

    def nearest(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The index of the nearest target to each of a few rows, and the squared distance."""
        points = self.frame.points(rows)
        which = np.arange(rows.shape[0])
        labels, squared = np.zeros(len(which), np.int32), np.full(len(which), np.inf)
        for first, targets in self._parts:
            tighten(self.frame, points, which, targets, first, squared, labels)
        return labels, squared

    def nearest_in(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """`nearest` for a whole block."""
        labels, squared = zip(*(self.nearest(rows) for _, rows in block.tiles()), strict=True)
        return np.concatenate(labels), np.concatenate(squared)


def nearest(pool: Pool, targets: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The index of the nearest target to each row of the pool, and the squared distance."""
    function = partial(Targets.nearest_in, Targets(targets, pool))
    labels, squared = zip(*pool.map(function, label="Measuring"), strict=True)
    return np.concatenate(labels), np.concatenate(squared)


def tighten(
    frame: Frame,
    points: Points,
    which: np.ndarray,
    targets: Points,
    first: int,
    squared: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Lower ``squared`` and set ``labels``, counting from ``first``, where a target is nearer.

    ``points.placed[i]`` stands for entry ``which[i]`` of ``points.rows`` and of both outputs.
    """
    _settle(
        products(points.placed, targets.placed),
        points.floors,
        targets.floors,
        frame.scale**2 * _TIE,
        buffers(points.rows),
        which,
        buffers(targets.rows),
        first,
        squared,
        labels,
    )


@inner
def lowest(dots: np.ndarray, own: float, others: np.ndarray) -> tuple[np.int32, np.float32]:
    """Where ``own + others - 2 dots`` is lowest, and its value there, both to four digits.

    Positive floats order as their bits do, and a minimum of integers vectorises.
    """
    best = np.int32(0x7FFFFFFF)
    for j in range(len(dots)):
        bits = np.float32(own + others[j] - (dots[j] + dots[j])).view(np.int32)
        best = min(best, np.int32((max(bits, np.int32(0)) & -MAX_TARGETS) | j))
    return best & (MAX_TARGETS - 1), np.int32(best & -MAX_TARGETS).view(np.float32)


@kernel
def _settle(
    dots: np.ndarray,
    floors: np.ndarray,
    target_floors: np.ndarray,
    to_frame: float,
    rows: Any,
    which: np.ndarray,
    targets: Any,
    first: int,
    squared: np.ndarray,
    labels: np.ndarray,
) -> None:
    for i in range(len(which)):
        row, own, row_dots = which[i], floors[i], dots[i]
        likeliest, bound = lowest(row_dots, own, target_floors)
        best = squared[row]
        if bound * (1 - 1e-7) > best * to_frame:
            continue
        distance = squared_distance(rows, row, targets, likeliest)
        if distance < best:
            best, labels[row] = distance, first + likeliest
        row_dots[likeliest] = -np.inf  # settled; most rows have no second contender
        if lowest(row_dots, own, target_floors)[1] * (1 - 1e-7) <= best * to_frame:
            for j in range(len(row_dots)):
                bound = own + target_floors[j] - (row_dots[j] + row_dots[j])
                if best > 0 and bound < best * to_frame:
                    distance = squared_distance(rows, row, targets, j)
                    if distance < best:
                        best, labels[row] = distance, first + j
        squared[row] = best
