"""How hard a split is: how far its test rows lie from the training rows, and how unlike them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.clustering.partition import find_stimuli
from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.draws import Seed, generator, sample_positions
from skdiverse._engine.parameters import check_choice, check_count
from skdiverse._engine.pools.pool import Block, Pool, as_pool, view_of
from skdiverse._engine.threads import threads
from skdiverse.metrics._inputs import positions_of
from skdiverse.metrics._mmd import mmd
from skdiverse.model_selection._directions import centred_directions


@dataclass(frozen=True, repr=False, eq=False)
class SplitDiagnosis:
    """What `diagnose_split` finds. It prints as a summary.

    Attributes
    ----------
    rows : ndarray
        Positions of the test rows.
    distances : ndarray
        From each of them to its nearest training row.
    nearest : ndarray
        The position of that row.
    random_distances : ndarray
        The same distances in one random split.
    mmd : float
        The maximum mean discrepancy between the test rows and the training rows.
    random_mmds : ndarray of shape (n_random,)
        The same in each random split.
    n_leaked : int
        Test rows whose stimulus is also trained on. It should be 0.
    """

    rows: np.ndarray
    distances: np.ndarray
    nearest: np.ndarray
    random_distances: np.ndarray
    mmd: float
    random_mmds: np.ndarray
    n_leaked: int

    @property
    def mmd_ratio(self) -> float:
        """MMD² as a multiple of its mean in random splits. Near 1, the two sides are matched."""
        by_chance = float(np.mean(self.random_mmds**2))
        return self.mmd**2 / by_chance if by_chance else np.inf if self.mmd else 1.0

    def __repr__(self) -> str:
        return (
            f"Median distance to the nearest training row: {np.median(self.distances):.3g} "
            f"(random split: {np.median(self.random_distances):.3g})\n"
            f"MMD: {self.mmd:.3g} (random splits: {self.random_mmds.min():.3g} to "
            f"{self.random_mmds.max():.3g}); its square is {self.mmd_ratio:,.2f} times theirs\n"
            f"Test rows whose stimulus is trained on: {self.n_leaked}"
        )


def diagnose_split(
    X: Any,
    train: Any,
    test: Any,
    *,
    groups: Any = None,
    metric: str = "euclidean",
    kernel: str = "linear",
    n_random: int = 20,
    max_rows: int = 10_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> SplitDiagnosis:
    """Compare any split with random splits of the same rows, in the same proportion.

    Short distances mean that a model can score by memory. A high MMD means that it is tested on
    another distribution. The random splits never part the trials of a stimulus.

    Parameters
    ----------
    X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The features of the stimuli. In decoding, that is the estimator's ``y``.
    train, test : array-like
        Positions in ``X``, or masks over it.
    groups : array-like of shape (n_samples,), default=None
        The stimulus of each row. Identical rows are one stimulus in any case.
    metric : {"euclidean", "cosine", "centered-cosine"}, default="euclidean"
        "cosine" is the Euclidean distance between rows scaled to unit length. "centered-cosine"
        subtracts the mean row first, as `IsolationSplit` does.
    kernel : {"linear", "rbf"}, default="linear"
        See `skdiverse.metrics.mmd`. "linear" compares the means, as LAION-fMRI does.
    n_random : int, default=20
    max_rows : int, default=10_000
        Distances are measured for at most this many random test rows.
    random_state : int, RandomState or None, default=0
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Returns
    -------
    SplitDiagnosis

    Examples
    --------
    >>> found = diagnose_split([[0], [1], [2], [10], [12]], train=[0, 1, 2], test=[3, 4])
    >>> found.distances, found.mmd, found.mmd_ratio > 1
    (array([ 8., 10.]), 10.0, True)
    """
    check_choice(metric, "metric", ("euclidean", "cosine", "centered-cosine"))
    check_choice(kernel, "kernel", ("linear", "rbf"))
    check_count(n_random, "n_random")
    check_count(max_rows, "max_rows")
    pool, rng = as_pool(X), generator(random_state)
    train, test = _positions(train, "train", len(pool)), _positions(test, "test", len(pool))
    with threads(n_jobs):
        pool = pool.under("cosine") if metric == "cosine" else pool
        stimuli = find_stimuli(pool, groups)
        if metric == "centered-cosine":
            pool = centred_directions(pool, [slice(None)])
        sides = np.zeros((n_random + 2, len(pool)), bool)  # training rows, then each test set
        sides[0, train], sides[1, test] = True, True
        used = sides[0] | sides[1]
        among = np.flatnonzero(np.bincount(stimuli.of_row[used]))
        if len(among) < 2:
            raise ValueError("train and test hold one stimulus, which no random split could part.")
        n_test = np.clip(
            round(len(among) * len(test) / (len(train) + len(test))), 1, len(among) - 1
        )
        for side in sides[2:]:
            side[stimuli.rows(rng.choice(among, n_test, replace=False, shuffle=False))] = True
        sides &= used
        own, *by_chance = _discrepancies(pool, sides, kernel)
        random_split = np.flatnonzero(used & ~sides[-1]), np.flatnonzero(sides[-1])
        return SplitDiagnosis(
            *_nearest_training_rows(pool, train, test, max_rows, rng),
            random_distances=_nearest_training_rows(pool, *random_split, max_rows, rng)[1],
            mmd=float(own),
            random_mmds=np.array(by_chance),
            n_leaked=int(np.isin(stimuli.of_row[test], stimuli.of_row[train]).sum()),
        )


def _discrepancies(pool: Pool, sides: np.ndarray, kernel: str) -> np.ndarray:
    """Between the first two sides, then between each other side and the rest of those two."""
    used = sides[0] | sides[1]
    if kernel == "rbf":
        splits = [(sides[0], sides[1]), *((used & ~test, test) for test in sides[2:])]
        return np.array([mmd(pool[test], pool[train]) for train, test in splits])
    frame, masks = Frame.of(pool), np.vstack([sides, used])
    sums = sum(pool.map(partial(_block_sums, frame), masks.T), np.zeros(()))
    counts = np.count_nonzero(masks, axis=1)[:, None]
    others = np.vstack([sums[0] / counts[0], (sums[-1] - sums[2:-1]) / (counts[-1] - counts[2:-1])])
    return np.linalg.norm(sums[1:-1] / counts[1:-1] - others, axis=1) / frame.scale


def _block_sums(frame: Frame, block: Block, masks: np.ndarray) -> np.ndarray:
    """The sum of the rows that each column of ``masks`` marks."""
    tiles = block.tiles(block.cached_rows)
    products = (
        masks[tile].T.astype(float) @ frame.place(rows, dtype=float) for tile, rows in tiles
    )
    return sum(products, np.zeros(()))


def _positions(side: Any, name: str, n_rows: int) -> np.ndarray:
    if (positions := positions_of(side, n_rows, name)) is None:
        raise ValueError(f"{name} must be positions in X, or a mask over its rows.")
    return np.flatnonzero(np.bincount(positions))


def _nearest_training_rows(
    pool: Pool, train: np.ndarray, test: np.ndarray, max_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = test[sample_positions(len(test), max_rows, rng)]
    nearest, squared = k_nearest(view_of(pool, train), pool.take(rows), 1)
    return rows, np.sqrt(squared[:, 0]), train[nearest[:, 0]]
