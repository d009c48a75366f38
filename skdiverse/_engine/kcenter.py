"""The exact farthest-first sequence, from a small part of the n x k distances.

Each row keeps an upper bound on its distance to the chosen rows, and the number of them that
it has met. A round brings up to date only the rows whose bounds are above a *floor*, and drops
each as soon as it falls through. The farthest survivors form a shortlist, in which plain
farthest-first is exact for as long as its best row beats every bound outside.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.draws import draw_seed, highest, sample_positions, tie_keys
from skdiverse._engine.frame import Frame, Points
from skdiverse._engine.jit import kernel
from skdiverse._engine.nearest import nearest, tighten
from skdiverse._engine.pool import Block, Pool
from skdiverse._engine.progress import Advance
from skdiverse._engine.rows import Rows, batches, buffers, squared_distance, stack

_CHUNK = 128  # chosen rows per matrix product, roughly
_TILE = 4096


class _Chunk(NamedTuple):
    """The chosen rows numbered ``start`` to ``stop``."""

    start: int
    stop: int
    points: Points


def farthest_first(
    pool: Pool,
    chosen: Rows,
    eligible: np.ndarray,
    count: int,
    min_distance: float,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[np.ndarray, np.ndarray]:
    """Pick up to ``count`` rows, stopping short of any nearer than ``min_distance``.

    ``chosen`` holds at least one row. Returns the picks, and the distance of each from all that
    were chosen before it.
    """
    if not count:
        return np.empty(0, np.intp), np.empty(0)
    frame, salt = Frame.of(pool), draw_seed(rng)
    chunks = _extended([], frame, chosen)
    states = pool.split(eligible)
    picks, squared = [np.empty(0, np.intp)], [np.empty(0)]
    least = np.nextafter(min_distance**2, -1)  # picks must be farther than this
    longest = int(np.clip(3 * len(pool) ** 0.5, 512, 8192))
    floor, gap = _first_floor(pool, chosen, eligible, longest, rng), 0.02
    while count:
        floor = max(floor, least)
        size = min(longest, 64 + 16 * count)
        refresh = partial(_refresh, frame, chunks, floor, size, salt)
        counts, *found = zip(*pool.sweep(refresh, states), strict=True)
        positions, bounds = (np.concatenate(parts) for parts in found)
        top = highest(bounds, positions, size, salt)
        # Rows that did not fit may tie with the last that did, and ties may go either way.
        level = np.nextafter(bounds[top[-1]], -1) if sum(counts) > size else floor
        if len(top):
            top = top[np.argsort(tie_keys(positions[top], salt))]
            rows = pool.take(positions[top])
            order, distances = _shortlist_picks(buffers(rows), bounds[top], level, count)
            picks.append(positions[top[order]])
            squared.append(distances)
            chunks = _extended(chunks, frame, rows[order])
            count -= len(order)
            advance(len(order))
        if level <= least and sum(counts) <= size:
            break
        # Steer the next floor so that about one shortlist of rows survives.
        gap *= np.clip((size / (sum(counts) + 1)) ** 0.5, 0.5, 3)
        gap = float(np.clip(gap, 1e-4, 2))
        floor = level * (1 - gap)
    return np.concatenate(picks), np.sqrt(np.concatenate(squared))


def _first_floor(
    pool: Pool, chosen: Rows, eligible: np.ndarray, size: int, rng: np.random.Generator
) -> float:
    """A squared distance that few rows exceed, judged from a sample."""
    sample = sample_positions(len(pool), 256, rng)
    sample = sample[eligible[sample]]
    if len(pool) <= size or not len(sample):
        return -1.0
    return float(np.quantile(nearest(pool[sample], chosen)[1], 1 - size / len(pool)))


def _extended(chunks: list[_Chunk], frame: Frame, rows: Rows) -> list[_Chunk]:
    """Add chosen rows. Chunks end where rounds do, so that few rows meet a chunk twice."""
    start = chunks[-1].stop if chunks else 0
    if chunks and start - chunks[-1].start + rows.shape[0] <= 1.5 * _CHUNK:
        *chunks, last = chunks
        start, rows = last.start, stack([last.points.rows, rows])
    return chunks + [
        _Chunk(start + cut.start, start + cut.stop, frame.points(rows[cut]))
        for cut in batches(rows.shape[0], 2 * _CHUNK)
    ]


def _refresh(
    frame: Frame, chunks: list[_Chunk], floor: float, size: int, salt: int, block: Block, state: Any
) -> tuple[Any, tuple[int, np.ndarray, np.ndarray]]:
    """Count the block's rows that are truly above the floor, and list the farthest."""
    if len(state) == 1:  # the first round, which is given only the eligible rows
        bounds, met = np.where(state[0], np.inf, -np.inf), np.zeros(len(block), np.int32)
    else:
        bounds, met = state[0].copy(), state[1].copy()
    stale = np.flatnonzero((bounds > floor) & (met < chunks[-1].stop))
    stale = stale[np.argsort(met[stale], kind="stable")]
    for tile in block.batches(len(stale), _TILE):
        some = np.sort(stale[tile])
        bounds[some], met[some] = _meet(
            frame, chunks, floor, block.take(some), bounds[some], met[some]
        )
    above = np.flatnonzero(bounds > floor)
    top = above[highest(bounds[above], block.start + above, size, salt)]
    return (bounds, met), (len(above), block.start + top, bounds[top])


def _meet(
    frame: Frame,
    chunks: list[_Chunk],
    floor: float,
    rows: Rows,
    bounds: np.ndarray,
    met: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Let each row meet the chosen rows that are new to it, until it falls through the floor."""
    labels = np.empty(len(bounds), np.int32)
    behind = 0
    for chunk in chunks:
        if chunk.stop <= behind:
            continue
        alive = np.flatnonzero(bounds > floor)
        if not len(alive):
            break
        behind = met[alive].min()
        active = alive[met[alive] < chunk.stop]
        targets = chunk.points
        if chunk.start < behind < chunk.stop:
            targets = targets.at(slice(behind - chunk.start, None))
        for cut in batches(len(active), 512):
            placed = frame.place(rows, active[cut])
            points = Points(rows, placed, frame.floors(placed))
            tighten(frame, points, active[cut], targets, 0, bounds, labels)
        met[active] = chunk.stop
    return bounds, met


@kernel
def _shortlist_picks(
    rows: Any, squared: np.ndarray, level: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Plain farthest-first among the rows that stay above ``level``."""
    n_alive = len(squared)
    alive, order, distances = (
        np.empty(n_alive, np.intp),
        np.empty(n_alive, np.intp),
        np.empty(n_alive),
    )
    best = 0
    for row in range(n_alive):
        alive[row] = row
        if squared[row] > squared[best]:
            best = row
    n_picks = 0
    while n_alive and n_picks < count:
        pick = best
        order[n_picks], distances[n_picks] = pick, squared[pick]
        n_picks += 1
        kept = 0
        for row in alive[:n_alive]:
            squared[row] = min(squared[row], squared_distance(rows, row, rows, pick))
            if squared[row] > level and row != pick:
                if not kept or squared[row] > squared[best]:
                    best = row
                alive[kept] = row
                kept += 1
        n_alive = kept
    return order[:n_picks], distances[:n_picks]
