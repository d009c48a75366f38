from typing import ClassVar

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiverse import (
    GreedyEDSelector,
    KCenterSelector,
    KMeansSelector,
    MarginSelector,
    RandomSelector,
    StratifiedSelector,
    SubsetEstimator,
    TransformedSelector,
)
from skdiverse.datasets import load_pool, make_gmm_pool, make_responses
from skdiverse.model_selection import (
    ClusterKFold,
    LeaveClusterGroupOut,
    ScoreCurve,
    _clusters,
    diversity_curve,
    selection_curve,
)

X, BLOB = make_gmm_pool(360, n_clusters=4, n_features=6, random_state=0)
Y = make_responses(X, n_targets=3, random_state=1)
SHOWN = np.random.default_rng(0).permutation(np.repeat(np.arange(360), 1 + np.arange(360) % 3))
TRIALS, TRIAL_Y = X[SHOWN], make_responses(X[SHOWN], n_targets=3, random_state=1)
ONCE = {"n_repeats": 1, "random_state": 0}


class Spy(TransformerMixin, BaseEstimator):
    """Logs the first column of whatever it is fitted on, which tells the rows apart."""

    log: ClassVar = []

    def fit(self, X, y=None):
        self.log.append({*np.asarray(X)[:, 0], *np.asarray(y)[:, 0]})
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return np.asarray(X)


class SpySelector(KCenterSelector):
    def fit(self, X, y=None, **masks):
        Spy().fit(X, y)
        return super().fit(X, y, **masks)


class Memoriser(BaseEstimator):
    """Its score is a property of its training set."""

    def __init__(self, report=len):
        self.report = report

    def fit(self, X, y):
        self.X_ = X
        return self

    def score(self, X, y):
        return self.report(self.X_)


@pytest.mark.parametrize(("features", "stimulus"), ["XX", "yy", "yX"])
@pytest.mark.parametrize("cv", [ClusterKFold(3), LeaveClusterGroupOut(4), KFold(3)])
@pytest.mark.parametrize("curve", ["selection", "diversity"])
def test_no_selector_or_fitted_step_sees_a_held_out_row(curve, cv, features, stimulus):
    n_checked = []

    def check_and_forget(model, X_test, y_test):
        assert len(Spy.log) >= 1
        assert not {*X_test[:, 0], *y_test[:, 0]} & set().union(*Spy.log)
        n_checked.append(len(Spy.log))
        Spy.log.clear()
        return 0

    Spy.log.clear()
    data = (TRIALS, TRIAL_Y) if features == "X" else (TRIAL_Y, TRIALS)
    model, selector = make_pipeline(Spy(), Ridge()), TransformedSelector(Spy(), SpySelector(20))
    options = {"cv": cv, "scoring": check_and_forget, "stimulus": stimulus, **ONCE}
    if curve == "selection":
        again = TRIALS[::2].astype(float), make_responses(TRIALS[::2], n_targets=3, random_state=2)
        outside = again if features == "X" else again[::-1]
        strategies = {"selector": selector, "inside": np.arange(400), "outside": outside}
        selection_curve(strategies, model, *data, [20], **options)
    else:
        diversity_curve(model, *data, selector, **options)
    assert max(n_checked) == 3  # the selector's transformer, the selector, and the model's step


@pytest.mark.parametrize(
    "selector",
    [
        RandomSelector(),
        KMeansSelector(),
        KCenterSelector(),
        GreedyEDSelector(),
        GreedyEDSelector(init="k-means"),
        MarginSelector(n_initial=10, batch_size=7),
    ],
    ids=repr,
)
@pytest.mark.parametrize("stimulus", ["X", "y"])
def test_scores_equal_a_plain_loop(selector, stimulus):
    data = (TRIALS, TRIAL_Y) if stimulus == "X" else (TRIAL_Y, TRIALS)
    selector = clone(selector).set_params(random_state=5)
    options = {"cv": ClusterKFold(2, random_state=0), "stimulus": stimulus, "n_repeats": 2}
    curve = selection_curve({"ours": selector}, Ridge(), *data, [40, 15], **options)
    assert curve.x.tolist() == [15, 40]
    cv = ClusterKFold(2, split_on=stimulus, random_state=0)
    for point, repeat in np.ndindex(2, 2):
        sized = clone(selector).set_params(n_select=int(curve.x[point]), random_state=5 + repeat)
        expected = cross_val_score(
            SubsetEstimator(sized, Ridge(), select_on=stimulus), *data, cv=cv
        )
        assert curve.scores["ours"][point, repeat] == pytest.approx(expected, abs=1e-4)


