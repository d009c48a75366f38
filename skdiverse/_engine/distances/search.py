"""For each of some query rows, the nearest rows of a pool. Exact, in bounded memory."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import bdtrc

from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.distances.sketch import sharpened
from skdiverse._engine.draws import tie_keys
from skdiverse._engine.jit import inner, kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, buffers, like, products, squared_distance

_PILOT_STEP = 31
_RISK = 1e-3  # that a pilot's guess is too tight for some query, which costs another pass
_QUERIES = 1024  # per matrix product


def k_nearest(
    pool: Pool, queries: Rows, k: int, *, within: np.ndarray | None = None, salt: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Positions of the ``k`` rows nearest each query, nearest first, and squared distances.

    ``within`` limits each query's squared distance, inclusively. Places that stay empty hold
    position -1. Ties go to the earlier row, or to a random one if there is a ``salt``.
    """
    queries = like(queries, pool.empty)
    if within is not None:
        return _search(pool, queries, k, within, salt)
    no_limit = np.full(queries.shape[0], np.inf)
    if len(pool) < _PILOT_STEP * max(k, 128):
        return _search(pool, queries, k, no_limit, salt)
    # A pilot search of a few rows guesses the k-th distance, so that blocks settle few others.
    # The guess is too tight only if the pilot holds far more than its share of the neighbours.
    chances = bdtrc(np.arange(k), k - 1, 1 / _PILOT_STEP)
    depth = 1 + int(np.argmax(chances * len(no_limit) <= _RISK))
    guess = k_nearest(pool[::_PILOT_STEP], queries, depth)[1][:, -1]
    positions, squared = _search(pool, queries, k, guess, salt)
    if len(short := np.flatnonzero(positions[:, -1] < 0)):
        positions[short], squared[short] = _search(pool, queries[short], k, no_limit[short], salt)
    return positions, squared


def _search(
    pool: Pool, queries: Rows, k: int, within: np.ndarray, salt: int
) -> tuple[np.ndarray, np.ndarray]:
    frame = sharpened(Frame.of(pool), pool, queries, within)
    search = partial(_search_block, frame, frame.points(queries), k, within, salt)
    positions, squared = _empty_heaps(k, within)
    for found in pool.map(search, label="Searching"):
        _merge(*found, positions, squared, salt)
    if k > 1:
        _sort_heaps(positions, squared, salt)
    squared[positions < 0] = np.inf
    return positions, squared


def _empty_heaps(k: int, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query, a heap of the best rows so far with the worst of them on top."""
    return np.full((len(within), k), -1), np.repeat(within[:, None], k, axis=1).astype(float)


def _search_block(
    frame: Frame, queries: Points, k: int, within: np.ndarray, salt: int, block: Block
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    positions, squared = _empty_heaps(min(k, len(block)), within)
    parts = [(cut, queries.at(cut)) for cut in batches(len(within), _QUERIES)]
    for tile, rows in block.tiles():
        points, words = frame.points(rows), np.zeros(rows.shape[0] // 8 + 1, np.uint64)
        for cut, part in parts:
            _collect(
                products(part.placed, points.placed),
                part.floors,
                points.floors,
                frame.scale**2,
                buffers(part.rows),
                buffers(rows),
                block.start + tile.start,
                positions[cut],
                squared[cut],
                salt,
                words.view(np.uint8),
                words,
            )
    found = positions >= 0
    return found.sum(axis=1), positions[found], squared[found]


@kernel
def _collect(
    dots: np.ndarray,
    query_floors: np.ndarray,
    floors: np.ndarray,
    to_frame: float,
    queries: Any,
    rows: Any,
    first: int,
    positions: np.ndarray,
    squared: np.ndarray,
    salt: int,
    flags: np.ndarray,
    words: np.ndarray,
) -> None:
    # Contenders are rare: flag them in a loop that vectorises, then skip eight flags at a time,
    # since ``words`` shares their memory.
    for query in range(len(dots)):
        row_dots = dots[query]
        room = squared[query, 0] * to_frame - query_floors[query]
        wide_room = np.float32(room + 1e-6 * abs(room))  # rounded up, to lose no contender
        for j in range(len(floors)):
            flags[j] = floors[j] - (row_dots[j] + row_dots[j]) <= wide_room
        for word in range(len(words)):
            if not words[word]:
                continue
            for j in range(8 * word, 8 * word + 8):
                if flags[j] and floors[j] - (row_dots[j] + row_dots[j]) <= room:
                    distance = squared_distance(queries, query, rows, j)
                    if distance <= squared[query, 0]:
                        _offer(positions[query], squared[query], first + j, distance, salt)
                        room = squared[query, 0] * to_frame - query_floors[query]


@inner
def _is_worse(distance: float, row: int, other_distance: float, other: int, salt: int) -> bool:
    if distance != other_distance:
        return distance > other_distance
    if row < 0 or other < 0:
        return row < other
    return tie_keys(row, salt) > tie_keys(other, salt) if salt else row > other


@inner
def _offer(
    positions: np.ndarray, squared: np.ndarray, row: int, distance: float, salt: int
) -> None:
    """Put the row in place of the heap's worst, if it is better."""
    if _is_worse(distance, row, squared[0], positions[0], salt):
        return
    hole = 0
    while 2 * hole + 1 < len(positions):
        child = 2 * hole + 1
        if child + 1 < len(positions) and _is_worse(
            squared[child + 1], positions[child + 1], squared[child], positions[child], salt
        ):
            child += 1
        if not _is_worse(squared[child], positions[child], distance, row, salt):
            break
        positions[hole], squared[hole] = positions[child], squared[child]
        hole = child
    positions[hole], squared[hole] = row, distance


@kernel
def _merge(
    counts: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    positions: np.ndarray,
    squared: np.ndarray,
    salt: int,
) -> None:
    entry = 0
    for query in range(len(counts)):
        for _ in range(counts[query]):
            _offer(positions[query], squared[query], rows[entry], distances[entry], salt)
            entry += 1


@kernel
def _sort_heaps(positions: np.ndarray, squared: np.ndarray, salt: int) -> None:
    for query in range(len(positions)):
        rows, distances = positions[query], squared[query]
        for last in range(len(rows) - 1, 0, -1):
            worst = rows[0], distances[0]
            _offer(rows[:last], distances[:last], rows[last], distances[last], salt)
            rows[last], distances[last] = worst
