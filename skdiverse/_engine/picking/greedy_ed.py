"""Greedy effective dimensionality, in rounds.

A round scores many rows by matrix products, and is then greedy inside a shortlist of the best,
whose scores follow each pick in O(d) a row. See `scatter` for the formulas.
"""

from typing import Any

import numpy as np

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.draws import sample_positions
from skdiverse._engine.jit import kernel
from skdiverse._engine.picking.candidates import ClusterCandidates
from skdiverse._engine.picking.scatter import Addition, Scatter, eds_with
from skdiverse._engine.picking.shortlist import Scored, Shortlister
from skdiverse._engine.picking.spacing import kept_apart
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.progress import Advance
from skdiverse._engine.rows import Rows, buffers, squared_distance, stack, two_dots

_SHORTLIST = 2048
_GROWTH = 0.25  # of the set, in one round
_ROWS_PER_PICK = 250, 10_000  # scored: more in a larger pool, up to the published number
_LEAST = 8192  # rows scored in a round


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
        if self.min_distance:
            rows, order = buffers(self.pool.take(positions)), np.arange(len(positions))
            positions = positions[kept_apart(rows, order, len(order), self.min_distance**2)]
        self.add(positions)
        return list(positions)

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

    def grow(self, count: int, rng: np.random.Generator, advance: Advance) -> list[int]:
        """Pick up to ``count`` rows, in rounds that lengthen as the set changes more slowly."""
        is_large = self.free.sum() > _SHORTLIST
        shortlister = Shortlister(self.pool, self.frame, _SHORTLIST, is_large and count > 0, rng)
        picks: list[int] = []
        recalled = np.empty(0, np.intp)
        while len(picks) < count and self.free.any():
            candidates, n_picks = np.flatnonzero(self.free), count
            if len(candidates) > shortlister.size:
                n_picks = int(np.clip(_GROWTH * self.size, 8, shortlister.size // 8))
                per_pick = np.clip(len(candidates) // 2500, *_ROWS_PER_PICK)
                sample = sample_positions(len(candidates), max(n_picks * per_pick, _LEAST), rng)
                # The last shortlist competes again, beside the fresh rows.
                candidates = np.sort(np.r_[candidates[sample], recalled[self.free[recalled]]])
                candidates = candidates[np.diff(candidates, prepend=-1) > 0]
            shortlist = shortlister(candidates, self.scatter)
            picks += self._pick_from(shortlist, min(n_picks, count - len(picks)), advance)
            recalled = shortlist.positions
        return picks

    def grow_from(
        self, clusters: ClusterCandidates, count: int, rng: np.random.Generator, advance: Advance
    ) -> list[int]:
        """Pick up to ``count`` rows as published: each is the best of a fresh draw."""
        shortlister = Shortlister(self.pool, self.frame, 16, False, rng)
        picks: list[int] = []
        while len(picks) < count and self.free.any():
            picks += self._pick_from(
                shortlister(clusters.draw(self.free), self.scatter), 1, advance
            )
        return picks

    def _pick_from(self, shortlist: Scored, count: int, advance: Advance) -> list[int]:
        positions, lengths, spreads = shortlist.positions, shortlist.lengths, shortlist.spreads
        rows = self.pool.take(positions)
        placed = self.frame.place(rows)
        is_open = np.ones(len(positions), bool)
        if self.min_distance:
            self._chosen = [stack(self._chosen)]
            is_open = nearest(as_pool(rows), self._chosen[0])[1] >= self.min_distance**2
        picks: list[int] = []
        while len(picks) < count and is_open.any():
            eds = eds_with(lengths, spreads, self.scatter.totals)
            best = int(np.where(is_open, eds, -1).argmax())
            picks.append(positions[best])
            is_open[best] = False
            delta, image, mean, n_rows = self._add(rows[best : best + 1])
            unit = self.scatter.trace or 1.0  # third powers could overflow float32
            vectors = delta.astype(placed.dtype), (image / unit).astype(placed.dtype), unit
            scalars = mean @ delta, mean @ image, delta @ delta, delta @ image
            _follow(buffers(placed), *vectors, *scalars, n_rows, lengths, spreads)
            if self.min_distance:
                _close_near(buffers(rows), best, self.min_distance**2, is_open)
            advance(1)
        self.free[positions[~is_open]] = False
        if len(picks) < count:  # too many of the best rows were too near a chosen one
            self.clear()
        return picks


@kernel
def _follow(
    placed: Any,
    delta: np.ndarray,
    image: np.ndarray,
    unit: float,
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
        z_delta, z_image = along - mean_delta, across * unit - mean_image
        lengths[i] += step * (step * length - 2 * z_delta)
        spreads[i] += step * (step * spread - 2 * z_image + n_rows * (z_delta - step * length) ** 2)


@kernel
def _close_near(rows: Any, pick: int, least: float, is_open: np.ndarray) -> None:
    for i in range(len(is_open)):
        is_open[i] = is_open[i] and squared_distance(rows, i, rows, pick) >= least
