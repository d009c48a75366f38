"""Rows that lie within a small distance of one another. Exact, without comparing all pairs.

A row's *shadow* is its projection on a few main axes. Shadows are never farther apart than their
rows, so a k-d tree of them rules out nearly every pair, and matrix products settle the rest.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from skdiverse._engine.distances.frame import Frame, Points
from skdiverse._engine.distances.nearest import MAX_TARGETS, lowest
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.distances.sketch import sharpened
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.identity import fingerprints, kinds
from skdiverse._engine.pools.pool import Block, Pool, view_of
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import (
    Rows,
    batches,
    buffers,
    like,
    products,
    squared_distance,
    squared_norms,
)
from skdiverse._engine.threads import parallel_map

_AXES = 12
_BATCH = MAX_TARGETS
_PROBES = 16


class _Shadows(NamedTuple):
    points: np.ndarray
    reaches: np.ndarray  #: the shadow of any duplicate lies this near, allowing for rounding

    def at(self, where: Any) -> "_Shadows":
        return _Shadows(self.points[where], self.reaches[where])


@dataclass(frozen=True)
class _Light:
    frame: Frame
    axes: np.ndarray
    threshold: float

    @classmethod
    def on(cls, pool: Pool, threshold: float) -> "_Light":
        frame = Frame.of(pool)
        sample = frame.place(pool.take(np.arange(0, len(pool), -(-len(pool) // 512))))
        axes = np.random.default_rng(0).normal(size=(pool.shape[1], min(_AXES, pool.shape[1])))
        for _ in range(3):  # power iterations; any orthonormal axes give the same answer
            axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
        return cls(frame, axes.astype(sample.dtype), threshold)

    def shadows(self, pool: Pool) -> _Shadows:
        parts = zip(*pool.map(partial(_Light._cast, self), label="Projecting"), strict=True)
        return _Shadows(*map(np.concatenate, parts))

    def _cast(self, block: Block) -> _Shadows:
        points = np.empty((len(block), self.axes.shape[1]), self.axes.dtype)
        lengths = np.empty(len(block))
        for tile, rows in block.tiles():
            placed = self.frame.place(rows)
            points[tile], lengths[tile] = placed @ self.axes, np.sqrt(squared_norms(placed))
        error, reach = (len(self.axes) + 8) * 2.0**-21, self.threshold * self.frame.scale
        return _Shadows(points, reach + error * (lengths + reach) + 1e-30)


def _tree(shadows: _Shadows) -> KDTree:
    return KDTree(shadows.points, leafsize=32, balanced_tree=False, compact_nodes=False)


def _suspects(tree: KDTree, shadows: _Shadows, rank: int) -> np.ndarray:
    """The rows that have at least ``rank`` of the tree's shadows within reach."""

    def is_suspect(cut: slice) -> np.ndarray:
        points, reaches = shadows.at(cut)
        # A wide reach makes for a slow search, so the few outlying rows are simply suspected.
        usual = 2 * np.median(reaches)
        found = tree.query(points, [rank], distance_upper_bound=usual)[0][:, 0]
        return (found <= reaches) | (reaches >= usual)

    cuts = list(batches(len(shadows.points), 2**14))
    return np.flatnonzero(np.concatenate(list(parallel_map(is_suspect, cuts))))


