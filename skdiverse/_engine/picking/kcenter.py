"""The exact farthest-first sequence, from a small part of the n x k distances.

Each row keeps an upper bound on its distance to the chosen rows, and the number of them that
it has met. A round brings up to date only the rows whose bounds are above a *floor*, and drops
each as soon as it falls through. The farthest survivors form a shortlist, in which plain
farthest-first is exact for as long as its best row beats every bound outside.

Any chosen row can push a row through the floor, so a row first tries those in its own region.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.clustering.centroids import Clustering
from skdiverse._engine.clustering.kmeans import rough_regions
from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.distances.nearest import nearest, tighten
from skdiverse._engine.draws import draw_seed, highest, sample_positions, tie_keys
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.pools.sources import sliced
from skdiverse._engine.progress import Advance
from skdiverse._engine.rows import (
    Rows,
    batches,
    buffers,
    squared_distance,
    squared_distance_floor,
    stack,
)

_CHUNK = 320  # chosen rows per matrix product, roughly
_TILE = 4096
_SMALL_JOB = 2**23  # multiplications, below which the whole pool is the shortlist
_REGIONS = 64
_REACH = 3  # regions in which a chosen row is tried
_WORTH_REGIONS = 400  # chosen rows by the end


class _Bounds(NamedTuple):
    """What is known of each row."""

    squared: np.ndarray  #: at least its squared distance to the chosen rows
    met: np.ndarray  #: ``squared`` is exact for this many of the first chosen rows
    region: np.ndarray
    tried: np.ndarray  #: how many of its region's chosen rows it has tried


@dataclass(frozen=True)
class _Chosen:
    """The chosen rows, laid out for the rows that must meet them."""

    frame: Frame
    regions: Clustering | None
    points: Points
    ends: tuple[int, ...]  #: of the chunks that are met in one product
    nearby: np.ndarray  #: whether each chosen row is tried in each region

    @classmethod
    def none(cls, pool: Pool, regions: Clustering | None) -> "_Chosen":
        frame = Frame.of(pool)
        return cls(frame, regions, frame.points(pool.empty), (0,), np.zeros((0, _REGIONS), bool))

    def extended(self, rows: Rows) -> "_Chosen":
        """Chunks end where rounds do, so that few rows meet a chosen row twice."""
        ends, total = self.ends, self.ends[-1] + rows.shape[0]
        if len(ends) > 1 and total - ends[-2] <= 1.5 * _CHUNK:
            ends = ends[:-1]
        ends += tuple(ends[-1] + cut.stop for cut in batches(total - ends[-1], 2 * _CHUNK))
        nearby = np.zeros((rows.shape[0], _REGIONS), bool)
        if self.regions is not None:
            np.put_along_axis(nearby, self.regions.ranked(rows)[:, :_REACH], True, axis=1)
        points = self.points.extended(self.frame.points(rows))
        return replace(self, points=points, ends=ends, nearby=np.vstack([self.nearby, nearby]))


def farthest_first(
    pool: Pool,
    start: Rows,
    eligible: np.ndarray,
    count: int,
    min_distance: float,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[np.ndarray, np.ndarray]:
    """Pick up to ``count`` rows, stopping short of any nearer than ``min_distance``.

    ``start`` holds at least one chosen row. Returns the picks, and the distance of each from
    all that were chosen before it.
    """
    salt, least = draw_seed(rng), np.nextafter(min_distance**2, -1)  # picks must be farther
    if start.shape[0] == 1 and len(pool) * (pool.values_per_row + 32) * (count + 8) <= _SMALL_JOB:
        positions = np.flatnonzero(eligible)
        positions = positions[np.argsort(tie_keys(positions, salt))]
        rows, unknown = stack([start, pool.take(positions)]), np.full(len(positions) + 1, np.inf)
        order, distances = _shortlist_picks(rows, unknown, least, count + 1)
        advance(len(order) - 1)
        return positions[order[1:] - 1], np.sqrt(distances[1:])
    picks, squared = [np.empty(0, np.intp)], [np.empty(0)]
    # A longer shortlist saves passes over the pool, and narrow rows make it cheap.
    narrowness = np.clip(32 / pool.values_per_row, 1, 8)
    longest = int(narrowness * np.clip(3 * len(pool) ** 0.5, 512, 8192))
    is_long = count + start.shape[0] >= _WORTH_REGIONS and len(pool) > 8 * longest
    is_dense = isinstance(start, np.ndarray)  # single sparse distances cost more than they save
    regions = rough_regions(pool, _REGIONS, rng) if is_long and is_dense else None
    chosen, states = _Chosen.none(pool, regions).extended(start), pool.split(eligible)
    floor, gap, n_above = least, 0.02, 0
    while count:
        size = min(longest, int(narrowness**2 * 16 * count) + 512)
        if (n_above < size // 4 or gap > 0.1) and len(pool) > 4 * size:  # a wild guess so far
            floor = max(floor, _sampled_floor(pool, chosen.points.rows, eligible, size, rng))
        refresh = partial(_refresh, chosen, floor, size, salt)
        counts, *found = zip(*pool.sweep(refresh, states), strict=True)
        positions, bounds = (np.concatenate(parts) for parts in found)
        n_above, top = sum(counts), highest(bounds, positions, size, salt)
        # Rows that did not fit may tie with the last that did, and ties may go either way.
        level = np.nextafter(bounds[top[-1]], -1) if n_above > size else floor
        # Steer the next floor so that about one shortlist of rows survives.
        if n_above > 2 * size and level > 0:
            gap = 1 - level / bounds[top[size // 4]]
        else:
            gap *= min((size / (n_above + 1)) ** 0.5, 3)
        gap = min(max(gap, 1e-4), 2)
        if len(top):
            top = top[np.argsort(tie_keys(positions[top], salt))]
            rows = pool.take(positions[top])
            order, distances = _shortlist_picks(rows, bounds[top], level, count)
            picks.append(positions[top[order]])
            squared.append(distances)
            chosen = chosen.extended(rows[order])
            count -= len(order)
            advance(len(order))
        if floor <= least and n_above <= size:
            break
        floor = max(level * (1 - gap) if level > 0 else least, least)
    return np.concatenate(picks), np.sqrt(np.concatenate(squared))


def _sampled_floor(
    pool: Pool, chosen: Rows, eligible: np.ndarray, size: int, rng: np.random.Generator
) -> float:
    """A squared distance that few rows exceed, judged from a sample."""
    sample = sample_positions(len(pool), max(len(pool) // size, 128), rng)
    sample = sample[eligible[sample]]
    if not len(sample):
        return -1.0
    squared = np.quantile(nearest(pool[sample], chosen)[1], 1 - size / len(pool))
    return float(np.nextafter(squared * (1 - 1e-9), -1))


def _refresh(
    chosen: _Chosen, floor: float, size: int, salt: int, block: Block, state: Any
) -> tuple[_Bounds, tuple[int, np.ndarray, np.ndarray]]:
    """Count the block's rows that are truly above the floor, and list the farthest."""
    if not isinstance(state, _Bounds):  # the first round is given the eligible rows
        zeros = np.zeros(len(block), np.int32)
        region = chosen.regions.labels_in(block) if chosen.regions else zeros
        state = _Bounds(np.where(state[0], np.inf, -np.inf), zeros, region, zeros)
    above = np.flatnonzero(state.squared > floor)
    stale = above[state.met[above] < chosen.ends[-1]]
    if len(stale):
        state = _Bounds(state.squared.copy(), state.met.copy(), state.region, state.tried.copy())
    regions, neighbours = np.divmod(np.flatnonzero(chosen.nearby.T), len(chosen.nearby))
    starts = np.searchsorted(regions, np.arange(_REGIONS + 1))
    targets = buffers(chosen.points.rows)
    for tile in block.batches(len(stale), max(_TILE, block.cached_rows // 4)):
        rows, some = (
            block.take(sliced(stale[tile])),
            _Bounds(*(known[stale[tile]] for known in state)),
        )
        if len(neighbours):
            by_region = np.argsort(some.region.astype(np.uint8), kind="stable")  # for the cache
            _try_nearby(buffers(rows), by_region, *some, targets, neighbours, starts, floor)
        _meet(chosen, floor, rows, some.squared, some.met)
        state.squared[stale[tile]], state.met[stale[tile]] = some.squared, some.met
        state.tried[stale[tile]] = some.tried
    above = above[state.squared[above] > floor]
    top = above[highest(state.squared[above], block.start + above, size, salt)]
    return state, (len(above), block.start + top, state.squared[top])


@kernel
def _try_nearby(
    rows: Any,
    order: np.ndarray,
    squared: np.ndarray,
    met: np.ndarray,
    region: np.ndarray,
    tried: np.ndarray,
    targets: Any,
    neighbours: np.ndarray,
    starts: np.ndarray,
    floor: float,
) -> None:
    """Let each row try its region's chosen rows, until it falls through the floor."""
    for row in order:
        for target in neighbours[starts[region[row]] + tried[row] : starts[region[row] + 1]]:
            tried[row] += 1
            if target < met[row]:
                continue
            if squared_distance_floor(rows, row, targets, target) < squared[row]:
                distance = squared_distance(rows, row, targets, target)
                squared[row] = distance if distance < squared[row] else squared[row]
                if squared[row] <= floor:
                    break


def _meet(chosen: _Chosen, floor: float, rows: Rows, squared: np.ndarray, met: np.ndarray) -> None:
    """Let each row meet all chosen rows that are new to it, until it falls through the floor."""
    frame, labels = chosen.frame, np.empty(len(squared), np.int32)
    alive = np.flatnonzero(squared > floor)
    while len(alive):
        start = met[alive].min()
        stop = chosen.ends[np.searchsorted(chosen.ends, start, "right")]
        active, targets = alive[met[alive] < stop], chosen.points.at(slice(start, stop))
        for cut in batches(len(active), max(2**17 // max(stop - start, rows.shape[1]), 512)):
            tighten(
                frame, frame.points(rows, active[cut]), active[cut], targets, 0, squared, labels
            )
        met[active] = stop
        alive = alive[(squared[alive] > floor) & (met[alive] < chosen.ends[-1])]


def _shortlist_picks(
    rows: Rows, squared: np.ndarray, level: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Plain farthest-first among the rows that stay above ``level``, with squared distances."""
    order, alive = np.empty(min(count, len(squared)), np.intp), np.arange(len(squared))
    order = order[: _traverse(buffers(rows), squared, level, squared.argmax(), alive, order)]
    return order, squared[order]


@kernel
def _traverse(
    rows: Any, squared: np.ndarray, level: float, best: int, alive: np.ndarray, order: np.ndarray
) -> int:
    n_alive, n_picks = len(alive), 0
    while n_alive and n_picks < len(order):
        order[n_picks] = pick = best
        n_picks, kept = n_picks + 1, 0
        for i in range(n_alive):
            row = alive[i]
            if row == pick:
                continue
            if squared_distance_floor(rows, row, rows, pick) < squared[row]:
                distance = squared_distance(rows, row, rows, pick)
                squared[row] = distance if distance < squared[row] else squared[row]
            if squared[row] > level:
                if not kept or squared[row] > squared[best]:
                    best = row
                alive[kept] = row
                kept += 1
        n_alive = kept
    return n_picks
