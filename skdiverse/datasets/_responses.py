"""Simulated brain responses."""

from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.draws import Seed, draw_seed, own_generator
from skdiverse._engine.parameters import check_count, check_number
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool, as_pool
from skdiverse._engine.threads import threads


def make_responses(
    X: Any,
    *,
    noise: float = 0.25,
    n_targets: int | None = None,
    random_state: Seed = None,
    return_teacher: bool = False,
) -> Any:
    """Simulate responses to stimuli as ``X @ teacher``, plus Gaussian noise.

    The teacher is random, with entries of variance ``1 / n_features``. So the signal has about
    the mean square of ``X``: rows of unit length need far less ``noise`` than the default.

    Parameters
    ----------
    X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        Features of the stimuli. Repeated rows get noise of their own, as repeated trials do.
    noise : float, default=0.25
        The variance of the noise.
    n_targets : int or None, default=None
        The number of voxels or channels; ``n_features`` by default.
    random_state : int, RandomState or None, default=None
    return_teacher : bool, default=False

    Returns
    -------
    responses : ndarray of shape (n_samples, n_targets)
        float32, unless ``X`` needs float64.
    teacher : float32 ndarray of shape (n_features, n_targets)
        Only with ``return_teacher``.

    Examples
    --------
    >>> import numpy as np
    >>> responses, teacher = make_responses(np.eye(4), noise=0, n_targets=9, return_teacher=True)
    >>> responses.shape, np.allclose(responses, teacher)
    ((4, 9), True)
    """
    pool, rng = as_pool(X), random_state
    if not isinstance(rng, np.random.Generator):
        rng = own_generator(rng, "responses")  # or the teacher would repeat a pool of that seed
    n_features = pool.shape[1]
    n_targets = n_features if n_targets is None else check_count(n_targets, "n_targets")
    teacher = rng.standard_normal((n_features, n_targets), np.float32) * n_features**-0.5
    responses = respond(pool, teacher, noise, rng)
    return (responses, teacher) if return_teacher else responses


def respond(pool: Pool, teacher: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """The responses of a given teacher, with fresh noise."""
    spread, dtype = check_number(noise, "noise") ** 0.5, pool.empty.dtype
    function = partial(_respond_block, teacher, spread, draw_seed(rng), dtype)
    responses = np.empty((len(pool), teacher.shape[1]), dtype)
    with threads():
        check_finite(pool)
        for start, part in pool.map(function):
            responses[start : start + len(part)] = part
    return responses


def _respond_block(
    teacher: np.ndarray, spread: float, seed: int, dtype: np.dtype, block: Block
) -> tuple[int, np.ndarray]:
    shape = len(block), teacher.shape[1]
    noise = np.random.default_rng([seed, block.start]).standard_normal(shape, np.float32)
    noise *= spread
    responses = noise.astype(dtype, copy=False)
    for tile, rows in block.tiles():
        responses[tile] += rows @ teacher
    return block.start, responses
