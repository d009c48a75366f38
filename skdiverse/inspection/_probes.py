"""The distances from some rows of a pool, its probes, to hundreds of overlapping sets.

Each row that any set holds meets the probes once, whichever sets it is in.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, buffers, cast_like, products, squared_distance

_TILE = 512
_CANCELLED = 0.01  # of two squared lengths: a product cannot give a shorter squared distance well
_COPY = 1e-10  # a squared distance in the frame, where typical ones are 1 or more


class Sets(NamedTuple):
    rows: Pool
    members: list[np.ndarray]  #: of each set, as positions in ``rows``

    @classmethod
    def among(cls, pool: Pool, sets: Sequence[np.ndarray]) -> "Sets":
        """Only the rows that are in some set are kept."""
        used, places = np.unique(np.concatenate(sets), return_inverse=True)
        return cls(pool[used], np.split(places, np.cumsum([len(each) for each in sets[:-1]])))


class Reach(NamedTuple):
    """For each set, of the distances from the probes to their nearest row in it."""

    total: np.ndarray
    largest: np.ndarray
    n_copies: np.ndarray  #: how many are zero
    similarity: np.ndarray  #: the mean of ``exp(-gamma distance²)``, over all pairs


def reach_of(sets: Sets, probes: Pool, gamma: float) -> Reach:
    frame, rows = Frame.of(probes), probes.read()
    tiles = [
        (rows[cut], *frame.measured(rows[cut], dtype=rows.dtype))
        for cut in batches(len(probes), _TILE)
    ]
    sizes = [len(members) for members in sets.members]
    by_set = np.ones(sum(sizes), bool), np.concatenate(sets.members), np.cumsum([0, *sizes])
    sets_of_row = sparse.csc_array(by_set, shape=(len(sets.rows), len(sizes))).tocsr()
    meet = partial(_meet, frame, tiles, sets_of_row, gamma / frame.scale**2)
    squared, sums = np.full((len(sizes), len(probes)), np.inf, rows.dtype), []
    for block_squared, block_sums in sets.rows.map(meet, label="Measuring"):
        np.minimum(squared, block_squared, out=squared)
        sums.append(block_sums)
    similarity = np.concatenate(sums) / len(probes)
    distances = np.sqrt(squared, dtype=float) / frame.scale
    return Reach(
        distances.sum(axis=1),
        distances.max(axis=1),
        (squared < _COPY).sum(axis=1),
        np.array([similarity[members].mean() for members in sets.members]),
    )


def _meet(
    frame: Frame, probes: list[Any], sets_of_row: sparse.csr_array, gamma: float, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    """Each set's least squared distance to each probe, and each row's summed similarity."""
    kind, n_sets = probes[0][0], sets_of_row.shape[1]
    least = [np.full((n_sets, len(lengths)), np.inf, kind.dtype) for *_, lengths in probes]
    sums = np.zeros(len(block))
    for tile, stored in block.tiles(_TILE):
        rows = cast_like(stored, kind)
        placed, lengths = frame.measured(rows, dtype=kind.dtype)
        sets = sets_of_row[block.start + tile.start : block.start + tile.stop]
        starts, numbers = sets.indptr.astype(np.intp), sets.indices.astype(np.intp)
        for (others, others_placed, other_lengths), lowest in zip(probes, least, strict=True):
            squared = products(placed, others_placed)
            _square(squared, lengths, other_lengths, buffers(rows), buffers(others), frame.scale**2)
            _lower(squared, starts, numbers, lowest)
            squared *= -gamma
            sums[tile] += np.exp(squared, out=squared).sum(axis=1)
    return np.hstack(least), sums


@kernel
def _square(
    dots: np.ndarray,
    lengths: np.ndarray,
    other_lengths: np.ndarray,
    rows: Rows,
    others: Rows,
    to_frame: float,
) -> None:
    """Turn products into squared distances. Those that cancel are summed directly."""
    cancelled = np.float32(_CANCELLED)
    for i in range(len(dots)):
        row, own, any_cancelled = dots[i], lengths[i], False
        for j in range(len(row)):
            row[j] = own + other_lengths[j] - (row[j] + row[j])
            any_cancelled |= row[j] < cancelled * (own + other_lengths[j])
        if any_cancelled:
            for j in range(len(row)):
                if row[j] < cancelled * (own + other_lengths[j]):
                    row[j] = squared_distance(rows, i, others, j) * to_frame


@kernel
def _lower(squared: np.ndarray, starts: np.ndarray, sets: np.ndarray, least: np.ndarray) -> None:
    """Lower the line of ``least`` of each set that a row is in to that row's distances."""
    for i in range(len(squared)):
        row = squared[i]
        for entry in range(starts[i], starts[i + 1]):
            line = least[sets[entry]]
            for j in range(len(row)):
                line[j] = row[j] if row[j] < line[j] else line[j]
