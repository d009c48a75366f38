"""The leading eigenvectors of a large matrix, from its products with a few vectors at a time."""

from collections.abc import Callable

import numpy as np

LEAST_BLOCK = 16


def leading_eigenpairs(
    times: Callable[[np.ndarray], np.ndarray], width: int, count: int, most: int, precision: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The ``count`` largest eigenvalues, falling, and their vectors as rows, by block Lanczos.

    ``times(vectors)`` is ``vectors @ S`` for a positive semi-definite S, to within ``precision``
    of its norm, and the result is as exact as that. None means that the leading eigenvalues lie
    too close together for ``most`` vectors to tell them apart, or that the first drowns the last.

    A block of ``count`` vectors finds every copy of a repeated eigenvalue, which ARPACK may not.
    """
    size, rng = max(count, LEAST_BLOCK), np.random.default_rng(0)
    most -= most % size
    basis, reduced = np.empty((most, width)), np.zeros((most, most))
    block, next_look = _orthonormal(rng.standard_normal((size, width))), 3 * size
    for stop in range(size, most + 1, size):
        basis[stop - size : stop], known = block, basis[:stop]
        images = times(block)
        reduced[stop - size : stop, :stop] = along = images @ known.T
        rest = images - along @ known
        if stop >= min(next_look, most):
            values, mixes = np.linalg.eigh(reduced[:stop, :stop])
            values, mixes = values[::-1][:count], mixes.T[::-1][:count]
            residuals = np.linalg.norm(mixes[:, -size:] @ rest, axis=1)
            if (residuals <= precision * (values[0] + 32 * values)).all():
                return (values, mixes @ known) if values[-1] > 100 * precision * values[0] else None
            next_look = int(1.25 * stop)
        # If S has no more directions, a trace of noise supplies some that are not in the basis.
        rest += (1e-13 * np.abs(reduced[:size, :size]).max() or 1) * (rng.random(rest.shape) - 0.5)
        block = _orthonormal(rest)
        block = _orthonormal(block - (block @ known.T) @ known)
    return None


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.qr(vectors.T)[0].T