def test_work_is_reused(monkeypatch):
    Spy.log.clear()
    splits = [(np.arange(200), np.arange(200, 280)), (np.arange(200), np.arange(280, 360))]
    curve = selection_curve(SpySelector(), Ridge(), X, Y, [10, 20, 30], cv=splits, **ONCE)
    assert len(Spy.log) == 1
    assert len(np.unique(curve.scores["SpySelector"])) == 6

    calls, real = [], _clusters.cluster_stimuli
    monkeypatch.setattr(_clusters, "cluster_stimuli", lambda *a: calls.append(a) or real(*a))
    selection_curve(RandomSelector(), Ridge(), X, Y, [10, 20])
    diversity_curve(Ridge(), X, Y, cv=4)
    assert len(calls) == 2


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_and_routing_change_nothing(backend):
    def both(**options):
        options |= {"cv": 3, "groups": SHOWN, "n_repeats": 2, "random_state": 0}
        strategies = {"k-center": KCenterSelector(), "own": np.arange(300)}
        by_size = selection_curve(strategies, Ridge(), TRIALS, TRIAL_Y, [10, 30], **options)
        by_groups = diversity_curve(Ridge(), TRIALS, TRIAL_Y, **options)
        return np.array([*by_size.scores.values(), *by_groups.scores.values()])

    expected = both()
    with joblib.parallel_config(backend), sklearn.config_context(enable_metadata_routing=True):
        assert both(n_jobs=2) == pytest.approx(expected, abs=1e-4)


def test_every_container_gives_the_same_curve(tmp_path):
    def scores(X, y):
        selectors = [RandomSelector(), KCenterSelector()]
        curve = selection_curve(selectors, Ridge(tol=1e-9), X, y, [20], cv=KFold(2), **ONCE)
        return np.array(list(curve.scores.values()))

    np.save(tmp_path / "X.npy", X)
    shuffled_index = pd.DataFrame(X, index=np.arange(360)[::-1])
    for data in [
        (load_pool(tmp_path / "X.npy"), load_pool(Y)),
        (shuffled_index, pd.DataFrame(Y)),
        (X.tolist(), Y.tolist()),
        (sparse.coo_array(X), Y),
    ]:
        assert scores(*data) == pytest.approx(scores(X, Y), abs=1e-3)


def test_strata_help_a_classifier_find_a_rare_class():
    rows, labels = make_gmm_pool(900, n_clusters=8, n_features=16, tail=2, random_state=0)
    transformed = TransformedSelector(StandardScaler(), StratifiedSelector(n_clusters=1))
    selectors = [RandomSelector(), StratifiedSelector(), transformed]
    options = {"cv": KFold(2), "strata": labels, "scoring": "balanced_accuracy", **ONCE}
    curve = selection_curve(selectors, LogisticRegression(), rows, labels, [24], **options)
    assert curve.mean("StratifiedSelector") == curve.mean("TransformedSelector") == 1
    assert curve.mean("RandomSelector") < 0.8


