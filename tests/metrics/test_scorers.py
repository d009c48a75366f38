import pickle

import imblearn.pipeline
import numpy as np
import pytest
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline

from skdiverse import (
    CoverageScorer,
    EffectiveDimensionality,
    RandomSelector,
    Resampler,
    SubsetEstimator,
    TransformedSelector,
)
from skdiverse.datasets import load_pool
from skdiverse.metrics import (
    cluster_coverage,
    coverage_radius,
    effective_dimensionality,
    subspace_coverage,
)
from tests.metrics.pools import clustered, noise_like

X, _ = clustered(800)
Y = X[:, :30] @ np.random.default_rng(0).normal(size=(30, 25))
TRAIN, TEST = np.arange(500), np.arange(500, 800)
SCORERS = {
    "cluster": CoverageScorer(),
    "subspace": CoverageScorer("subspace"),
    "neg_radius": CoverageScorer("neg_radius"),
    "ed": EffectiveDimensionality(),
}


def selector():
    return RandomSelector(60, random_state=0)


def expected_scores(subset, pool):
    return {
        "cluster": cluster_coverage(subset, pool),
        "subspace": subspace_coverage(subset, pool),
        "neg_radius": -coverage_radius(subset, pool),
        "ed": effective_dimensionality(subset),
    }


def scores(estimator, X=X):
    found = cross_validate(
        estimator, X, Y, cv=[(TRAIN, TEST)], scoring=SCORERS, error_score="raise"
    )
    return {name: found[f"test_{name}"][0] for name in SCORERS}


@pytest.mark.filterwarnings("ignore::skdiverse.exceptions.DroppedRowsWarning")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        selector(),
        TransformedSelector(PCA(3), selector()),
        SubsetEstimator(selector(), Ridge()),
        make_pipeline(selector(), PCA(2)),
        make_pipeline(TransformedSelector(PCA(3), selector()), PCA(2)),
        make_pipeline(SubsetEstimator(selector(), Ridge())),
        make_pipeline("passthrough", make_pipeline(selector())),
        imblearn.pipeline.make_pipeline(Resampler(selector()), PCA(2), Ridge()),
    ],
)
def test_every_form_is_scored_by_its_subset(estimator, routing):
    with config_context(enable_metadata_routing=routing):
        found = scores(estimator)
    assert found == expected_scores(selector().fit(X[TRAIN]).subset_, X[TEST])


def test_selection_on_y_is_scored_against_y():
    found = scores(SubsetEstimator(selector(), Ridge(), select_on="y"))
    assert found == expected_scores(selector().fit(Y[TRAIN]).subset_, Y[TEST])


def test_selection_on_y_cannot_be_scored_without_y():
    model = SubsetEstimator(selector(), Ridge(), select_on="y").fit(X, Y)
    with pytest.raises(ValueError, match="needs y"):
        CoverageScorer()(model, X)


def test_of_two_selectors_the_last_is_scored():
    both = make_pipeline(selector(), RandomSelector(2)).fit(X)
    assert EffectiveDimensionality()(both, X) == pytest.approx(1)


def test_a_pool_on_disk_scores_as_its_array(tmp_path):
    np.save(tmp_path / "pool.npy", X)
    assert scores(selector(), load_pool(tmp_path / "pool.npy")) == scores(selector())


@pytest.mark.parametrize("scorer", SCORERS.values())
def test_searches_prefer_enough_rows_and_can_be_nested(scorer):
    search = GridSearchCV(selector(), {"n_select": [3, 150]}, scoring=scorer, cv=2)
    assert search.fit(X).best_params_ == {"n_select": 150}
    assert pickle.loads(pickle.dumps(search)).score(X) == scorer(search, X)
    assert np.isfinite(cross_val_score(search, X, scoring=scorer, cv=2)).all()


@pytest.mark.parametrize("scorer", [CoverageScorer(), CoverageScorer("subspace")])
@pytest.mark.parametrize("seed", range(3))
def test_worse_subsets_lose_to_random_rows(scorer, seed):
    rows, _ = clustered(2300, seed=seed)
    random, held_out = np.random.default_rng(seed).permutation(rows[:300])[:80], rows[300:]

    def score(subset):
        return scorer(RandomSelector(1.0).fit(subset), held_out)

    worse = [noise_like(rows, 80), noise_like(rows, 5000), random[:5], random[:40].repeat(2, 0)]
    assert max(map(score, worse)) < score(random)


@pytest.mark.parametrize("scorer", SCORERS.values())
def test_a_step_before_the_selector_is_refused(scorer):
    with pytest.raises(ValueError, match=r"PCA comes before the selector.*TransformedSelector"):
        scorer(make_pipeline(PCA(5), selector()).fit(X), X)
    nested = Pipeline([("pca", PCA(5)), ("model", SubsetEstimator(selector(), Ridge()))])
    with pytest.raises(ValueError, match="TransformedSelector"):
        scorer(nested.fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="Ridge has no subset"):
        scorer(Ridge().fit(X, Y), X, Y)
    for unfitted in (selector(), SubsetEstimator(selector(), Ridge())):
        with pytest.raises(NotFittedError):
            scorer(unfitted, X, Y)


@pytest.mark.parametrize("bad", [{"method": "radius"}, {"random_state": None}, {"n_clusters": 0}])
def test_bad_parameters_fail_before_a_search_starts(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        CoverageScorer(**bad)