def _candidates(tree: KDTree, shadows: _Shadows) -> np.ndarray:
    """The tree's rows within reach of any of these shadows, or all, if listing them is slower."""
    probes = shadows.at(slice(None, None, -(-len(shadows.points) // _PROBES)))
    if tree.query_ball_point(*probes, return_length=True).mean() * len(shadows.points) > tree.n:
        return np.arange(tree.n)
    return np.unique(np.fromiter(chain.from_iterable(tree.query_ball_point(*shadows)), np.intp))


def representatives(pool: Pool, threshold: float) -> np.ndarray:
    """Each row's earliest kept row within ``threshold``. A row that has none is kept."""
    kind, distinct = kinds(fingerprints(pool))
    found = distinct.copy()
    if threshold:
        light = _Light.on(pool, threshold)
        shadows = light.shadows(view_of(pool, distinct))
        tree = _tree(shadows)
        # In the tree's own order, consecutive searches visit the same leaves.
        suspects = np.sort(tree.indices[_suspects(tree, shadows.at(tree.indices), 2)])
        del tree
        if len(suspects):
            rows = distinct[suspects]
            found[suspects] = rows[_leaders(pool[rows], shadows.at(suspects), light)]
    return found[kind]


def _leaders(pool: Pool, shadows: _Shadows, light: _Light) -> np.ndarray:
    """Settle a batch of rows among themselves, then let the kept ones claim later rows.

    Only kept rows search, so a million near-copies of one row cost a million comparisons.
    """
    tree, limit = _tree(shadows), light.threshold**2
    leader, start = np.full(len(pool), -1), 0
    with progress(len(pool), "Comparing", transient=True) as advance:
        while start < len(pool):
            batch = start + np.flatnonzero(leader[start : start + 16 * _BATCH] < 0)[:_BATCH]
            stop = batch[-1] + 1 if len(batch) else min(start + 16 * _BATCH, len(pool))
            advance(stop - start)
            start = stop
            if not len(batch):
                continue
            points = light.frame.points(pool.take(batch))
            first = _first_within(light.frame, points, points, limit)
            leader[batch] = np.where(first < 0, batch, batch[first])
            kept, rows = batch[first < 0], points.rows[first < 0]
            later = _candidates(tree, shadows.at(kept))
            if len(later := later[leader[later] < 0]):
                frame = sharpened(light.frame, pool[later], rows, np.full(len(kept), limit))
                claim = partial(_claim, frame, frame.points(rows), limit)
                first = np.concatenate(list(pool[later].map(claim)))
                leader[later] = np.where(first < 0, -1, kept[first])
    return leader


def _claim(frame: Frame, kept: Points, limit: float, block: Block) -> np.ndarray:
    tiles = (frame.points(rows) for _, rows in block.tiles())
    return np.concatenate([_first_within(frame, points, kept, limit) for points in tiles])


def _first_within(frame: Frame, points: Points, targets: Points, limit: float) -> np.ndarray:
    """Each row's first target within the squared limit, or -1; among themselves, an earlier -1."""
    first = np.full(len(points.floors), -1)
    _scan(
        products(points.placed, targets.placed),
        points.floors,
        targets.floors,
        limit * frame.scale**2 * (1 + 1e-6),
        buffers(points.rows),
        buffers(targets.rows),
        limit,
        points is targets,
        first,
    )
    return first


@kernel
def _scan(
    dots: np.ndarray,
    floors: np.ndarray,
    target_floors: np.ndarray,
    frame_limit: float,
    rows: Rows,
    targets: Rows,
    limit: float,
    among_themselves: bool,
    first: np.ndarray,
) -> None:
    for i in range(len(dots)):
        row_dots = dots[i, :i] if among_themselves else dots[i]
        if not len(row_dots) or lowest(row_dots, floors[i], target_floors)[1] > frame_limit:
            continue
        for j in range(len(row_dots)):
            if (
                floors[i] + target_floors[j] - (row_dots[j] + row_dots[j]) <= frame_limit
                and not (among_themselves and first[j] >= 0)
                and squared_distance(rows, i, targets, j) <= limit
            ):
                first[i] = j
                break


def matches(pool: Pool, reference: Pool, threshold: float) -> np.ndarray:
    """Each row's nearest reference row within ``threshold``, or -1."""
    kind, distinct = kinds(fingerprints(pool))
    known = kinds(fingerprints(reference, "reference"))[1]
    reference = reference.transformed(partial(like, other=pool.empty))
    light = _Light.on(pool, threshold)
    tree = _tree(light.shadows(view_of(reference, known)))
    shadows = light.shadows(view_of(pool, distinct))
    suspects, found = _suspects(tree, shadows, 1), np.full(len(distinct), -1)
    with progress(len(suspects), "Comparing", transient=True) as advance:
        for cut in batches(len(suspects), _BATCH):
            batch = suspects[cut]
            if len(near := known[_candidates(tree, shadows.at(batch))]):
                rows, within = pool.take(distinct[batch]), np.full(len(batch), threshold**2)
                nearest = k_nearest(reference[near], rows, 1, within=within)[0][:, 0]
                found[batch] = np.where(nearest < 0, -1, near[nearest])
            advance(len(batch))
    return found[kind]
