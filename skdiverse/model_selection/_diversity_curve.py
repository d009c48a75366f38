"""Test score against the number of groups that a training set of one size is drawn from."""

import warnings
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.clustering.partition import count_of
from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.parameters import check_count
from skdiverse.model_selection._clusters import LeaveClusterGroupOut, other_groups
from skdiverse.model_selection._experiment import PUBLISHED_SIZE, Experiment, repeats_of, run
from skdiverse.model_selection._score_curve import ScoreCurve
from skdiverse.selection import SubsetSelector


def diversity_curve(
    estimator: Any,
    X: Any,
    y: Any,
    selector: SubsetSelector | None = None,
    *,
    train_size: int | float | None = None,
    cv: Any = 6,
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
    """How well a model generalises to a held-out group, from one, two or more of the others.

    The training set keeps its size, so any rise is owed to its diversity. This is Roth and
    Hebart's Figure 2D. In each repeat, every group is trained on equally often.

    Parameters
    ----------
    estimator : estimator
    X, y : array-like, sparse matrix or Pool
        As ``estimator.fit`` takes them.
    selector : selector or None, default=None
        Chooses the training stimuli from the groups; at random by default.
    train_size : int, float or None, default=None
        Stimuli to train on, or a share of them all. Groups that hold fewer are used whole, with a
        warning. The default is the selector's ``n_select`` if that is a count, or else the
        ``train_size`` of ``cv``, or else what the smallest group can supply, up to 6,000. (That
        is raised to a quarter of the median group, so that a few stray rows do not set it.)
    cv : int, splitter or iterable of (train, test), default=6
        An int means `LeaveClusterGroupOut`. The test sets are the groups, so they must not overlap.
    scoring, groups, stimulus, strata, test_size, n_repeats, random_state, n_jobs, verbose
        See `selection_curve`.

    Returns
    -------
    ScoreCurve
        With one strategy, named "random" or after the selector's class.
        `skdiverse.inspection.DiversityCurveDisplay` plots it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skdiverse.datasets import make_gmm_pool, make_responses
    >>> X, _ = make_gmm_pool(1200, n_clusters=24, n_features=16, random_state=0)
    >>> y = make_responses(X, random_state=1)
    >>> curve = diversity_curve(Ridge(), X, y, cv=4, train_size=100, random_state=0)
    >>> curve.x, np.diff(curve.mean("random")) > 0
    (array([1, 2, 3]), array([ True,  True]))
    """
    check_count(n_repeats, "n_repeats")
    if not isinstance(selector, SubsetSelector | None):
        raise ValueError(f"selector must be a selector or None, not {selector!r}.")
    if train_size is None and selector is not None and isinstance(selector.n_select, Integral):
        train_size = selector.n_select
    experiment = Experiment.of(estimator, X, y, scoring, groups, stimulus, strata)
    rng = generator(random_state)
    cv = LeaveClusterGroupOut(int(cv)) if isinstance(cv, Integral) else cv
    cv = experiment.splitter(cv, random_state, rng)
    if isinstance(cv, LeaveClusterGroupOut):  # a copy; the groups are needed whole
        train_size = cv.train_size if train_size is None else train_size
        test_size = test_size if cv.test_size is None else cv.test_size
        cv.n_train_groups = cv.train_size = cv.test_size = None
    trains, group = _groups(experiment, cv)
    n_groups = len(trains)
    tests = [experiment.test_rows(group == g, test_size, rng) for g in range(n_groups)]
    size = _size(experiment, train_size, group, n_groups)

    selectors = [None] * n_repeats if selector is None else repeats_of(selector, n_repeats, rng)
    others = [other_groups(n_groups, rng) for _ in range(n_repeats)]
    jobs = [
        partial(
            _scores,
            experiment,
            selectors[repeat],
            size,
            _Split(trains[split], tests[split], group, others[repeat][split]),
            draw_seed(rng),
        )
        for repeat, split in product(range(n_repeats), range(n_groups))
    ]
    results = run(jobs, n_jobs, verbose, "diversity curve")
    by_count = np.reshape(results, (n_repeats, n_groups, -1, 2))
    scores, n_train = by_count.transpose(3, 2, 0, 1)
    n_train = n_train.astype(np.intp)
    if n_train.min() < size:
        warnings.warn(
            f"{(n_train < size).sum()} of {n_train.size} fits had fewer than {size} stimuli to "
            f"train on, and used them all. Part of the rise may be owed to size; "
            f"train_size={n_train.min()} would rule that out.",
            stacklevel=2,
        )
    name = "random" if selector is None else type(selector).__name__
    return ScoreCurve(np.arange(1, n_groups), "groups", {name: scores}, {name: n_train})


def _groups(experiment: Experiment, splitter: Any) -> tuple[list[np.ndarray], np.ndarray]:
    """Each split's training mask, and for each row the split that tests it, or -1."""
    trains, group = [], np.full(len(experiment.features), -1, np.int32)
    for split, (train, test) in enumerate(experiment.folds(splitter)):
        if (group[test] >= 0).any():
            raise ValueError("The test sets of cv are the groups, so they must not overlap.")
        trains.append(train)
        group[test] = split
    if len(trains) < 2:
        raise ValueError("The test sets of cv are the groups, so it needs at least 2 splits.")
    for split, train in enumerate(trains):
        if np.count_nonzero(np.bincount(group[train] + 1)[1:]) < len(trains) - 1:
            raise ValueError(
                f"The test sets of cv are the groups, but split {split} does not train on rows "
                "of all the others."
            )
    return trains, group


def _size(experiment: Experiment, train_size: Any, group: np.ndarray, n_groups: int) -> int:
    if train_size is not None:
        return count_of(train_size, "train_size", len(experiment.stimuli.first))
    sizes = [len(experiment.stimuli_in(group == g)) for g in range(n_groups)]
    return min(max(min(sizes), int(np.median(sizes)) // 4), PUBLISHED_SIZE)


class _Split(NamedTuple):
    train: np.ndarray  #: a mask
    test: np.ndarray  #: positions
    group: np.ndarray  #: of each row
    others: np.ndarray  #: the training groups, in the order in which they join


def _scores(
    experiment: Experiment, selector: SubsetSelector | None, size: int, split: _Split, seed: int
) -> list[tuple[float, int]]:
    """For each number of groups, a score and the number of stimuli behind it."""
    rng, test = np.random.default_rng(seed), experiment.examples(split.test)
    train, found = np.zeros_like(split.train), []
    for joining in split.others:
        train |= split.train & (split.group == joining)
        held = experiment.stimuli_in(train)
        if selector is None or len(held) <= size:
            rows = experiment.draw(train, held, size, rng)
        else:
            rows = next(experiment.select(selector, train, [size]))
        (score,) = experiment.scores(experiment.examples(rows), [test])
        found.append((score, min(size, len(held))))
    return found
