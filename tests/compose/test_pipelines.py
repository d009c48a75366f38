"""Each way to put a selector in a pipeline, and the pitfalls that the manual shows."""

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from skdiverse import KCenterSelector, RandomSelector
from skdiverse.compose import Resampler, SubsetEstimator, TransformedSelector
from skdiverse.exceptions import DroppedRowsWarning
from skdiverse.model_selection import ClusterKFold


def k_center(n=30):
    return KCenterSelector(n, random_state=0)


def by_hand(X, y, exclude, n_select, train, test):
    scaler = StandardScaler().fit(X[train])
    rows = scaler.transform(X[train])
    selector = k_center(n_select).fit(rows, exclude=exclude[train])
    return Ridge().fit(*selector.select(rows, y[train])).score(scaler.transform(X[test]), y[test])


#: Each with the step that takes the selector's arguments, and the path to ``n_select``.
SUPERVISED = {
    "subset estimator": (
        lambda: make_pipeline(StandardScaler(), SubsetEstimator(k_center(), Ridge())),
        "subsetestimator",
        "selector",
    ),
    "resampler": (
        lambda: make_sampling_pipeline(StandardScaler(), Resampler(k_center()), Ridge()),
        "resampler",
        "selector",
    ),
    "transformed selector": (
        lambda: make_pipeline(
            StandardScaler(), SubsetEstimator(TransformedSelector(PCA(), k_center()), Ridge())
        ),
        "subsetestimator",
        "selector__selector",
    ),
}


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("form", SUPERVISED)
def test_supervised_forms_in_a_parallel_search(data, routing, form, output):
    X, y = data
    make, step, path = SUPERVISED[form]
    exclude = np.arange(200) % 3 == 0
    search = GridSearchCV(
        make().set_output(transform=output),
        {f"{step}__{path}__n_select": [4, 60]},
        cv=KFold(2),
        n_jobs=2,
        error_score="raise",
    )
    table = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(200)[::-1])
    if form == "resampler" and not routing:  # imbalanced-learn would not hand a mask over
        search.fit(table, y)
        exclude[:] = False
    else:
        search.fit(table, y, **{"exclude" if routing else f"{step}__exclude": exclude})
    expected = [[by_hand(X, y, exclude, n, *fold) for fold in KFold(2).split(X)] for n in (4, 60)]
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(expected, axis=1))
    assert search.best_estimator_[step].selector_.subset_.shape == (60, 6)
    assert search.predict(table).shape == (200,)


def test_a_selector_as_the_last_step(data, routing):
    X = pd.DataFrame(data[0], index=np.arange(200) * 7)
    pipeline = make_pipeline(PCA(3), k_center()).set_output(transform="pandas")
    name = "exclude" if routing else "kcenterselector__exclude"
    subset = pipeline.fit_transform(X, **{name: np.arange(200) >= 50})
    assert subset.shape == (30, 3) and subset.index.max() < 50 * 7
    pd.testing.assert_frame_equal(subset, pipeline.transform(X).loc[subset.index])


def test_resampler_keeps_containers_and_reads_only_the_chosen_rows(data, watched):
    X, y = pd.DataFrame(data[0]), pd.Series(data[1])
    resampler = Resampler(k_center())
    chosen_X, chosen_y = resampler.fit_resample(X, y)
    assert chosen_X.index.tolist() == chosen_y.index.tolist() == resampler.sample_indices_.tolist()
    pool, source, values = watched
    assert_array_equal(resampler.fit_resample(pool)[0], values[resampler.sample_indices_])
    assert source.largest_read < len(pool) / 2
    with pytest.raises(ValueError, match="100 and 200"):
        resampler.fit_resample(X[:100], y)


def test_pitfall_imbalanced_learn_drops_masks_unless_routing_is_on(data, routing):
    pipeline = make_sampling_pipeline(Resampler(k_center()), Ridge())
    pipeline.fit(*data, **{"exclude" if routing else "resampler__exclude": np.arange(200) >= 50})
    assert (pipeline[0].sample_indices_.max() < 50) == routing


def test_pitfall_transform_returns_all_rows(data):
    assert_array_equal(k_center().fit(data[0]).transform(data[0]), data[0])


def test_pitfall_a_bare_selector_cannot_drop_labels(data):
    with (
        pytest.warns(DroppedRowsWarning, match="SubsetEstimator"),
        pytest.raises(ValueError, match="inconsistent numbers of samples"),
    ):
        make_pipeline(k_center(), Ridge()).fit(*data)


@pytest.mark.parametrize(
    "side_by_side",
    [
        make_union(k_center(), PCA(2)),
        make_column_transformer((k_center(), [0, 1]), remainder="passthrough"),
    ],
)
def test_pitfall_no_place_beside_other_columns(data, side_by_side):
    with pytest.raises(ValueError, match=r"size 200|200 samples|number of samples"):
        side_by_side.fit_transform(data[0])


def test_pitfall_a_second_selector_counts_in_the_output_of_the_first(data):
    X = data[0]
    pipeline = make_pipeline(RandomSelector(100, random_state=0), k_center())
    subset = pipeline.fit_transform(X)
    assert_array_equal(subset, X[pipeline[0].indices_[pipeline[1].indices_]])
    assert not np.array_equal(subset, X[pipeline[1].indices_])


def test_pitfall_decoding_selects_and_splits_on_y(data):
    stimulus = np.tile(np.arange(50), 4)
    features = data[0][stimulus]
    brain = features + 3 * np.random.default_rng(1).normal(size=features.shape)
    for side in "Xy":
        train, test = next(ClusterKFold(2, split_on=side, random_state=0).split(brain, features))
        assert set(stimulus[train]).isdisjoint(stimulus[test])
        model = SubsetEstimator(k_center(10), Ridge(), select_on=side).fit(brain, features)
        assert len(model.indices_) == (40 if side == "y" else 10)


@pytest.mark.parametrize(("n_reference", "is_sliced"), [(200, True), (199, False)])
def test_pitfall_a_reference_as_long_as_X_is_sliced(data, routing, n_reference, is_sliced):
    X, y = data
    train, test = np.arange(100), np.arange(100, 200)
    reference = X[::-1][:n_reference] + 0.01
    result = cross_validate(
        SubsetEstimator(k_center(), Ridge()),
        X,
        y,
        cv=[(train, test)],
        params={"reference": reference},
        return_estimator=True,
    )
    used = reference[train] if is_sliced else reference
    expected = k_center().fit(X[train], reference=used).indices_
    assert_array_equal(result["estimator"][0].indices_, expected)
