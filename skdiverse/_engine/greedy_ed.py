"""Greedy effective dimensionality, in rounds.

A round scores many rows by matrix products, and is then greedy inside a shortlist of the best,
whose scores follow each pick in O(d) a row. See `scatter` for the formulas.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.draws import draw_seed, highest, tie_keys
from skdiverse._engine.frame import Frame
from skdiverse._engine.jit import kernel
from skdiverse._engine.nearest import nearest
from skdiverse._engine.pool import Block, Pool, as_pool
from skdiverse._engine.progress import Advance
from skdiverse._engine.rows import Rows, buffers, squared_distance, stack, two_dots
from skdiverse._engine.scatter import Addition, Measure, Scatter

#: ``(free mask, rows chosen so far)`` to the positions to score, and the picks to make from them.
Rounds = Callable[[np.ndarray, int], tuple[np.ndarray, int]]

_SHORTLIST = 2048
_SHORTLIST_VALUES = 2**24
_GROWTH = 0.25
_PER_PICK = 300
_LEAST = 8192


def growing_rounds(
    rng: np.random.Generator, free: np.ndarray, n_chosen: int
) -> tuple[np.ndarray, int]:
    """`Rounds` that grow with the set, which changes ever more slowly. Each scores fresh rows."""
    positions = np.flatnonzero(free)
    if len(positions) <= _SHORTLIST:
        return positions, len(positions)
    n_picks = int(np.clip(_GROWTH * n_chosen, 8, _SHORTLIST // 8))
    budget = max(n_picks * np.clip(len(positions) // 1000, _PER_PICK, 10_000), _LEAST)
    if budget < len(positions):
        positions = positions[np.sort(rng.choice(len(positions), budget, False, shuffle=False))]
    return positions, n_picks


class GreedyED:
    """A set of rows that grows, and its effective dimensionality after each addition."""

    def __init__(self, pool: Pool, chosen: Rows, eligible: np.ndarray, min_distance: float) -> None:
        self.pool, self.frame, self.min_distance = pool, Frame.of(pool), min_distance
        self.scatter = Scatter.of(self.frame.place(chosen, dtype=np.float64))
        self.path: list[float] = []
        self.free = eligible.copy()  #: may still hold rows that are too near a chosen one
        self._chosen, self._n_cleared = [chosen], 0

    @property
    def size(self) -> int:
        return self.scatter.n_rows

    def add(self, positions: np.ndarray) -> None:
        """Add rows, whatever their effect."""
        rows = self.pool.take(positions)
        for i in range(len(positions)):
            self._add(rows[i : i + 1])
        self.free[positions] = False

    def add_spaced(self, positions: np.ndarray) -> list[int]:
        """Add free rows in order, but for any that is too near an earlier one of them."""
        is_open = np.ones(len(positions), bool)
        if self.min_distance:
            rows = buffers(self.pool.take(positions))
            for i in range(len(positions)):
                if is_open[i]:
                    _close_near(rows, i, self.min_distance**2, is_open)
                    is_open[i] = True
        self.add(positions[is_open])
        return list(positions[is_open])

    def _add(self, row: Rows) -> Addition:
        addition = self.scatter.add(self.frame.place(row, dtype=np.float64))
        self.path.append(self.scatter.ed)
        if self.min_distance:
            self._chosen.append(row.copy())
        return addition

    def clear(self) -> np.ndarray:
        """Bring `free` up to date with ``min_distance``, in one pass, and return it."""
        if self.min_distance and self.free.any():
            chosen = stack(self._chosen)
            self._chosen, new = [chosen], chosen[self._n_cleared :]
            self._n_cleared = chosen.shape[0]
            if new.shape[0]:
                self.free[self.free] = nearest(self.pool[self.free], new)[1] >= self.min_distance**2
        return self.free

    def grow(
        self, count: int, rounds: Rounds, rng: np.random.Generator, advance: Advance, recall: bool
    ) -> list[int]:
        """Pick up to ``count`` rows. With ``recall``, a shortlist competes in the next round too."""
        picks: list[int] = []
        salt, shortlist = draw_seed(rng), np.empty(0, np.intp)
        while len(picks) < count and self.free.any():
            candidates, n_picks = rounds(self.free, self.size)
            if recall:
                candidates = np.sort(np.concatenate([candidates, shortlist[self.free[shortlist]]]))
                candidates = candidates[np.diff(candidates, prepend=-1) > 0]
            n_picks = min(n_picks, count - len(picks))
            shortlist, lengths, spreads = self._shortlist(
                candidates, _SHORTLIST if recall else 16, salt
            )
            found = self._pick_from(shortlist, lengths, spreads, n_picks, advance)
            picks += found
            if len(found) < n_picks:  # too many of the best rows were too near a chosen one
                self.clear()
        return picks

    def _shortlist(self, candidates: np.ndarray, size: int, salt: int) -> tuple[np.ndarray, ...]:
        """The best candidates, in random order, with ``|δ|²`` and ``δᵀSδ`` for each."""
        size = min(size, max(_SHORTLIST_VALUES // self.pool.values_per_row, 64))
        score = partial(
            _score_block, self.frame, self.scatter.measure(), self._totals(), size, salt
        )
        found = zip(*self.pool[candidates].map(score, candidates), strict=True)
        positions, eds, lengths, spreads = (np.concatenate(parts) for parts in found)
        top = highest(eds, positions, size, salt)
        top = top[np.argsort(tie_keys(positions[top], salt))]
        return positions[top], lengths[top], spreads[top]

    def _totals(self) -> tuple[float, float, float]:
        scatter = self.scatter
        return (
            float(scatter.trace),
            float(scatter.squared_sum),
            scatter.n_rows / (scatter.n_rows + 1),
        )

    def _pick_from(
        self,
        positions: np.ndarray,
        lengths: np.ndarray,
        spreads: np.ndarray,
        count: int,
        advance: Advance,
    ) -> list[int]:
        rows = self.pool.take(positions)
        placed = self.frame.place(rows)
        is_open = np.ones(len(positions), bool)
        if self.min_distance:
            self._chosen = [stack(self._chosen)]
            is_open = nearest(as_pool(rows), self._chosen[0])[1] >= self.min_distance**2
        picks: list[int] = []
        while len(picks) < count and is_open.any():
            best = int(np.where(is_open, _eds(lengths, spreads, *self._totals()), -1).argmax())
            picks.append(positions[best])
            is_open[best] = False
            delta, image, mean, n_rows = self._add(rows[best : best + 1])
            vectors = delta.astype(placed.dtype), image.astype(placed.dtype)
            scalars = mean @ delta, mean @ image, delta @ delta, delta @ image
            _follow(buffers(placed), *vectors, *scalars, n_rows, lengths, spreads)
            if self.min_distance:
                _close_near(buffers(rows), best, self.min_distance**2, is_open)
            advance(1)
        self.free[positions[~is_open]] = False
        return picks


def _score_block(
    frame: Frame,
    measure: Measure,
    totals: tuple[float, float, float],
    size: int,
    salt: int,
    block: Block,
    positions: np.ndarray,
) -> tuple[np.ndarray, ...]:
    lengths, spreads = np.empty((2, len(block)))
    for tile, rows in block.tiles(512):
        lengths[tile], spreads[tile] = measure(frame.place(rows))
    eds = _eds(lengths, spreads, *totals)
    top = highest(eds, positions, size, salt)
    return positions[top], eds[top], lengths[top], spreads[top]


@kernel
def _eds(
    lengths: np.ndarray, spreads: np.ndarray, trace: float, squared_sum: float, weight: float
) -> np.ndarray:
    """The ED of the set with each candidate added."""
    eds = np.empty(len(lengths))
    for i in range(len(lengths)):
        gain = weight * lengths[i]
        ed = (trace + gain) ** 2 / (squared_sum + 2 * weight * spreads[i] + gain**2)
        eds[i] = ed if ed > 0 else 0.0  # also where there is no variance yet
    return eds


@kernel
def _follow(
    placed: Any,
    delta: np.ndarray,
    image: np.ndarray,
    mean_delta: float,
    mean_image: float,
    length: float,
    spread: float,
    n_rows: int,
    lengths: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """Update each candidate's ``|δ|²`` and ``δᵀSδ`` after a pick with offset ``delta``.

    The mean moves by ``step * delta``, so a candidate's own offset z becomes ``z - step * delta``.
    """
    step = 1 / (n_rows + 1)
    for i in range(len(lengths)):
        along, across = two_dots(placed, i, delta, image)
        z_delta, z_image = along - mean_delta, across - mean_image
        lengths[i] += step * (step * length - 2 * z_delta)
        spreads[i] += step * (step * spread - 2 * z_image + n_rows * (z_delta - step * length) ** 2)


@kernel
def _close_near(rows: Any, pick: int, least: float, is_open: np.ndarray) -> None:
    for i in range(len(is_open)):
        is_open[i] = is_open[i] and squared_distance(rows, i, rows, pick) >= least
