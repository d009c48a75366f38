"""Stimuli as seen from the centre of the set, and how near each one's nearest neighbour is."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, dense, group_sums, unit_length
from skdiverse.metrics._spectrum import mean_of


@dataclass(frozen=True)
class Directions:
    """Distinct rows, centred and of unit length in each feature space, read as they are needed.

    A stimulus may have several rows, as crops of one image would. Their mean then stands for it.
    """

    rows: Pool
    stimulus: np.ndarray  #: of each row
    spaces: list[slice]

    @classmethod
    def of(cls, pool: Pool, stimulus: np.ndarray, widths: list[int]) -> "Directions":
        ends = np.cumsum(widths).tolist()
        spaces = [slice(end - width, end) for width, end in zip(widths, ends, strict=True)]
        return cls(centred_directions(pool, spaces), stimulus, spaces)

    @property
    def n_stimuli(self) -> int:
        return int(self.stimulus.max()) + 1

    def take(self, stimuli: np.ndarray) -> np.ndarray:
        """A new array with a row for each of some stimuli."""
        place = np.full(self.n_stimuli, -1)
        place[stimuli] = np.arange(len(stimuli))
        wanted = np.flatnonzero(place[self.stimulus] >= 0)
        places = place[self.stimulus[wanted]]
        sums = np.zeros((len(stimuli), self.rows.shape[1]), np.float32)
        for cut in batches(len(wanted), 4096):
            sums = group_sums(self.rows.take(wanted[cut]), places[cut], len(stimuli), sums)
        return np.divide(sums, np.bincount(places)[:, None].astype(np.float32), out=sums)

    def mean_and_variance(self) -> tuple[np.ndarray, float]:
        """Of the stimuli. The variance is unbiased, and summed over the columns."""
        total, squares = np.zeros(self.rows.shape[1]), 0.0
        for cut in batches(self.n_stimuli, 4096):
            rows = self.take(np.arange(cut.start, cut.stop))
            total += rows.sum(axis=0, dtype=float)
            squares += np.vecdot(rows, rows).sum(dtype=float)
        mean = total / self.n_stimuli
        return mean.astype(np.float32), float(squares - total @ mean) / (self.n_stimuli - 1)

    def nearest_other(self) -> np.ndarray:
        """In each space, each stimulus's highest cosine with a row of any other stimulus."""
        n_rows = len(self.rows)
        highest = np.full((len(self.spaces), n_rows), -np.inf, np.float32)
        # A band meets only the rows from its own start on, and one product serves both sides.
        for band in batches(n_rows, min(max(n_rows // 8, 512), 4096)):
            rows = self.rows.take(np.arange(band.start, band.stop))
            compare = partial(_compare, self.spaces, rows, self.stimulus[band])
            start = band.start
            for of_band, of_block in self.rows[start:].map(compare, self.stimulus[start:]):
                for seen, found in (
                    (highest[:, band], of_band),
                    (highest[:, start : start + of_block.shape[1]], of_block),
                ):
                    np.maximum(seen, found, out=seen)
                start += of_block.shape[1]
        of_stimuli = np.full((self.n_stimuli, len(self.spaces)), -np.inf, np.float32)
        np.maximum.at(of_stimuli, self.stimulus, highest.T)
        return of_stimuli.T


def centred_directions(pool: Pool, spaces: list[slice]) -> Pool:
    """A dense float32 view: rows less their mean, then of unit length in each space."""
    return pool.transformed(partial(_direction, mean_of(pool).astype(pool.empty.dtype), spaces))


def _direction(mean: np.ndarray, spaces: list[slice], rows: Rows) -> np.ndarray:
    parts = [unit_length(dense(rows[:, space]) - mean[space]) for space in spaces]
    return (np.hstack(parts) if len(parts) > 1 else parts[0]).astype(np.float32, copy=False)


def _compare(
    spaces: list[slice], band: np.ndarray, owners: np.ndarray, block: Block, stimulus: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    of_band = np.full((len(spaces), len(band)), -np.inf, np.float32)
    of_block = np.full((len(spaces), len(block)), -np.inf, np.float32)
    owners, stimulus = owners.astype(np.int32), stimulus.astype(np.int32)
    for tile, rows in block.tiles():
        for i, space in enumerate(spaces):
            cosines = band[:, space] @ rows[:, space].T
            _mask_and_raise(cosines, owners, stimulus[tile], of_block[i, tile])
            np.maximum(of_band[i], cosines.max(axis=1), out=of_band[i])
    return of_band, of_block


@kernel
def _mask_and_raise(
    cosines: np.ndarray, row_owners: np.ndarray, column_owners: np.ndarray, highest: np.ndarray
) -> None:
    """Strike out pairs within a stimulus, and raise ``highest`` to each column's maximum."""
    for i in range(len(cosines)):
        row, owner = cosines[i], row_owners[i]
        for j in range(len(row)):
            value = np.float32(-np.inf) if column_owners[j] == owner else row[j]
            row[j] = value
            highest[j] = value if value > highest[j] else highest[j]
