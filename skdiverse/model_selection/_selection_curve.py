"""Test score against the size of the training set, for each way of choosing it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from skdiverse._engine.clustering.partition import count_of
from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.parameters import check_count
from skdiverse.model_selection._clusters import ClusterKFold, LeaveClusterGroupOut
from skdiverse.model_selection._experiment import PUBLISHED_SIZE, Experiment, repeats_of, run
from skdiverse.model_selection._fixed_set import FixedSet
from skdiverse.model_selection._score_curve import ScoreCurve
from skdiverse.selection import SubsetSelector


@dataclass
class _Training:
    """Rows to choose from, and every split that has them as its training side."""

    mask: np.ndarray
    n_stimuli: int
    splits: list[int] = field(default_factory=list)
    tests: list[np.ndarray] = field(default_factory=list)


def selection_curve(
    selectors: Any,
    estimator: Any,
    X: Any,
    y: Any,
    sizes: Sequence[int | float] | None = None,
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    stimulus: str = "X",
    strata: Any = None,
    test_size: int | float | None = 10_000,
    n_repeats: int = 3,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ScoreCurve:
    """How well a model generalises from subsets of each size, for each way of choosing them.

    In each split, a selector chooses among the training stimuli, a copy of ``estimator`` is fitted
    on all trials of those, and it is scored on the test rows. Neither sees a held-out row.

    The data is split once. Splits with the same training rows share their fits, and where a
    selector's first picks are its smaller selections, one fit of it serves all sizes.

    Parameters
    ----------
    selectors : dict of str to selector or fixed set, list of selectors, or one selector
        A selector's own ``n_select`` is ignored. A *fixed set* is positions in ``X``, a mask over
        its rows, or a tuple ``(X, y)`` from elsewhere. In each split, it loses its rows that are
        not on the training side; a row from elsewhere goes with its nearest row in the pool.
    estimator : estimator
    X, y : array-like, sparse matrix or Pool
        As ``estimator.fit`` takes them.
    sizes : sequence of int or float, default=None
        Numbers of stimuli to train on, or shares of all stimuli. A fixed set is drawn from at
        random, and scores NaN where it is too small. By default, every strategy gets the size
        that the (smallest) fixed set has in each split; with none, five sizes up to 6,000.
    cv : int, splitter or iterable of (train, test), default=5
        An int means `ClusterKFold`. If a split parts the trials of a stimulus, those on its
        training side are dropped. The ``train_size`` of a `LeaveClusterGroupOut` only caps the
        default ``sizes``: the strategies choose from the whole training groups.
    scoring : str, callable or None, default=None
        As in `sklearn.model_selection.cross_val_score`.
    groups : array-like of shape (n_samples,), default=None
        The stimulus of each row. Identical rows of features, in ``X`` or in ``y``, are one
        stimulus in any case: see `ClusterKFold.split`.
    stimulus : {"X", "y"}, default="X"
        Which array holds the features of the stimuli: "X" in encoding, "y" in decoding. The
        selectors look at it, and so does ``cv`` if it is one of this package's.
    strata : array-like of shape (n_samples,), default=None
        For any `StratifiedSelector`, which otherwise clusters each training side.
    test_size : int, float or None, default=10_000
        Score on at most this many random test stimuli in each split, or on all if None.
    n_repeats : int, default=3
        Selections to make in each split. A seeded selector's seeds count up from its own.
    random_state : int, RandomState or None, default=None
        Seeds the splitter and the selectors that have no seed, and all other draws.
    n_jobs : int or None, default=None
        joblib workers, which are threads unless `joblib.parallel_config` says otherwise.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    ScoreCurve
        `skdiverse.inspection.SelectionCurveDisplay` plots it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skdiverse import KCenterSelector, RandomSelector
    >>> from skdiverse.datasets import make_gmm_pool, make_responses
    >>> X, _ = make_gmm_pool(2000, n_features=32, tail=1.5, random_state=0)
    >>> selectors = {"random": RandomSelector(), "k-center": KCenterSelector()}
    >>> y = make_responses(X, random_state=1)
    >>> curve = selection_curve(selectors, Ridge(), X, y, [50, 400], random_state=0)
    >>> curve.scores["random"].shape  # sizes, repeats, splits
    (2, 3, 5)
    >>> curve.mean("k-center") > curve.mean("random")
    array([ True,  True])
    """
    check_count(n_repeats, "n_repeats")
    experiment = Experiment.of(estimator, X, y, scoring, groups, stimulus, strata)
    strategies = {
        name: given if isinstance(given, SubsetSelector) else FixedSet.of(given, name, experiment)
        for name, given in _named(selectors).items()
    }
    most = n_stimuli = len(experiment.stimuli.first)
    counts = None if sizes is None else _counts(sizes, n_stimuli)
    rng = generator(random_state)
    cv = ClusterKFold(int(cv)) if isinstance(cv, Integral) else cv
    splitter = experiment.splitter(cv, random_state, rng)
    if isinstance(splitter, LeaveClusterGroupOut) and splitter.train_size is not None:
        # Its random draw would leave the strategies no choice, and thin out a fixed set.
        most, splitter.train_size = count_of(splitter.train_size, "train_size", n_stimuli), None
    trainings = _trainings(experiment, splitter, test_size, rng)
    plans = _sizes_by_training(counts, most, strategies, trainings)

    shape = (plans.shape[1], n_repeats, sum(len(training.splits) for training in trainings))
    scores = {name: np.full(shape, np.nan) for name in strategies}
    n_train = {name: np.zeros(shape, np.intp) for name in strategies}
    jobs, places = [], []
    for name, strategy in strategies.items():
        choosers: Sequence[SubsetSelector | FixedSet] = (
            [strategy] * n_repeats
            if isinstance(strategy, FixedSet)
            else repeats_of(strategy, n_repeats, rng)
        )
        for repeat, chooser in enumerate(choosers):
            for training, plan in zip(trainings, plans, strict=True):
                jobs.append(partial(_score, experiment, chooser, training, plan, draw_seed(rng)))
                places.append((name, repeat, training.splits, plan))
    results = run(jobs, n_jobs, verbose, "selection curve")
    for (name, repeat, splits, plan), found in zip(places, results, strict=True):
        for point, by_split in enumerate(found):
            scores[name][point, repeat, splits] = by_split
            n_train[name][point, repeat, splits] = plan[point]
    weights = [len(training.splits) for training in trainings]
    x = np.average(plans, axis=0, weights=weights).round().astype(int)
    return ScoreCurve(x, "stimuli", scores, n_train)


def _named(selectors: Any) -> Mapping[str, Any]:
    if not isinstance(selectors, Mapping):
        listed = list(selectors) if isinstance(selectors, list | tuple) else [selectors]
        if not all(isinstance(selector, SubsetSelector) for selector in listed):
            raise ValueError(
                "selectors must be a selector, a list of them, or a dict of names to selectors "
                "and fixed sets."
            )
        for name_of in (lambda selector: type(selector).__name__, repr):
            selectors = {name_of(selector): selector for selector in listed}
            if len(selectors) == len(listed):
                break
    if not selectors:
        raise ValueError("selectors is empty.")
    return selectors


def _counts(sizes: Any, n_stimuli: int) -> np.ndarray:
    listed = list(sizes) if np.iterable(sizes) else [sizes]
    if not listed:
        raise ValueError("sizes is empty.")
    return np.unique([count_of(size, "Each of sizes", n_stimuli) for size in listed])


def _trainings(
    experiment: Experiment, splitter: Any, test_size: Any, rng: np.random.Generator
) -> list[_Training]:
    trainings: list[_Training] = []
    for split, (train, test) in enumerate(experiment.folds(splitter)):
        same = next((known for known in trainings if np.array_equal(known.mask, train)), None)
        if same is None:
            trainings.append(same := _Training(train, len(experiment.stimuli_in(train))))
        same.splits.append(split)
        same.tests.append(experiment.test_rows(test, test_size, rng))
    return trainings


def _sizes_by_training(
    counts: np.ndarray | None, most: int, strategies: dict[str, Any], trainings: list[_Training]
) -> np.ndarray:
    """A row of ascending sizes for each training side, checked before any long fit starts."""
    room = np.array([training.n_stimuli for training in trainings])
    left = {
        name: np.array([len(strategy.usable(training.mask)) for training in trainings])
        for name, strategy in strategies.items()
        if isinstance(strategy, FixedSet)
    }
    for name, usable in left.items():
        if usable.min() < (1 if counts is None else counts[0]):
            raise ValueError(
                f"{name!r} has only {usable.min()} stimuli on the training side of split "
                f"{trainings[usable.argmin()].splits[0]}, which is too few for any size."
            )
    if counts is None and left:
        return np.min([room, *left.values()], axis=0).clip(max=most)[:, None]
    if counts is None:
        largest = min(room.min(), most, PUBLISHED_SIZE)
        counts = np.unique(np.ceil(largest / 2 ** np.arange(5)).astype(int))
    if counts[-1] > room.min() and len(left) < len(strategies):
        raise ValueError(
            f"sizes goes up to {counts[-1]}, but split {trainings[room.argmin()].splits[0]} has "
            f"only {room.min()} distinct stimuli to train on."
        )
    return np.tile(counts, (len(trainings), 1))


def _score(
    experiment: Experiment,
    chooser: SubsetSelector | FixedSet,
    training: _Training,
    sizes: Sequence[int],
    seed: int,
) -> list[list[float]]:
    """For each size that can be met, a score for each split of this training side."""
    if isinstance(chooser, FixedSet):
        subsets = chooser.draws(training.mask, sizes, seed)
    else:
        subsets = map(experiment.examples, experiment.select(chooser, training.mask, sizes))
    tests = [experiment.examples(rows) for rows in training.tests]
    return [experiment.scores(subset, tests) for subset in subsets]
