import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest

from skdiverse.curation import PrecisionNotReachedError, calibrate_threshold


def naive_threshold(scores, labels, target):
    for threshold in sorted(set(scores)):
        kept = labels[scores >= threshold]
        test = binomtest(int(kept.sum()), len(kept), alternative="greater")
        if test.proportion_ci(0.95, "exact").low >= target:
            return threshold
    return None


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 200), st.sampled_from([0.5, 0.7, 0.9]))
def test_the_threshold_is_the_lowest_whose_bound_meets_the_target(seed, n, target):
    rng = np.random.default_rng(seed)
    scores = rng.integers(8, size=n).astype(float)  # with ties
    labels = rng.random(n) < expit(scores - 2)
    try:
        found = calibrate_threshold(scores, labels, [0], share_yes=0.5, target_precision=target)
    except PrecisionNotReachedError:
        assert naive_threshold(scores, labels, target) is None
    else:
        assert found.threshold == naive_threshold(scores, labels, target)
        assert found.precision.value == labels[scores >= found.threshold].mean()


def test_the_target_and_the_intervals_hold_as_often_as_promised():
    rng = np.random.default_rng(0)
    scores = rng.normal(-1, 2.5, 100_000)
    truth = rng.random(len(scores)) < expit(scores)
    yes, no = np.flatnonzero(scores >= 0), np.flatnonzero(scores < 0)
    met = covered = 0
    for _ in range(200):
        a, b = rng.choice(yes, 1000), rng.choice(no, 500)
        found = calibrate_threshold(scores[a], truth[a], truth[b], share_yes=len(yes) / len(scores))
        kept = scores >= found.threshold
        met += truth[kept].mean() >= 0.9
        covered += found.recall.low <= kept[truth].mean() <= found.recall.high
    assert met >= 180
    assert 165 <= covered <= 195


def test_a_target_out_of_reach_is_reported_with_the_best_bound():
    with pytest.raises(PrecisionNotReachedError, match=r"keeps 20 of the 20 .* assures 0\.860"):
        calibrate_threshold(np.arange(20), [True] * 20, [False], share_yes=0.5)


@pytest.mark.parametrize("label", ["n", np.nan, None, 2, -1])
def test_a_label_that_is_neither_yes_nor_no_is_refused(label):
    with pytest.raises(ValueError, match="A label is"):
        calibrate_threshold([1.0], [label], [False], share_yes=0.5)


def test_both_columns_of_predict_proba_are_refused():
    with pytest.raises(ValueError, match="one score for each row"):
        calibrate_threshold([[0.1, 0.9]] * 50, [True] * 50, [False], share_yes=0.5)
