"""Choose some of many centred rows so that they stay centred: the least linear MMD²."""

import numpy as np

from skdiverse._engine.jit import kernel

_SHUFFLES, _DRAWS_PER_SHUFFLE = 10, 150
_SWAPS, _SWAPS_PER_ROW = 30_000, 25  # the published number, and its rate for a larger set
_COOLING = 1e-4  # the last temperature, as a share of the first


def closest_to_zero(
    rows: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Positions of ``count`` rows whose sum is short, and its squared length.

    Starts from the best of 1,500 random draws, and anneals by swapping rows in and out.
    """
    order = np.arange(len(rows))
    if count < len(rows):
        order = _best_draw(rows, count, rng)
        n_swaps = max(_SWAPS, _SWAPS_PER_ROW * count)
        leaving = rng.integers(count, size=n_swaps)
        entering = rng.integers(count, len(rows), n_swaps)
        # Start so hot that a typical swap for the worse is taken one time in e.
        total = _sum_of(rows, order[:count])
        steps = rows[order[entering[:100]]] - rows[order[leaving[:100]]]
        hottest = np.median(np.abs(np.vecdot(steps, steps + 2 * total)))
        temperatures = hottest * np.geomspace(1, _COOLING, n_swaps)
        # Metropolis' rule, turned around: the most that each swap may cost and still be taken.
        _anneal(rows, order, total, leaving, entering, temperatures * rng.exponential(size=n_swaps))
    total = _sum_of(rows, order[:count])
    return order[:count], float(total @ total)


def _best_draw(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """An order of the rows that starts with the best draw.

    Any stretch of a shuffled ring of rows is a uniform draw, and running sums give the sums of
    150 stretches for the price of two.
    """
    starts = np.arange(_DRAWS_PER_SHUFFLE) * len(rows) // _DRAWS_PER_SHUFFLE
    shuffles = [rng.permutation(len(rows)) for _ in range(_SHUFFLES)]
    lengths = np.array([_stretch_lengths(rows, ring, starts, count) for ring in shuffles])
    shuffle, stretch = np.unravel_index(lengths.argmin(), lengths.shape)
    return np.roll(shuffles[shuffle], -starts[stretch])


@kernel
def _sum_of(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    total = np.zeros(rows.shape[1], np.float32)
    for position in positions:
        row = rows[position]
        for j in range(len(row)):
            total[j] += row[j]
    return total


@kernel
def _stretch_lengths(
    rows: np.ndarray, ring: np.ndarray, starts: np.ndarray, count: int
) -> np.ndarray:
    """The squared length of the sum of ``count`` rows of the ring, from each start on."""
    ends = (starts + count) % len(ring)
    marks = np.concatenate((starts, ends))
    before = np.empty((len(marks), rows.shape[1]), np.float32)  # the sum of the rows before a mark
    running, reached = np.zeros(rows.shape[1], np.float32), 0
    for mark in np.argsort(marks):
        running += _sum_of(rows, ring[reached : marks[mark]])
        reached = marks[mark]
        for j in range(len(running)):
            before[mark, j] = running[j]
    running += _sum_of(rows, ring[reached:])
    lengths = np.zeros(len(starts))
    for i in range(len(starts)):
        laps = np.float32(ends[i] <= starts[i])
        for j in range(len(running)):
            lengths[i] += (before[len(starts) + i, j] - before[i, j] + laps * running[j]) ** 2
    return lengths


@kernel
def _anneal(
    rows: np.ndarray,
    order: np.ndarray,
    total: np.ndarray,
    leaving: np.ndarray,
    entering: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Swap places in ``order`` where ``|total|²`` rises by less than allowed; update ``total``."""
    for swap in range(len(allowed)):
        out, into = leaving[swap], entering[swap]
        old, new = rows[order[out]], rows[order[into]]
        rise = np.float32(0)
        for j in range(len(total)):
            step = new[j] - old[j]
            rise += step * (step + total[j] + total[j])
        if rise < allowed[swap]:
            order[out], order[into] = order[into], order[out]
            for j in range(len(total)):
                total[j] += new[j] - old[j]
