"""Random draws, and ties broken by a hash of the row's position rather than by its order."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skdiverse._engine.jit import inner, kernel
from skdiverse._engine.parameters import check_count

Seed = int | np.random.RandomState | np.random.Generator | None


def generator(random_state: Seed) -> np.random.Generator:
    """Turn scikit-learn's ``random_state`` into a generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, int | np.integer):
        return np.random.default_rng(check_count(int(random_state), "random_state", 0))
    return np.random.default_rng(check_random_state(random_state).randint(2**31, dtype=np.int64))


def draw_seed(rng: np.random.Generator) -> int:
    """A positive seed, for another estimator or for `tie_keys`."""
    return int(rng.integers(1, 2**31))


def own_generator(random_state: Seed, purpose: str) -> np.random.Generator:
    """Draws unrelated to those that the same seed gives for any other purpose."""
    return np.random.default_rng([draw_seed(generator(random_state)), *purpose.encode()])


def sample_positions(n_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """At most ``size`` distinct random positions, ascending so that reading them is quick."""
    if size >= n_rows:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, size, replace=False, shuffle=False))


@inner
def tie_keys(positions: Any, salt: int) -> Any:
    """A distinct, random-looking key for each position (the SplitMix64 finaliser)."""
    key = (np.uint64(positions) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def highest(values: np.ndarray, positions: np.ndarray, count: int, salt: int) -> np.ndarray:
    """Indices of the ``count`` highest values, highest first, with ties in random order."""
    contenders = np.arange(len(values))
    if 0 < count < len(values):
        contenders = np.flatnonzero(values >= np.partition(values, -count)[-count])
    order = contenders[np.argsort(-values[contenders])]
    if (values[order[1:]] == values[order[:-1]]).any():
        order = order[np.argsort(tie_keys(positions[order], salt))]
        order = order[np.argsort(-values[order], kind="stable")]
    return order[:count]


def random_rows(among: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions of random rows of a mask. With one seed, a larger draw extends a smaller."""
    n_rows = int(np.count_nonzero(among))
    ranks = np.empty(min(count, n_rows), np.intp)
    slots = np.zeros((2, 2 << len(ranks).bit_length()), np.intp)
    _shuffle_front(n_rows, rng.random(count), slots[0], slots[1], ranks)
    return ranks if n_rows == len(among) else np.flatnonzero(among)[ranks]


@kernel
def _shuffle_front(
    total: int, draws: np.ndarray, places: np.ndarray, shifts: np.ndarray, out: np.ndarray
) -> None:
    """The first steps of a Fisher-Yates shuffle of ``range(total)``, which is never written out.

    A hash table holds each place that a swap changed, plus one, and its value less the place.
    So zeros stand for a free slot, and for a value that is still in its place.
    """
    for i in range(len(out)):
        other = i + int(draws[i] * (total - i))
        front, slot = i + shifts[_slot(places, i)], _slot(places, other)
        out[i] = other + shifts[slot]
        places[slot], shifts[slot] = other + 1, front - other


@inner
def _slot(places: np.ndarray, place: int) -> int:
    slot = (place * 7919) & (len(places) - 1)
    while places[slot] != 0 and places[slot] != place + 1:
        slot = (slot + 1) & (len(places) - 1)
    return slot


def random_rows_of_groups(
    among: np.ndarray, groups: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Positions of ``counts[g]`` random rows of a mask from each group ``g``, in random order."""
    picks, sizes = np.empty(counts.sum(), np.intp), np.zeros_like(counts)
    _sample_in_passing(among, groups, counts.copy(), sizes, draw_seed(rng) << 31, picks)
    return rng.permutation(picks)


@kernel
def _sample_in_passing(
    among: np.ndarray,
    groups: np.ndarray,
    wanted: np.ndarray,
    left: np.ndarray,
    salt: int,
    picks: np.ndarray,
) -> None:
    """Knuth's selection sampling: take each row with the chance ``wanted / left`` of its group."""
    for row in range(len(among)):
        left[groups[row]] += among[row]
    count = 0
    for row in range(len(among)):
        if among[row]:
            group, draw = groups[row], np.int64(tie_keys(row, salt) >> np.uint64(12)) * 2.0**-52
            if draw * left[group] < wanted[group]:
                picks[count] = row
                count, wanted[group] = count + 1, wanted[group] - 1
            left[group] -= 1
