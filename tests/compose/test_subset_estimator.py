import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiverse import (
    KCenterSelector,
    MarginSelector,
    RandomSelector,
    StratifiedSelector,
    SubsetSelector,
)
from skdiverse.compose import SubsetEstimator


class Recorder(BaseEstimator):
    def fit(self, X, y=None, sample_weight=None, note=None):
        self.X_, self.y_, self.sample_weight_, self.note_ = X, y, sample_weight, note
        return self


class HighestResponses(SubsetSelector):
    def _pick(self, request):
        self.seen_ = np.asarray(request.y).ravel()
        eligible = np.flatnonzero(request.eligible)
        return eligible[np.argsort(self.seen_[eligible])[::-1][: request.count]]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def k_center(n):
    return KCenterSelector(n, random_state=0)


@pytest.fixture
def trials(data):
    """40 stimuli with one to four trials each, shuffled: features, responses and stimulus."""
    rng = np.random.default_rng(1)
    stimulus = rng.permutation(np.repeat(np.arange(40), np.arange(40) % 4 + 1))
    return data[0][stimulus], rng.normal(size=(len(stimulus), 3)), stimulus


def test_equals_selecting_and_fitting_by_hand(data):
    X, y = data
    model = SubsetEstimator(k_center(30), Ridge()).fit(X, y)
    selector = k_center(30).fit(X)
    by_hand = Ridge().fit(*selector.select(X, y))
    assert_array_equal(model.indices_, selector.indices_)
    assert_array_equal(model.mask_, selector.mask_)
    assert_array_equal(model.predict(X), by_hand.predict(X))
    assert model.score(X, y, sample_weight=y**2) == by_hand.score(X, y, sample_weight=y**2)
    assert not hasattr(model.selector, "indices_") and not hasattr(model.estimator, "coef_")


def test_has_the_methods_and_tags_of_its_estimator(data):
    X, y = data
    regressor = SubsetEstimator(k_center(30), Ridge())
    classifier = SubsetEstimator(k_center(30), LogisticRegression()).fit(X, y > 0)
    assert is_regressor(regressor) and is_classifier(classifier)
    for method in ("predict_proba", "transform", "fit_transform", "fit_predict", "set_output"):
        assert not hasattr(regressor, method)
    assert classifier.predict_proba(X).shape == (200, 2)
    assert classifier.classes_.tolist() == [False, True]
    assert SubsetEstimator(k_center(30), KMeans(3)).fit_predict(X).shape == (200,)


def test_tables_keep_their_index_and_names(data):
    X = pd.DataFrame(data[0], index=np.arange(200) * 7, columns=list("abcdef"))
    model = SubsetEstimator(k_center(30), Recorder()).fit(X, pd.Series(data[1], X.index))
    assert_array_equal(model.estimator_.X_.index, model.indices_ * 7)
    assert_array_equal(model.estimator_.y_.index, model.indices_ * 7)
    reducer = make_pipeline(SubsetEstimator(k_center(30), PCA(2))).set_output(transform="pandas")
    reduced = reducer.fit_transform(X)
    assert reduced.columns.tolist() == ["pca0", "pca1"] and reduced.index.equals(X.index)
    assert reducer.feature_names_in_.tolist() == list("abcdef")


def test_sparse_rows_stay_sparse(data):
    model = SubsetEstimator(k_center(30), Recorder()).fit(sparse.coo_array(data[0]))
    assert_array_equal(model.estimator_.X_.toarray(), data[0][model.indices_])


def test_fit_arguments_reach_their_owner(data, routing):
    X, y = data
    estimator = Recorder()
    if routing:
        estimator.set_fit_request(sample_weight=True, note=True)
    rows = np.arange(200)
    model = SubsetEstimator(StratifiedSelector(30, within=KCenterSelector()), estimator).fit(
        X,
        y,
        strata=rows < 50,
        include=rows == 7,
        exclude=rows >= 100,
        reference=X[-3:],
        sample_weight=list(rows),
        note=[1, 2],
    )
    assert model.mask_[7] and [model.mask_[:50].sum(), model.mask_[50:100].sum()] == [15, 15]
    assert_array_equal(model.estimator_.sample_weight_, model.indices_)
    assert model.estimator_.note_ == [1, 2]


def test_routing_follows_aliases_and_refuses_what_nobody_asked_for(data):
    with config_context(enable_metadata_routing=True):
        model = SubsetEstimator(k_center(30).set_fit_request(exclude="blurred"), Recorder())
        assert model.fit(*data, blurred=np.arange(200) >= 40).indices_.max() < 40
        with pytest.raises(UnsetMetadataPassedError):
            model.fit(*data, note=[1, 2])


@pytest.mark.parametrize("select_on", ["X", "y"])
def test_counts_stimuli_and_trains_on_all_their_trials(trials, select_on):
    features, responses, stimulus = trials
    X, y = (features, responses) if select_on == "X" else (responses, features)
    model = SubsetEstimator(k_center(0.25), Recorder(), select_on=select_on).fit(X, y)
    chosen = np.unique(stimulus[model.indices_])
    assert len(chosen) == 10
    assert_array_equal(model.mask_, np.isin(stimulus, chosen))
    assert_array_equal(model.estimator_.X_, X[model.mask_])
    assert_array_equal(model.estimator_.y_, y[model.mask_])
    one_each = features[np.sort(np.unique(stimulus, return_index=True)[1])]
    assert_array_equal(model.selector_.subset_, k_center(10).fit(one_each).subset_)


