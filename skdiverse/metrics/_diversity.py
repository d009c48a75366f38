"""How varied a set is in itself."""

from typing import Any

import numpy as np
from scipy import linalg

from skdiverse._engine.linear.gram import gram
from skdiverse._engine.linear.spectrum import MAX_MATRIX, is_wide, significant
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import cross_products
from skdiverse._engine.threads import threads
from skdiverse.metrics._inputs import own_rows
from skdiverse.metrics._spectrum import participation_ratio, too_large


def effective_dimensionality(
    X: Any, *, metric: str = "euclidean", n_jobs: int | None = None
) -> float:
    """The number of directions in which a set varies: (Σλ)² / Σλ² of its covariance.

    Parameters
    ----------
    X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The set, or a fitted selector.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` scales the rows to unit length first.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Returns
    -------
    float
        From 1 to ``min(n_samples - 1, n_features)``, or 0 if all rows are equal.

    Examples
    --------
    >>> effective_dimensionality([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
    2.0
    """
    pool = own_rows(X).under(metric)
    with threads(n_jobs):
        if pool.is_unit:
            check_finite(pool)  # a row of zeros would pass for finite
        return participation_ratio(pool, "X")


def vendi_score(X: Any, *, n_jobs: int | None = None) -> float:
    """The effective number of unrelated rows in a set (Friedman and Dieng's Vendi score).

    It is the exponential of the entropy of the eigenvalues of ``K / n_samples``, where ``K``
    holds the cosine similarities of the rows. Unlike `effective_dimensionality`, it changes
    when the rows are shifted.

    Parameters
    ----------
    X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The set, with no row of zeros, or a fitted selector. The smaller of its two sides may be
        up to 11,585.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Returns
    -------
    float
        From 1, if all rows point one way, to ``min(n_samples, n_features)``.

    Examples
    --------
    >>> round(vendi_score([[1, 0, 0], [0, 5, 0], [0, 0, 2]]), 6)
    3.0
    """
    pool = own_rows(X).under("cosine")
    if min(pool.shape) ** 2 > MAX_MATRIX:
        raise too_large(pool, "X")
    with threads(n_jobs):
        similarities = _similarities(pool).astype(pool.empty.dtype, copy=False)
        values = linalg.eigvalsh(similarities.T, overwrite_a=True, check_finite=False)
    shares = significant(values[::-1].astype(float), pool.empty.dtype)
    shares /= shares.sum()
    return float(np.exp(-shares @ np.log(shares)))


def _similarities(pool: Pool) -> np.ndarray:
    """UUᵀ or UᵀU for the unit rows U, whichever is smaller."""
    if is_wide(pool):
        with np.errstate(invalid="ignore"):
            return _checked(gram(pool.read()), len(pool), pool)
    total = np.zeros((pool.shape[1], pool.shape[1]))
    for part, n_rows in pool.map(_block_similarities):
        total += _checked(part, n_rows, pool)
    return total


def _checked(similarities: np.ndarray, n_rows: int, pool: Pool) -> np.ndarray:
    if not abs(similarities.trace(dtype=float) - n_rows) < 0.5:  # each usable row adds one
        check_finite(pool)
    return similarities


def _block_similarities(block: Block) -> tuple[np.ndarray, int]:
    with np.errstate(invalid="ignore"):
        parts = (cross_products(rows) for _, rows in block.tiles(4096))
        return sum(parts, next(parts)), len(block)