@pytest.mark.parametrize("form", ["positions", "mask", "outside"])
def test_a_fixed_set_loses_its_held_out_rows_and_sets_the_size(form):
    own = np.flatnonzero(BLOB < 2)[:100]
    given = {
        "positions": own.tolist(),
        "mask": np.isin(np.arange(360), own),
        "outside": (X[own] + 0.01, Y[own]),
    }[form]
    splits = [(np.flatnonzero(b != BLOB), np.flatnonzero(b == BLOB)) for b in range(4)]
    strategies = {"own": given, "random": RandomSelector(), "stratified": StratifiedSelector()}
    curve = selection_curve(strategies, Memoriser(), X, Y, cv=splits, **ONCE)
    left = [np.sum(BLOB[own] != b) for b in range(4)]
    assert curve.x.tolist() == [75]
    for name in strategies:
        assert curve.scores[name].ravel().tolist() == curve.n_train[name].ravel().tolist() == left

    curve = selection_curve(strategies, Memoriser(), X, Y, [10, 90], cv=splits, **ONCE)
    np.testing.assert_equal(curve.scores["own"][:, 0], [[10] * 4, [np.nan, np.nan, 90, 90]])


def test_sizes_count_stimuli_and_test_size_caps_the_test_set():
    def counts(model, X_test, y_test):
        return 1000 * len(np.unique(model.X_, axis=0)) + len(np.unique(X_test, axis=0))

    options = {"scoring": counts, "test_size": 9, **ONCE}
    curve = selection_curve(RandomSelector(), Memoriser(), TRIALS, TRIAL_Y, [0.1], **options)
    assert set(curve.scores["RandomSelector"].ravel()) == {36_009}


@pytest.mark.parametrize("selector", [None, KCenterSelector()])
def test_diversity_grows_while_size_does_not(selector):
    def blobs_and_rows(rows):
        return 1000 * len(set(BLOB[np.isin(X[:, 0], rows[:, 0])])) + len(rows)

    cv = LeaveClusterGroupOut(4, n_train_groups=1, train_size=50)
    curve = diversity_curve(Memoriser(blobs_and_rows), X, Y, selector, cv=cv, random_state=0)
    (scores,) = curve.scores.values()
    assert scores.shape == (3, 3, 4)
    assert [set(point.ravel()) for point in scores] == [{1050}, {2050}, {3050}]
    assert (cv.n_train_groups, cv.train_size, cv.random_state) == (1, 50, None)


def test_the_default_size_fits_every_group_and_a_larger_one_warns():
    assert diversity_curve(Memoriser(), X, Y, cv=4, **ONCE).mean("random").tolist() == [90] * 3
    with pytest.warns(UserWarning, match="4 of 12 fits had fewer than 100 .* train_size=90"):
        curve = diversity_curve(Memoriser(), X, Y, KCenterSelector(100), cv=4, **ONCE)
    assert curve.mean("KCenterSelector").tolist() == [90, 100, 100]


def test_progress_is_shown_only_on_request(capsys):
    selection_curve(RandomSelector(), Ridge(), X, Y, cv=2)
    assert not capsys.readouterr().err
    selection_curve(RandomSelector(), Ridge(), X, Y, cv=2, verbose=True)
    assert "6/6" in capsys.readouterr().err


def test_a_curve_summarises_itself():
    scores = np.array([[[0.0, 0.2], [0.2, 0.4]], [[0.6, 0.6], [0.6, 0.6]]])
    curve = ScoreCurve(np.array([10, 40]), "stimuli", {"a": scores}, {"a": np.ones((2, 2, 2))})
    assert curve.mean("a") == pytest.approx([0.2, 0.6])
    assert curve.standard_error("a") == pytest.approx([0.1, 0])
    assert [curve.needed("a", s) for s in (0, 0.4, 0.7)] == pytest.approx([10, 20, np.inf])
    frame = curve.to_frame().set_index(["strategy", "stimuli", "repeat", "split"])
    assert len(frame) == 8
    assert frame.score["a", 10, 1, 1] == 0.4


