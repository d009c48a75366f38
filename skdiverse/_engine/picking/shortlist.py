"""Scoring rows for greedy effective dimensionality, and keeping the best."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skdiverse._engine.clustering.centroids import Clustering
from skdiverse._engine.clustering.kmeans import rough_regions
from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.draws import draw_seed, highest, tie_keys
from skdiverse._engine.picking.scatter import Measure, Scatter, Totals, eds_with
from skdiverse._engine.pools.pool import Block, Pool

_REGIONS = 128
_MOST_VALUES = 2**24


class Scored(NamedTuple):
    positions: np.ndarray
    regions: np.ndarray
    eds: np.ndarray  #: of the set, with the row added
    lengths: np.ndarray  #: |δ|²
    spreads: np.ndarray  #: δᵀSδ

    def at(self, where: np.ndarray) -> "Scored":
        return Scored(*(values[where] for values in self))

    def best(self, size: int, per_region: int, salt: int) -> "Scored":
        """At most ``size`` rows: the best few of each region, and the best of the others."""
        order = highest(self.eds, self.positions, len(self.eds) if per_region else size, salt)
        if per_region:
            by_region = np.argsort(self.regions[order], kind="stable")
            regions = self.regions[order][by_region]
            is_other = np.empty(len(order), bool)
            is_other[by_region] = (
                np.arange(len(order)) - regions.searchsorted(regions) >= per_region
            )
            order = order[np.argsort(is_other, kind="stable")[:size]]
        return self.at(order)


class Shortlister:
    """Finds the rows of a pool that are worth following through the next picks.

    The best rows of all often lie together, and one pick among them spoils the rest. So a list
    that is ``spread`` gives half of its places to the best rows of each region of the pool.
    """

    def __init__(
        self, pool: Pool, frame: Frame, size: int, spread: bool, rng: np.random.Generator
    ) -> None:
        self.pool, self.frame, self.salt = pool, frame, draw_seed(rng)
        self.size = min(size, max(_MOST_VALUES // pool.values_per_row, 2 * _REGIONS))
        self.regions = rough_regions(pool, _REGIONS, rng) if spread else None
        self._region_of = np.full(len(pool), -1, np.int16)  # found when a row is first scored

    def __call__(self, candidates: np.ndarray, scatter: Scatter) -> Scored:
        """The shortlist among some ascending positions, in random order."""
        quotas = self.size, self.size // (2 * _REGIONS) if self.regions else 0, self.salt
        score = partial(
            _score_block, self.frame, self.regions, scatter.measure(), scatter.totals, quotas
        )
        found = self.pool[candidates].map(score, candidates, self._region_of[candidates])
        parts, regions = zip(*found, strict=True)
        self._region_of[candidates] = np.concatenate(regions)
        best = Scored(*map(np.concatenate, zip(*parts, strict=True))).best(*quotas)
        return best.at(np.argsort(tie_keys(best.positions, self.salt)))


def _score_block(
    frame: Frame,
    regions: Clustering | None,
    measure: Measure,
    totals: Totals,
    quotas: tuple[int, int, int],
    block: Block,
    positions: np.ndarray,
    region_of: np.ndarray,
) -> tuple[Scored, np.ndarray]:
    (lengths, spreads), region_of = np.empty((2, len(block))), region_of.copy()
    for tile, rows in block.tiles():
        lengths[tile], spreads[tile] = measure(frame.place(rows))
        if regions is not None and len(new := np.flatnonzero(region_of[tile] < 0)):
            region_of[tile][new] = regions.labels_of(rows, new)
    eds = eds_with(lengths, spreads, totals)
    return Scored(positions, region_of, eds, lengths, spreads).best(*quotas), region_of
