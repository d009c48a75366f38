from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.preprocessing import FunctionTransformer

from skdiverse import (
    GreedyEDSelector,
    KCenterSelector,
    KMeansSelector,
    MarginSelector,
    StratifiedSelector,
    TransformedSelector,
)
from skdiverse.datasets import make_gmm_pool
from skdiverse.exceptions import PoolExhaustedError

STRATA = np.random.default_rng(0).permutation(np.repeat(["a", "b", "c"], [160, 37, 3]))
X = np.random.default_rng(0).random((200, 2))


def counts(n_select=0.1, masks=None, **params):
    selector = StratifiedSelector(n_select, random_state=0, **params)
    return Counter(selector.fit(X, strata=STRATA, **masks or {}).select(STRATA))


@pytest.mark.parametrize("within", [None, KCenterSelector(), KMeansSelector()], ids=repr)
def test_allocations(within):
    assert counts(9, within=within) == {"a": 3, "b": 3, "c": 3}
    assert counts(100, within=within) == {"a": 60, "b": 37, "c": 3}
    assert counts(40, allocation="proportional", within=within) == {"a": 32, "b": 7, "c": 1}
    assert counts(allocation={"a": 2, "c": 3}, within=within) == {"a": 2, "c": 3}


def test_chosen_rows_count_toward_the_balance():
    held = (STRATA == "a") & (np.cumsum(STRATA == "a") <= 10)
    assert counts(20, {"include": held}) == {"a": 10, "b": 7, "c": 3}
    assert counts(10, {"already_selected": held}) == {"b": 7, "c": 3}
    assert counts(masks={"include": held}, allocation={"a": 12, "b": 1}) == {"a": 12, "b": 1}


def test_without_strata_a_rare_cluster_gets_its_share():
    pool, labels = make_gmm_pool(3000, n_clusters=6, n_features=32, tail=2, random_state=0)
    selector = StratifiedSelector(30, n_clusters=6, random_state=0).fit(pool)
    assert np.bincount(selector.select(labels)).tolist() == [5] * 6


def test_the_inner_strategy_sees_the_picks_of_other_strata():
    within = KCenterSelector(min_distance=0.12)
    selector = StratifiedSelector(24, within=within, random_state=0).fit(X, strata=STRATA)
    assert pdist(selector.subset_).min() >= 0.12
    assert len(selector.indices_) == 24


def test_a_stratum_that_runs_out_passes_its_quota_on():
    cramped = np.where((STRATA == "b")[:, None], 5 + X * 1e-3, X)
    selector = StratifiedSelector(20, within=KCenterSelector(min_distance=0.01), random_state=0)
    assert Counter(selector.fit(cramped, strata=STRATA).select(STRATA)) == {"a": 16, "b": 1, "c": 3}
    with pytest.raises(PoolExhaustedError, match="only"):
        selector.set_params(n_select=190).fit(cramped, strata=STRATA)


@pytest.mark.parametrize(
    ("params", "strata", "words"),
    [
        ({"allocation": {"z": 1}}, STRATA, "names 'z'"),
        ({"allocation": {"c": 4}}, STRATA, "4 rows of stratum 'c'"),
        ({"allocation": {"a": 4}, "n_select": 5}, STRATA, "adds up to 4"),
        ({}, STRATA[1:], "shape"),
        ({}, [1.0, 1.0, np.nan, *[2.0] * 197], "Row 2 of strata has no label"),
        ({}, pd.Series(["a", None, *"b" * 198], dtype="string"), "Row 1 of strata has no label"),
        ({}, ["a", np.nan, *"b" * 198], "Row 1 of strata has no label"),
        ({}, np.array([1, *"b" * 199], object), "mixes kinds"),
    ],
)
def test_bad_strata_and_allocations_are_named(params, strata, words):
    with pytest.raises(ValueError, match=words):
        StratifiedSelector(**params).fit(X, strata=strata)


@pytest.mark.parametrize(
    "within",
    [
        KCenterSelector(min_distance=1e-6),
        GreedyEDSelector(min_distance=1e-6),
        TransformedSelector(FunctionTransformer(), KCenterSelector(min_distance=1e-6)),
    ],
    ids=repr,
)
def test_repeats_never_make_up_for_min_distance(within):
    repeated = np.tile(X[:10], (20, 1))
    selector = StratifiedSelector(10, within=within, random_state=0)
    assert pdist(selector.fit(repeated, strata=STRATA).subset_).min() > 1e-6
    with pytest.raises(PoolExhaustedError, match="only 10 could"):
        selector.set_params(n_select=11).fit(repeated, strata=STRATA)


@pytest.mark.parametrize(
    "within",
    [KCenterSelector(trim=0.01), GreedyEDSelector(n_clusters=5), MarginSelector(n_clusters=5)],
    ids=repr,
)
def test_a_stratum_of_one_row_is_represented(within):
    selector = StratifiedSelector(10, within=within).fit(X, X[:, 0], strata=np.arange(200) == 77)
    assert 77 in selector.indices_


def test_errors_name_rows_of_the_whole_pool():
    with_zero = X * (np.arange(200) != 150)[:, None]
    selector = StratifiedSelector(9, within=KCenterSelector(metric="cosine"))
    with pytest.raises(ValueError, match="Row 150 of X is all zeros"):
        selector.fit(with_zero, strata=STRATA)
    with pytest.raises(ValueError, match="Row 150 of reference is all zeros"):
        selector.fit(X, strata=STRATA, reference=with_zero)


@pytest.mark.parametrize("length", [199, 201])
def test_y_must_line_up(length):
    with pytest.raises(ValueError, match=f"200 and {length}"):
        StratifiedSelector(9, within=MarginSelector()).fit(X, np.ones(length), strata=STRATA)