@pytest.mark.parametrize(
    ("selectors", "options", "message"),
    [
        ({}, {}, "selectors is empty"),
        ([Ridge()], {}, "must be a selector, a list of them"),
        ({"own": Ridge()}, {}, "'own' must be a selector, positions"),
        ({"own": X[:9]}, {}, "'own' must be a selector, positions"),
        ({"own": [1, 360]}, {}, "'own' names row 360"),
        ({"own": [1]}, {}, "'own' has only 0 stimuli on the training side"),
        ({"own": (X[:, :2], Y)}, {}, "6 columns, but 'own' has 2"),
        ({"own": [X, Y[:, :2]]}, {}, r"response in 'own' has shape \(2,\), but .* \(3,\)"),
        ({"own": (X[:, :2], Y)}, {"stimulus": "y"}, "response in 'own' has shape"),
        ({"own": (X, None)}, {}, "'own' needs both X and y"),
        (RandomSelector(), {"sizes": [359]}, "sizes goes up to 359, but split"),
        (RandomSelector(), {"sizes": [0]}, "Each of sizes must be"),
        (RandomSelector(), {"sizes": []}, "sizes is empty"),
        (RandomSelector(), {"n_repeats": 0}, "n_repeats must be"),
        (RandomSelector(), {"cv": ClusterKFold(split_on="y")}, "pass stimulus='y'"),
        (RandomSelector(), {"cv": ClusterKFold}, "cv must be a number, a splitter"),
        (RandomSelector(), {"cv": (range(300), range(300, 360))}, "For a single split"),
        (RandomSelector(), {"cv": iter([])}, "cv gave no splits"),
        (RandomSelector(), {"cv": [([0], [0])]}, "no training rows"),
        (RandomSelector(), {"scoring": ["r2"]}, "one score"),
    ],
)
def test_bad_selection_curves(selectors, options, message):
    with pytest.raises(ValueError, match=message):
        selection_curve(selectors, Ridge(), X, Y, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": ShuffleSplit(5, test_size=0.5)}, "must not overlap"),
        ({"cv": None}, "cv must be a number, a splitter"),
        ({"cv": ShuffleSplit(1)}, "at least 2 splits"),
        ({"cv": [([0], [1]), ([0], [2])]}, "does not train on rows of all the others"),
        ({"selector": "k-center"}, "selector must be a selector"),
    ],
)
def test_bad_diversity_curves(options, message):
    with pytest.raises(ValueError, match=message):
        diversity_curve(Ridge(), X, Y, **options)


def test_the_train_size_of_cv_does_not_narrow_the_choice():
    def curve(strategies, model, sizes=None, **options):
        cv = LeaveClusterGroupOut(4, random_state=0, **options)
        found = selection_curve({"it": strategies}, model, X, Y, sizes, cv=cv, **ONCE)
        assert cv.train_size == options.get("train_size")
        return found

    drawn, whole = (curve(KCenterSelector(), Ridge(), [40], train_size=n) for n in (40, None))
    assert drawn.scores["it"] == pytest.approx(whole.scores["it"])
    assert curve(RandomSelector(), Ridge(), train_size=40).x.max() == 40
    left = np.sort(40 - np.bincount(BLOB[:40]))
    scores = curve(np.arange(40), Memoriser(), train_size=30).scores["it"]
    assert sorted(scores.ravel()) == left.clip(max=30).tolist()


def test_groups_hold_with_no_warning_under_a_splitter_that_ignores_them():
    options = {"cv": KFold(2), "groups": np.arange(360) // 7, **ONCE}
    curve = selection_curve({"all": np.arange(360)}, Memoriser(), X, Y, **options)
    assert curve.scores["all"].ravel().tolist() == [178, 175]  # rows 175 to 181 are one group


@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
def test_an_outlier_that_is_a_group_of_its_own_is_named_as_the_cause_of_nan():
    rows = np.vstack([100 * X[:1], X[1:]])
    with pytest.raises(ValueError, match=r"NaN in a split that tests on 1 of the rows.*outliers"):
        diversity_curve(Ridge(), rows, Y, cv=3, **ONCE)
