"""The maximum mean discrepancy: a distance between two distributions of rows."""

from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.draws import Seed, draw_seed, sample_positions
from skdiverse._engine.parameters import check_choice, check_count, check_number
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import Rows, batches, like, products, squared_norms
from skdiverse._engine.threads import parallel_map, threads
from skdiverse.metrics._inputs import own_generator, views
from skdiverse.metrics._spectrum import mean_of

MAX_ROWS = 10_000
_TILE = 768


def mmd(
    subset: Any,
    pool: Any,
    *,
    kernel: str = "rbf",
    gamma: float | None = None,
    max_rows: int = MAX_ROWS,
    metric: str = "euclidean",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> float:
    """The maximum mean discrepancy: how differently the subset and the pool are distributed.

    This is the distance, not its square. It measures likeness, not coverage: a selector that
    favours rare rows raises it on purpose.

    Parameters
    ----------
    subset : array-like, Pool or fitted selector
        Positions in the pool, a boolean mask over it, or 2-D embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to compare with.
    kernel : {"rbf", "linear"}, default="rbf"
        ``"rbf"`` is ``exp(-gamma |x - y|²)``. ``"linear"`` gives the distance between the two
        means, from every row.
    gamma : float, default=None
        By default ``1 / (2 m)``, where ``m`` is the median squared distance of the pool's rows
        from their mean, so that the scale of the data does not matter.
    max_rows : int, default=10_000
        The ``"rbf"`` value takes quadratic time. It is exact up to this many rows on each side,
        and beyond that is estimated from this many random ones, less the bias of sampling.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` scales the rows to unit length first.
    random_state : int, RandomState or None, default=0
        Seeds that sample.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Returns
    -------
    float
        0 for equal distributions; at most √2 under ``"rbf"``.

    Examples
    --------
    >>> pool = [[0.0], [1.0], [9.0], [10.0]]
    >>> round(mmd([0, 3], pool), 2), round(mmd([0, 1], pool), 2)
    (0.09, 0.65)
    """
    check_choice(kernel, "kernel", ("rbf", "linear"))
    with threads(n_jobs):
        subset, pool = views(subset, pool, metric)
        if kernel == "linear":
            return float(np.linalg.norm(mean_of(subset) - mean_of(pool)))
        return Discrepancy(pool, own_generator(random_state), gamma, max_rows).of(subset)


class _Sample(NamedTuple):
    tiles: list[tuple[Rows, np.ndarray]]  #: rows in the frame, and their squared lengths
    size: int
    population: int


class Discrepancy:
    """The RBF discrepancy of many subsets from one pool, whose own term is computed once."""

    def __init__(
        self,
        pool: Pool,
        rng: np.random.Generator,
        gamma: float | None = None,
        max_rows: int = MAX_ROWS,
        sampled: np.ndarray | None = None,
    ) -> None:
        """``sampled`` are the random rows that stand for the pool, if they are drawn already."""
        self._max_rows = check_count(max_rows, "max_rows", 2)
        self._whole, self._empty = pool, pool.empty
        some = pool[sample_positions(len(pool), max_rows, rng) if sampled is None else sampled]
        self._seed = draw_seed(rng)
        mean = mean_of(some)
        self._frame = Frame.of(some)
        if self._frame.origin is not None:
            self._frame = Frame(mean, self._frame.scale)
        self._pool = self._place(some, len(pool))
        if gamma is None:
            self._gamma = 1 / (2 * self._spread(mean * self._frame.scale))
        else:
            self._gamma = check_number(gamma, "gamma") / self._frame.scale**2
        self._pool_term = self._own_term(self._pool)

    @property
    def gamma(self) -> float:
        return self._gamma * self._frame.scale**2

    def of(self, subset: Pool, similarity: float | None = None) -> float:
        """``similarity`` is the mean ``k`` between the subset and the sampled rows, if known."""
        if len(subset) == len(self._whole):
            ours, theirs = (np.sort(fingerprints(rows)) for rows in (subset, self._whole))
            if np.array_equal(ours, theirs):
                return 0.0  # sampling, or rounding, would make the same rows differ
        population = len(subset)
        if population > self._max_rows:
            drawn = sample_positions(population, self._max_rows, np.random.default_rng(self._seed))
            subset, similarity = subset[drawn], None
        sample = self._place(subset, population)
        between = self._unlikeness(sample, self._pool) if similarity is None else 1 - similarity
        squared = 2 * between - self._pool_term
        squared -= self._own_term(sample)
        return float(np.sqrt(squared)) if squared > 2 * np.finfo(self._empty.dtype).eps else 0.0

    def _place(self, view: Pool, population: int) -> _Sample:
        rows = like(view.read(), self._empty)
        placed = self._frame.place(rows, dtype=self._empty.dtype)
        tiles = [(placed[cut], squared_norms(placed[cut])) for cut in batches(len(view), _TILE)]
        return _Sample(tiles, len(view), population)

    def _spread(self, mean: np.ndarray) -> float:
        """The median squared distance from the mean, among rows that are not at it."""
        squared = np.concatenate([lengths for _, lengths in self._pool.tiles]).astype(float)
        noise = 0.0
        if self._frame.origin is None:  # sparse rows are not centred
            along = np.concatenate([rows @ mean for rows, _ in self._pool.tiles])
            squared, noise = squared - 2 * along + mean @ mean, 1e-13 * (mean @ mean)
        squared = squared[squared > max(noise, 1e-13 * squared.max())]
        return float(np.median(squared)) if len(squared) else 1.0

    def _own_term(self, sample: _Sample) -> float:
        """The population's mean of ``1 - k``. A sample pairs each row with itself too often."""
        term = self._unlikeness(sample, sample)
        if sample.size < sample.population:
            term *= (1 - 1 / sample.population) / (1 - 1 / sample.size)
        return term

    def _unlikeness(self, left: _Sample, right: _Sample) -> float:
        """The mean of ``1 - k(x, y)`` over all pairs."""

        def tile_sum(pair: tuple[int, int]) -> float:
            (rows, lengths), (others, other_lengths) = left.tiles[pair[0]], right.tiles[pair[1]]
            exponents = products(rows, others)
            exponents -= lengths[:, None] / 2
            exponents -= other_lengths / 2
            np.minimum(exponents, 0, out=exponents)
            with np.errstate(over="ignore"):
                exponents *= 2 * self._gamma
            total = np.exp(exponents, out=exponents).sum(axis=1).sum(dtype=float)
            return total * (2 if left is right and pair[0] != pair[1] else 1)

        pairs = np.ndindex(len(left.tiles), len(right.tiles))
        needed = [(i, j) for i, j in pairs if left is not right or i <= j]
        return 1 - sum(parallel_map(tile_sum, needed)) / (left.size * right.size)
