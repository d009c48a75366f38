"""What all three splitters promise."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate

from skdiverse._engine.rows import dense
from skdiverse.datasets import load_pool, make_gmm_pool, make_responses
from skdiverse.model_selection import ClusterKFold, IsolationSplit, LeaveClusterGroupOut
from tests.strategies import pools

each_splitter = pytest.mark.parametrize(
    "splitter", [ClusterKFold, LeaveClusterGroupOut, IsolationSplit]
)
X = make_gmm_pool(240, n_clusters=12, n_features=6, tail=0.5, random_state=0)[0]
Y = make_responses(X, random_state=1)
GROUPS = np.arange(len(X)) // 3


def listed(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@each_splitter
@given(pools(most=60), st.integers(0, 99), st.booleans(), st.sampled_from("Xy"))
def test_no_row_group_or_copy_is_on_both_sides(splitter, pool, seed, grouped, split_on):
    rng = np.random.default_rng(seed)
    rows = pool[rng.integers(pool.shape[0], size=2 * pool.shape[0])]
    n_rows = rows.shape[0]
    groups = rng.integers(4 * n_rows, size=n_rows) if grouped else None
    kind = np.unique(dense(rows) + 0.0, axis=0, return_inverse=True)[1]
    other = rng.normal(size=(n_rows, 2))
    cv = splitter(split_on=split_on, random_state=seed)
    try:
        splits = list(cv.split(*((rows, other) if split_on == "X" else (other, rows)), groups))
    except ValueError as error:
        error.args[0].index("distinct stimuli")
        assert grouped or kind.max() + 1 < max(cv.get_n_splits(), 2)
        return
    assert len(splits) == cv.get_n_splits()
    for train, test in splits:
        assert len(train)
        assert len(test)
        assert sorted([*train, *test]) == list(range(n_rows))
        assert not set(kind[train]) & set(kind[test])
        assert not grouped or not set(groups[train]) & set(groups[test])


RNG = np.random.default_rng(0)
SHOWN = RNG.permutation(GROUPS)
FEATURES = {
    "embeddings": RNG.normal(size=(80, 9)).astype(np.float16)[SHOWN],
    "two coordinates": RNG.random((80, 2))[SHOWN].tolist(),
    "a table with gaps": pd.DataFrame(np.where(np.eye(80, 5), np.nan, Y[:80, :5])[SHOWN]),
    "pixels": RNG.integers(17, size=(80, 8, 8))[SHOWN],
    "word weights": sparse.csr_array((RNG.random((80, 500)) - 0.95).clip(0)[SHOWN]),
    "word counts": sparse.csr_array(np.random.default_rng(0).poisson(0.005, (80, 5000))[SHOWN]),
    "a pool": load_pool(Y[SHOWN]),
}
LABELS = {
    "classes": SHOWN,
    "one continuous column": Y[SHOWN, :1],
    "names": np.column_stack([SHOWN, SHOWN]).astype(str).astype(object) + "th",
    "lists of labels": [list(range(number % 3)) for number in SHOWN],
    "one-hot": sparse.csr_array(np.eye(80)[SHOWN]),
    "smoothed one-hot": 0.9 * np.eye(80)[SHOWN] + 0.1 / 80,
    "multilabel": RNG.random((80, 30))[SHOWN] < 0.2,
    "class and family": np.column_stack([SHOWN, SHOWN // 4]).astype(float),
    "ratings": RNG.integers(9, size=(80, 3))[SHOWN] / 2,
    "reaction time and accuracy": np.c_[RNG.normal(0.6, 0.1, 240).round(2), RNG.random(240) < 0.8],
    "mean ratings": RNG.integers(1, 8, size=(240, 2, 5)).mean(axis=2),
    "clipped responses": RNG.normal(size=(240, 2)).clip(-1, 1),
    "spike counts": RNG.poisson(0.25, size=(240, 20)),
    "a vector for each of 20 classes": RNG.normal(size=(20, 50))[SHOWN % 20],
    "unmeasured responses": np.where(SHOWN[:, None] < 30, np.nan, Y),
    "silent responses": Y * (SHOWN[:, None] >= 30),
}


@each_splitter
@pytest.mark.parametrize("kind", FEATURES)
def test_decoding_does_not_leak_by_default(splitter, kind):
    expected = listed(splitter(random_state=0).split(X, groups=SHOWN))
    assert not any(set(SHOWN[train]) & set(SHOWN[test]) for train, test in expected)
    assert listed(splitter(random_state=0).split(X, FEATURES[kind])) == expected
    assert listed(splitter(split_on="y", random_state=0).split(FEATURES[kind], X)) == expected


@pytest.mark.parametrize("kind", LABELS)
def test_equal_labels_do_not_make_one_stimulus(kind):
    cv = ClusterKFold(random_state=0)
    assert listed(cv.split(X, LABELS[kind])) == listed(cv.split(X))


@each_splitter
@pytest.mark.parametrize("seed", [0, None, np.random.RandomState(0)])
def test_the_folds_are_the_same_on_every_call(splitter, seed):
    cv = splitter(random_state=seed)
    assert listed(cv.split(X)) == listed(cv.split(X))
    assert listed(cv.split(X)) == listed(pickle.loads(pickle.dumps(cv)).split(X))


@each_splitter
def test_the_seed_sets_the_folds_and_the_thread_count_does_not(splitter):
    large = make_gmm_pool(3000, n_features=128, cluster_variance=300, random_state=0)[0]
    first = listed(splitter(random_state=0, n_jobs=1).split(large))
    assert first == listed(splitter(random_state=0, n_jobs=3).split(large))
    assert first != listed(splitter(random_state=1).split(large))


@each_splitter
@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter_through_scikit_learn(splitter, routing):
    cv = splitter(random_state=0)
    expected = listed(cv.split(X, Y, GROUPS))
    assert expected != listed(cv.split(X, Y))
    with sklearn.config_context(enable_metadata_routing=routing):
        given = {"params": {"groups": GROUPS}} if routing else {"groups": GROUPS}
        result = cross_validate(Ridge(), X, Y, cv=cv, return_indices=True, **given)
        search = GridSearchCV(Ridge(), {"alpha": [1, 1e6]}, cv=cv).fit(X, Y, groups=GROUPS)
    assert listed(zip(*result["indices"].values(), strict=True)) == expected
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(result["test_score"].mean())


@each_splitter
def test_every_kind_of_pool_gives_the_same_folds(splitter, tmp_path):
    import dask.array
    import h5py

    cv = splitter(random_state=0)
    expected = listed(cv.split(X))
    np.save(tmp_path / "X.npy", X)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        stored = file.create_dataset("X", data=X)
        chunked = dask.array.from_array(X, chunks=(70, -1))
        for pool in (load_pool(tmp_path / "X.npy"), pd.DataFrame(X), stored, chunked):
            assert listed(cv.split(pool)) == expected
            assert listed(splitter(split_on="y", random_state=0).split(Y, pool)) == expected


@pytest.mark.parametrize("cv", [ClusterKFold(n_clusters=20), LeaveClusterGroupOut(n_clusters=20)])
def test_the_pool_is_not_copied(cv):
    large = make_gmm_pool(100_000, n_features=128, random_state=0)[0]
    large[1::1000] = large[0]
    list(cv.split(large[:2000]))  # compiles
    tracemalloc.start()
    list(cv.split(large))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 2


@each_splitter
@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (np.ones((50, 3)),), "1 distinct stimuli"),
        ({}, (X, Y, np.zeros(len(X))), "1 distinct stimuli"),
        ({}, (X, Y, GROUPS[1:]), "groups has shape"),
        ({}, (X, Y[1:]), "240 and 239"),
        ({}, (np.vstack([X, [np.nan] * 6]),), "Row 240 of X contains NaN"),
        ({"split_on": "y"}, (X,), "y must hold a row of features .* None"),
        ({"split_on": "y"}, (X, GROUPS), r"y must hold a row of features .* \(240,\)"),
        ({"split_on": "y"}, (X, GROUPS.tolist()), r"shape \(240,\). Class labels will not do"),
        ({"split_on": "Y"}, (X,), "split_on must be 'X' or 'y'"),
    ],
)
def test_a_request_that_cannot_be_met_names_its_cause(splitter, options, arguments, message):
    with pytest.raises(ValueError, match=message):
        list(splitter(**options).split(*arguments))
