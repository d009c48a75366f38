"""Random draws, and ties broken by a hash of the row's position rather than by its order."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skdiverse._engine.jit import kernel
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


def _tie_keys(positions: Any, salt: int) -> Any:
    """A distinct, random-looking key for each position (the SplitMix64 finaliser)."""
    key = (np.uint64(positions) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


tie_keys = _tie_keys  # for arrays
tie_key = kernel(_tie_keys)  # for one position, inside a kernel


def highest(values: np.ndarray, positions: np.ndarray, count: int, salt: int) -> np.ndarray:
    """Indices of the ``count`` highest values, highest first, with ties in random order."""
    contenders = np.arange(len(values))
    if 0 < count < len(values):
        contenders = np.flatnonzero(values >= np.partition(values, -count)[-count])
    order = np.lexsort((tie_keys(positions[contenders], salt), -values[contenders]))
    return contenders[order[:count]]


def random_rows(among: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions of random rows of a mask. With one seed, a larger draw extends a smaller."""
    positions = np.flatnonzero(among)
    _shuffle_front(positions, rng.random(count))
    return positions[:count].copy()


@kernel
def _shuffle_front(values: np.ndarray, draws: np.ndarray) -> None:
    """The first steps of a Fisher-Yates shuffle."""
    for i in range(min(len(draws), len(values))):
        other = i + int(draws[i] * (len(values) - i))
        values[i], values[other] = values[other], values[i]
