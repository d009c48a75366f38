import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import pearsonr

from skdiverse.datasets import load_pool
from skdiverse.metrics import cluster_accuracy, correlation_score


@given(
    st.integers(0, 999),
    st.sampled_from(["correlation", "cosine", "euclidean"]),
    st.booleans(),
    st.sampled_from([1, 1e-6, 1e6]),
)
def test_cluster_accuracy_equals_the_oracle(seed, metric, standardize, scale):
    rng = np.random.default_rng(seed)
    spreads = rng.lognormal(size=7) * scale
    centers = rng.normal(1, size=(9, 7)) * spreads
    true = centers[rng.integers(8, size=50)] + rng.normal(0, 0.3, (50, 7)) * spreads
    predicted = true + rng.normal(size=true.shape) * spreads
    own = cdist(true, centers).argmin(axis=1)
    mean, std = (centers.mean(axis=0), centers.std(axis=0)) if standardize else (0, 1)
    right = cdist((predicted - mean) / std, (centers - mean) / std, metric).argmin(axis=1) == own
    macro = np.mean([right[own == cluster].mean() for cluster in set(own)])
    options = {"centers": centers, "metric": metric, "standardize": standardize}
    for y_true in (true, own, pd.Series(own), load_pool(true)):
        assert cluster_accuracy(y_true, predicted, **options) == right.mean()
    assert cluster_accuracy(true, predicted, average="macro", **options) == pytest.approx(macro)


def test_columns_that_differ_only_by_rounding_are_left_out_of_z_scores():
    centers = np.column_stack([np.eye(3), [0.1, 0.1, 0.1 + 1e-12]])
    predicted = centers + np.array([0, 0, 0, 0.5])
    assert cluster_accuracy(centers, predicted, centers=centers, standardize=True) == 1


@pytest.mark.parametrize(("metric", "value"), [("correlation", 0.1), ("cosine", 0)])
def test_a_row_with_no_direction_matches_nothing(metric, value):
    centers = np.vstack([np.full(3, value), np.eye(3)])
    for own in range(4):
        assert cluster_accuracy([own], centers[:1], centers=centers, metric=metric) == 0
    assert cluster_accuracy([1], [[0.1, -1, -1]], centers=centers[:2], metric=metric) == 1


@given(st.integers(0, 999), st.sampled_from([0, 1e4]), st.sampled_from([1, 1e-6, 1e6]))
def test_correlation_score_equals_scipy(seed, offset, scale):
    rng = np.random.default_rng(seed)
    true = rng.normal(size=(30, 5))
    predicted = np.float32((true + rng.normal(size=true.shape) + offset) * scale)
    r = pearsonr(true, predicted.astype(float)).statistic
    assert correlation_score(pd.DataFrame(true), predicted) == pytest.approx(r.mean())
    assert correlation_score(pd.Series(true[:, 0]), predicted[:, :1]) == pytest.approx(r[0])


@pytest.mark.parametrize("form", [np.float16, np.asfortranarray, sparse.csr_array])
def test_both_scores_hold_over_many_blocks(form):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(40, 70))
    own = rng.integers(40, size=9000)
    true = np.float16(centers[own] + rng.normal(0, 0.1, (9000, 70))).astype(float)
    predicted = np.float16(true + rng.normal(0, 4, true.shape)).astype(float)
    given = form(true), form(predicted)
    assert correlation_score(*given) == pytest.approx(pearsonr(true, predicted).statistic.mean())
    right = cdist(predicted, centers, "correlation").argmin(axis=1) == own
    assert cluster_accuracy(*given, centers=centers) == pytest.approx(right.mean(), abs=2e-4)


@pytest.mark.parametrize("metric", ["correlation", "cosine", "euclidean"])
def test_a_large_offset_costs_float32_no_accuracy(metric):
    rng = np.random.default_rng(0)
    centers = np.float32(rng.normal(size=(30, 50)) + 1e3 * rng.random(50))
    assert cluster_accuracy(centers, centers, centers=centers, metric=metric) == 1


def test_a_constant_target_scores_zero():
    assert correlation_score([0.1, 0.1, 0.1], [0.1, 0.1, 0.1]) == 0


EYE = np.eye(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cluster_accuracy(EYE, EYE[:2], centers=EYE), "3 rows, but y_pred has 2"),
        (lambda: cluster_accuracy(EYE, EYE, centers=np.eye(4)), "3 columns, but centers has 4"),
        (lambda: cluster_accuracy([0, 1, 3], EYE, centers=EYE), "an integer from 0 to 2"),
        (lambda: cluster_accuracy(list("abc"), EYE, centers=EYE), "an integer from 0 to 2"),
        (lambda: cluster_accuracy(EYE, EYE * np.nan, centers=EYE), "Row 0 of y_pred"),
        (lambda: cluster_accuracy(EYE, EYE, centers=EYE, metric="l1"), "metric must be"),
        (lambda: cluster_accuracy(EYE, EYE, centers=EYE * 0), "No row of centers has a direction"),
        (lambda: cluster_accuracy(EYE, EYE, centers=EYE[:1], standardize=True), "all are equal"),
        (lambda: correlation_score(EYE, EYE[:, :2]), r"shape \(3, 3\), but y_pred has \(3, 2\)"),
        (lambda: correlation_score(EYE[:1], EYE[:1]), "at least 2 rows"),
        (lambda: correlation_score([1, np.nan], [1, 2]), "Row 1 of y_true"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