def test_groups_override_identical_rows(trials, routing):
    X, y, stimulus = trials
    model = SubsetEstimator(RandomSelector(10), Ridge())
    assert len(model.fit(X, y, groups=np.arange(len(X))).indices_) == 10
    model.fit(y, X, groups=[f"image {number}" for number in stimulus])
    assert len(set(stimulus[model.mask_])) == 10
    assert_array_equal(model.mask_, np.isin(stimulus, stimulus[model.mask_]))


def test_cross_validation_hands_over_groups_only_with_routing(trials, routing):
    _, responses, stimulus = trials
    given = {"params": {"groups": stimulus}} if routing else {"groups": stimulus}
    model, cv = SubsetEstimator(k_center(10), Ridge()), GroupKFold(2)
    result = cross_validate(model, responses, stimulus, cv=cv, return_estimator=True, **given)
    assert [len(fitted.indices_) > 10 for fitted in result["estimator"]] == [routing] * 2


def test_an_inner_search_gets_the_groups_of_the_chosen_rows(trials):
    X, y, stimulus = trials
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(3))
        model = SubsetEstimator(k_center(10), search).fit(X, y, groups=stimulus)
    assert model.estimator_.n_splits_ == 3


def test_masks_over_trials(trials):
    X, y, stimulus = trials
    spoilt, good, *_ = np.flatnonzero(stimulus == 3)
    rows = np.arange(len(X))
    model = SubsetEstimator(k_center(38), Ridge()).fit(
        X,
        y,
        include=rows == good,
        exclude=(rows == spoilt) | (stimulus == 5),
        already_selected=rows == np.flatnonzero(stimulus == 7)[-1],
    )
    assert_array_equal(~model.mask_, np.isin(stimulus, [5, 7]) | (rows == spoilt))


def test_a_selector_that_reads_responses_gets_the_mean_of_the_usable_trials():
    X = [[0.0], [1.0], [0.0], [1.0], [2.0], [0.0]]
    model = SubsetEstimator(HighestResponses(1), Recorder())
    model.fit(X, [0.5, 3.0, 9.5, np.nan, np.nan, 99.0], exclude=np.arange(6) >= 4)
    assert_array_equal(model.selector_.seen_, [5.0, 3.0, np.nan])
    assert model.indices_.tolist() == [0, 2]
    assert_array_equal(model.fit(X, [0.0, 1.0, 1.0, 1.0, 2.0, 1.0]).selector_.seen_, [0, 1, 2])


@pytest.mark.parametrize(
    ("model", "lengths", "message"),
    [
        (SubsetEstimator(Ridge(), k_center(5)), (200, 200), "selector must be a selector"),
        (SubsetEstimator(k_center(5), Ridge(), select_on="Y"), (200, 200), "'X' or 'y'"),
        (SubsetEstimator(k_center(5), Ridge()), (100, 200), "100 and 200"),
    ],
)
def test_errors_name_their_cause(data, model, lengths, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data[0][: lengths[0]], data[1][: lengths[1]])


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series])
def test_selecting_on_a_flat_y_names_the_cause_and_a_cure_that_works(data, form):
    X, y = data
    model = SubsetEstimator(k_center(5), Ridge(), select_on="y")
    with pytest.raises(ValueError, match=r"select_on='y'.*\(200,\).*np.reshape\(y, \(-1, 1\)\)"):
        model.fit(X, form(y))
    assert model.fit(X, np.reshape(form(y), (-1, 1))).mask_[[y.argmin(), y.argmax()]].all()


def test_a_pool_is_never_read_whole(watched):
    pool, source, X = watched
    y = X[:, 0] + X[:, 1]
    model = SubsetEstimator(RandomSelector(100), make_pipeline(StandardScaler(), BayesianRidge()))
    model.fit(pool, y)
    assert_allclose(model.predict(pool), model.predict(X), atol=1e-5)
    assert model.score(pool, y) == pytest.approx(model.score(X, y), abs=1e-5)
    assert np.shape(model.predict(pool, return_std=True)) == (2, len(X))
    decoder = SubsetEstimator(RandomSelector(100), Ridge(), select_on="y").fit(X[:, :3], pool)
    assert decoder.estimator_.coef_.shape == (512, 3)
    assert source.largest_read < len(X) / 2


@pytest.mark.parametrize("container", ["default", "pandas", "polars"])
def test_a_pool_is_transformed_in_batches(watched, container):
    pool, source, X = watched
    model = SubsetEstimator(RandomSelector(50), PCA(2)).set_output(transform=container)
    found, expected = model.fit_transform(pool), model.transform(X)
    assert type(found) is type(expected) and source.largest_read < len(X) / 2
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("select_on", ["X", "y"])
def test_hdf5_and_dask_arrays_give_the_same_model(trials, tmp_path, select_on):
    features, responses, _ = trials
    X, y = (features, responses) if select_on == "X" else (responses, features)
    model = SubsetEstimator(MarginSelector(20, random_state=0), Ridge(), select_on=select_on)
    expected = model.fit(X, y).predict(X)
    with h5py.File(tmp_path / "trials.h5", "w") as file:
        file["X"], file["y"] = X, y
        for lazy_X, lazy_y in [(file["X"], file["y"]), (da.from_array(X, 30), da.from_array(y, 7))]:
            assert_allclose(model.fit(lazy_X, lazy_y).predict(lazy_X), expected)


def test_errors_speak_of_trials():
    X, y = np.repeat([[1.0, 2], [3, 1], [0, 0]], 10, axis=0), np.arange(30.0)
    with pytest.raises(ValueError, match="30 rows given are trials of 3 stimuli"):
        SubsetEstimator(KCenterSelector(5), Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="Row 20 of X is all zeros"):
        SubsetEstimator(KCenterSelector(2, metric="cosine"), Ridge()).fit(X, y)
