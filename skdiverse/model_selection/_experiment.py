"""What both curves do: split once, choose training stimuli, fit, and score."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from skdiverse._engine.clustering.partition import Stimuli, count_of, find_stimuli
from skdiverse._engine.draws import Seed, draw_seed, sample_positions
from skdiverse._engine.parameters import check_labels
from skdiverse._engine.pools.containers import indexable, n_rows_of, pooled, read_rows
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.progress import progress, verbosity
from skdiverse._engine.threads import threads
from skdiverse.compose import TransformedSelector
from skdiverse.compose._trials import fit_on_stimuli, unread_rows
from skdiverse.model_selection._base import StimulusSplitter, is_seed
from skdiverse.model_selection._stimuli import features_and_responses, joined_by_copies
from skdiverse.selection import StratifiedSelector, SubsetSelector

PUBLISHED_SIZE = 6000  #: stimuli that Roth and Hebart train on

Examples = tuple[Any, Any]  #: some rows of X and of y, in memory


@dataclass(frozen=True)
class Experiment:
    """Stimuli, their responses, and a model to be judged on them."""

    estimator: Any
    scorer: Callable[..., float]
    X: Any
    y: Any
    groups: Any
    stimulus: str
    features: Pool
    stimuli: Stimuli
    strata: np.ndarray | None

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, scoring: Any, groups: Any, stimulus: str, strata: Any
    ) -> "Experiment":
        if y is None:
            raise ValueError("y is None, but a curve needs something for the estimator to predict.")
        if isinstance(scoring, list | tuple | set | dict):
            raise ValueError("A curve follows one score, so scoring must be a name or a scorer.")
        X, y = indexable(pooled(X)), indexable(pooled(y))
        features, responses = features_and_responses(X, y, stimulus, "stimulus")
        if strata is not None:
            names, codes = check_labels(strata, "strata", len(features))
            strata = names[codes]
        with threads():
            stimuli = joined_by_copies(find_stimuli(features, groups, stimulus), responses)
        scorer = check_scoring(estimator, scoring)
        return cls(estimator, scorer, X, y, groups, stimulus, features, stimuli, strata)

    @property
    def responses(self) -> Any:
        return self.y if self.stimulus == "X" else self.X

    def splitter(self, cv: Any, random_state: Seed, rng: np.random.Generator) -> Any:
        """A copy of one of our splitters that looks at the stimuli. Any other ``cv`` as it is."""
        seed = None if random_state is None else draw_seed(rng)
        if cv is None or isinstance(cv, type):  # check_cv would make None a plain KFold
            raise ValueError(f"cv must be a number, a splitter or a list of splits, not {cv!r}.")
        if isinstance(cv, list | tuple) and any(len(split) != 2 for split in cv):
            raise ValueError("cv must list pairs. For a single split, pass cv=[(train, test)].")
        if not isinstance(cv, StimulusSplitter):
            return check_cv(cv)
        if cv.split_on == "y" and self.stimulus == "X":
            raise ValueError(
                "cv splits on y, but the selectors would look at X. To decode, pass stimulus='y', "
                "which sets both."
            )
        cv = copy(cv)
        cv.split_on = self.stimulus
        if cv.random_state is None:
            cv.random_state = seed
        return cv

    def folds(self, splitter: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A mask of the rows that may be trained on, and one of the test rows, for each split."""
        of_row, number = self.stimuli.of_row, 0
        with warnings.catch_warnings():  # the splitter may ignore them, but this method does not
            warnings.filterwarnings("ignore", "The groups parameter is ignored", UserWarning)
            splits = splitter.split(self.X, self.y, self.groups)
        for number, sides in enumerate(splits, 1):
            train, test = np.zeros((2, len(of_row)), bool)
            train[sides[0]], test[sides[1]] = True, True
            # A splitter from elsewhere may part the trials of a stimulus, which would leak.
            is_tested = np.zeros(len(self.stimuli.first), bool)
            is_tested[of_row[test]] = True
            train &= ~is_tested[of_row]
            if not test.any() or not train.any():
                raise ValueError(
                    f"Split {number - 1} of cv has no test rows, or no training rows once the "
                    "other trials of its test stimuli are set aside."
                )
            yield train, test
        if not number:
            raise ValueError("cv gave no splits. If it is a generator, it is used up.")

    def stimuli_in(self, mask: np.ndarray) -> np.ndarray:
        """The numbers of the stimuli that have a row in the mask."""
        is_held = np.zeros(len(self.stimuli.first), bool)
        is_held[self.stimuli.of_row[mask]] = True
        return np.flatnonzero(is_held)

    def draw(
        self, mask: np.ndarray, held: np.ndarray, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The marked rows of at most ``size`` random stimuli, of the ``held`` that have any."""
        rows = self.stimuli.rows(held[sample_positions(len(held), size, rng)])
        return rows[mask[rows]]

    def test_rows(self, test: np.ndarray, size: Any, rng: np.random.Generator) -> np.ndarray:
        if size is None:
            return np.flatnonzero(test)
        count = count_of(size, "test_size", len(self.stimuli.first))
        return self.draw(test, self.stimuli_in(test), count, rng)

    def select(
        self, selector: SubsetSelector, train: np.ndarray, sizes: Sequence[int]
    ) -> Iterator[np.ndarray]:
        """Rows to train on, for each ascending size. The selector is shown training rows alone."""
        rows = np.flatnonzero(train)
        stimuli = Stimuli.from_keys(self.stimuli.of_row[rows])
        features = unread_rows(self.X if self.stimulus == "X" else self.y, rows)
        responses = unread_rows(self.responses, rows)
        strata = self.strata if _is_stratified(selector) else None
        extra = {} if strata is None else {"strata": strata[rows]}
        fitted = None
        for size in sizes:
            if fitted is None or not selector._is_nested:
                n_select = int(sizes[-1] if selector._is_nested else size)
                sized = clone(selector).set_params(n_select=n_select)
                fitted = fit_on_stimuli(sized, stimuli, features, responses, **extra)
            if isinstance(fitted, StratifiedSelector):  # its clustering serves the other sizes
                extra = {"strata": fitted.strata_[stimuli.of_row]}
            yield rows[stimuli.rows(fitted.order_[:size])]

    def examples(self, rows: np.ndarray) -> Examples:
        return read_rows(self.X, rows), read_rows(self.y, rows)

    def scores(self, train: Examples, tests: Sequence[Examples]) -> list[float]:
        """Fit a fresh copy of the estimator once, and score it on each test set."""
        model = clone(self.estimator).fit(*train)
        scores = [float(self.scorer(model, *test)) for test in tests]
        for score, (test_X, _) in zip(scores, tests, strict=True):
            if np.isnan(score):  # it would spread to the mean at every point
                raise ValueError(
                    f"The score is NaN in a split that tests on {n_rows_of(test_X)} of the rows. "
                    "If that is too few, remove the outliers that form a group of their own, or "
                    "use ClusterKFold."
                )
        return scores


def _is_stratified(selector: SubsetSelector) -> bool:
    if isinstance(selector, TransformedSelector):
        return _is_stratified(selector.selector)
    return isinstance(selector, StratifiedSelector)


def repeats_of(
    selector: SubsetSelector, n_repeats: int, rng: np.random.Generator
) -> list[SubsetSelector]:
    """A copy for each repeat, with seeds that count up from the selector's own if it has one."""
    drawn = draw_seed(rng)
    first = selector.random_state if is_seed(selector.random_state) else drawn
    assert isinstance(first, Integral)
    return [clone(selector).set_params(random_state=int(first) + i) for i in range(n_repeats)]


def run(jobs: Sequence[Callable[[], Any]], n_jobs: int | None, verbose: bool, label: str) -> list:
    """Call each job through joblib. Threads are preferred, since they share the pool."""
    n_threads = effective_n_jobs(n_jobs)
    n_workers = min(n_threads, len(jobs))
    share = n_threads // n_workers if n_workers > 1 else None
    parallel = Parallel(n_workers, prefer="threads", return_as="generator")
    results = []
    with verbosity(verbose), progress(len(jobs), label, unit="job") as advance:
        for result in parallel(delayed(_on_threads)(job, share) for job in jobs):
            results.append(result)
            advance(1)
    return results


def _on_threads(job: Callable[[], Any], count: int | None) -> Any:
    with nullcontext() if count is None else threads(count):
        return job()
