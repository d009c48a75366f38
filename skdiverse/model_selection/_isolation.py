"""The "tau" split of LAION-fMRI: test stimuli far from the training ones, yet like them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skdiverse._engine.clustering.partition import Stimuli, count_of, find_stimuli
from skdiverse._engine.draws import Seed
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool, view_of
from skdiverse._engine.threads import parallel_map, threads
from skdiverse.model_selection._base import Split, StimulusSplitter
from skdiverse.model_selection._directions import Directions
from skdiverse.model_selection._matching import closest_to_zero
from skdiverse.model_selection._stimuli import joined_by_copies

MAX_ROWS = 250_000
_MAX_SPARSE_VALUES = 2**28


class IsolationSplit(StimulusSplitter):
    """One test set, far from the training rows yet matched to them in distribution.

    A random split rewards a model for remembering near-copies of its test stimuli, and holding
    out clusters changes the distribution. This split does neither.

    Rows are centred and scaled to unit length. A stimulus's *isolation* is the rank of its cosine
    distance to the nearest other stimulus. For each of 15 percentiles, a test set is drawn from
    the stimuli that are at least that isolated, and annealed to bring its mean close to that of
    the training set (the linear MMD²). The split whose MMD² is closest to that of a random split
    is kept. With the default ``test_size`` the percentiles run from 50 to 78. Others are tried,
    below or between them, if none of those comes within 5%.

    Time grows with the square of the rows, so more than 250,000 distinct rows are refused.
    The candidates, as a rule half of the stimuli, are held in memory.

    Parameters
    ----------
    test_size : int or float, default=0.2
        A count of stimuli, or a share of them, rounded up. Each comes with all of its trials.
    spaces : sequence of int or None, default=None
        If several feature spaces stand side by side in the columns, the width of each. They then
        weigh the same, and a stimulus's isolation is the lowest of its ranks in them.
    split_on, random_state, n_jobs
        See `ClusterKFold`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> train, test = next(IsolationSplit(random_state=0).split(load_digits().data))
    >>> len(train), len(test)
    (1437, 360)
    """

    def __init__(
        self,
        test_size: int | float = 0.2,
        *,
        spaces: Sequence[int] | None = None,
        split_on: str = "X",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(split_on, random_state, n_jobs)
        count_of(test_size, "test_size", 1)
        self.test_size = test_size
        self.spaces = spaces

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1. The arguments are ignored."""
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """As `ClusterKFold.split`, but it yields once."""
        found = self.search(X, y, groups)
        yield found.train, found.test

    def search(self, X: Any, y: Any = None, groups: Any = None) -> Bunch:
        """Find the split as `split` does, and show how it was chosen.

        Returns
        -------
        Bunch
            With these fields:

            - ``train``, ``test``: ndarray.
            - ``isolation``: ndarray of shape (n_samples,). The percentile of each row's stimulus,
              from 0 to 100.
            - ``percentile``, ``mmd_ratio``: float. The least isolation allowed in the test set,
              and the split's MMD² as a multiple of the mean MMD² of random splits.
            - ``percentiles``, ``mmd_ratios``: ndarray. The same for every split that was tried.
        """
        (pool, responses), rng = self._features_and_responses(X, y), self._rng()
        widths = self._widths(pool.shape[1])
        with threads(self.n_jobs):
            identical = self._identical_rows(pool)
            stimuli = joined_by_copies(identical.joined_by(groups), responses)
            n_stimuli = len(stimuli.first)
            n_test = count_of(self.test_size, "test_size", n_stimuli)
            if n_test >= n_stimuli:
                raise ValueError(
                    f"test_size={self.test_size} leaves none of {n_stimuli} distinct stimuli to "
                    "train on. Identical rows are one stimulus, and so are the rows of a group."
                )
            directions = Directions.of(
                view_of(pool, identical.first), stimuli.of_row[identical.first], widths
            )
            ranked = _most_isolated_first(directions.nearest_other(), rng)
            attempts = _sweep(directions, ranked, n_test, rng)
        best = min(attempts, key=_mismatch)
        is_test = np.isin(np.arange(n_stimuli), ranked[best.test])
        return Bunch(
            train=stimuli.rows(~is_test),
            test=stimuli.rows(is_test),
            isolation=100 * np.argsort(ranked[::-1])[stimuli.of_row] / (n_stimuli - 1),
            percentile=100 * (n_stimuli - best.n_candidates) / n_stimuli,
            mmd_ratio=best.mmd_ratio,
            percentiles=np.array([100 * (1 - a.n_candidates / n_stimuli) for a in attempts]),
            mmd_ratios=np.array([attempt.mmd_ratio for attempt in attempts]),
        )

    def _widths(self, n_features: int) -> list[int]:
        if self.spaces is None:
            return [n_features]
        widths = [check_count(width, "Each of spaces") for width in np.ravel(self.spaces).tolist()]
        if sum(widths) != n_features:
            raise ValueError(
                f"spaces adds up to {sum(widths)} columns, but {self.split_on} has {n_features}."
            )
        return widths

    def _identical_rows(self, pool: Pool) -> Stimuli:
        """Refuses a pool that is too large, as a rule after reading only the start of it."""
        start = pool[: 2 * MAX_ROWS]
        identical = find_stimuli(start, name=self.split_on)
        if len(identical.first) <= MAX_ROWS and len(start) < len(pool):
            identical = Stimuli.from_keys(fingerprints(pool, self.split_on))
        if len(identical.first) > MAX_ROWS:
            raise ValueError(
                f"IsolationSplit compares all pairs of rows, so it takes at most {MAX_ROWS:,} "
                f"distinct ones, and {self.split_on} has more. Split a selected subset, or use "
                "ClusterKFold."
            )
        if (
            sparse.issparse(pool.empty)
            and len(identical.first) * pool.shape[1] > _MAX_SPARSE_VALUES
        ):
            raise ValueError(
                f"IsolationSplit centres the rows, which would turn a sparse {self.split_on} into "
                f"over {_MAX_SPARSE_VALUES:,} values. Reduce its columns first, with TruncatedSVD."
            )
        return identical


