"""The most isolated rows, which strategies that favour extremes would take first."""

from functools import partial

import numpy as np

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.draws import draw_seed, highest, sample_positions
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, products, squared_norms

_SAMPLE = 2000
_NEIGHBOUR = 5


def most_isolated(pool: Pool, count: int, rng: np.random.Generator) -> np.ndarray:
    """The rows that lie farthest from their fifth-nearest neighbour among 2,000 random rows."""
    frame, sample = Frame.of(pool), sample_positions(len(pool), _SAMPLE, rng)
    salt = draw_seed(rng)
    measure = partial(_isolated_in, frame, sample, frame.place(pool.take(sample)), count, salt)
    found = zip(*pool.map(measure, label="Trimming"), strict=True)
    positions, isolation = (np.concatenate(parts) for parts in found)
    return positions[highest(isolation, positions, count, salt)]


def _isolated_in(
    frame: Frame, sample: np.ndarray, others: Rows, count: int, salt: int, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    positions = block.start + np.arange(len(block))
    isolation, lengths = np.empty(len(block)), squared_norms(others)
    rank = max(min(_NEIGHBOUR, len(sample) - 1), 1)
    for tile, rows in block.tiles(512):
        placed = frame.place(rows)
        dots = products(placed, others)
        _, own_row, own_column = np.intersect1d(positions[tile], sample, True, True)
        dots[own_row, own_column] = -np.inf  # a row is not its own neighbour
        isolation[tile] = squared_norms(placed) + _ranked(dots, lengths, rank)
    top = highest(isolation, positions, count, salt)
    return positions[top], isolation[top]


@kernel
def _ranked(dots: np.ndarray, lengths: np.ndarray, rank: int) -> np.ndarray:
    """For each row, the ``rank``-th lowest of ``lengths - 2 dots``."""
    out, least = np.empty(len(dots)), np.empty(rank, dots.dtype)
    for i in range(len(dots)):
        least[:] = np.inf
        limit = least[-1]
        for j in range(len(lengths)):
            value = lengths[j] - (dots[i, j] + dots[i, j])
            if value < limit:
                place = rank - 1
                while place and value < least[place - 1]:
                    least[place] = least[place - 1]
                    place -= 1
                least[place] = value
                limit = least[-1]
        out[i] = limit
    return out