def _most_isolated_first(similarity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order the stimuli by their lowest rank in any space, with ties in random order."""
    shuffled = rng.permutation(similarity.shape[1])
    ranks = np.argsort(np.argsort(-similarity[:, shuffled], kind="stable"))
    return shuffled[np.argsort(ranks.min(axis=0), kind="stable")[::-1]]


class _Attempt(NamedTuple):
    n_candidates: int
    mmd_ratio: float
    test: np.ndarray  #: places among the candidates


def _sweep(
    directions: Directions, ranked: np.ndarray, n_test: int, rng: np.random.Generator
) -> list[_Attempt]:
    """Test sets from ever fewer of the most isolated stimuli."""
    n_stimuli = len(ranked)
    mean, variance = directions.mean_and_variance()
    # The MMD² of a split is a constant times |sum of its centred test rows|². This is the mean
    # of the latter over random splits.
    by_chance = max(variance * n_test * (1 - n_test / n_stimuli), 1e-30)

    def attempt(job: tuple[int, np.random.Generator]) -> _Attempt:
        test, squared = closest_to_zero(candidates[: job[0]], n_test, job[1])
        return _Attempt(int(job[0]), squared / by_chance, test)

    attempts: list[_Attempt] = []
    # Candidates are held in memory, so lower percentiles are tried only as far as is needed.
    for percentiles in (np.arange(50, 80, 2), *np.arange(45, -1, -5).reshape(-1, 2)):
        # 80 would leave only the test set. That holds at any test_size if they are stretched.
        counts = np.unique(n_stimuli - percentiles * (n_stimuli - n_test) // 80)
        candidates = directions.take(ranked[: counts[-1]])
        candidates -= mean
        attempts += parallel_map(attempt, list(zip(counts, rng.spawn(len(counts)), strict=True)))
        if matched := [found.n_candidates for found in attempts if found.mmd_ratio <= 1]:
            break

    # The ratio can leap from one percentile to the next, so bisect where it crosses 1.
    enough = min(matched, default=n_test)
    too_few = max((a.n_candidates for a in attempts if a.n_candidates < enough), default=n_test - 1)
    while enough - too_few > 1 and min(map(_mismatch, attempts)) > np.log(1.05):
        middle = (enough + too_few) // 2
        attempts.append(attempt((middle, rng)))
        enough, too_few = (middle, too_few) if attempts[-1].mmd_ratio <= 1 else (enough, middle)
    return sorted(attempts, key=lambda found: -found.n_candidates)


def _mismatch(attempt: _Attempt) -> float:
    return abs(np.log(max(attempt.mmd_ratio, 1e-12)))
