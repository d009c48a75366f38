import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import rankdata
from sklearn.datasets import load_digits

from skdiverse._engine.pools.pool import as_pool
from skdiverse.model_selection import IsolationSplit, _isolation, diagnose_split
from skdiverse.model_selection._directions import Directions
from skdiverse.model_selection._matching import _anneal, _stretch_lengths
from tests.model_selection import naive

DIGITS = load_digits().data


@given(st.integers(4, 1300), st.integers(2, 40), st.integers(0, 99), st.integers(1, 3))
def test_nearest_other_stimulus_equals_the_oracle(n_rows, width, seed, rows_each):
    rng = np.random.default_rng(seed)
    X, owner = rng.normal(3, size=(n_rows, width)), rng.permutation(n_rows) // rows_each
    found = Directions.of(as_pool(X), owner, [width]).nearest_other()[0]
    by_row = naive.highest_cosine(X, owner)
    assert found == pytest.approx([by_row[owner == i].max() for i in range(len(found))], abs=1e-5)


@given(st.integers(2, 30), st.integers(0, 99))
def test_stretches_of_the_ring_equal_the_oracle(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows, ring = rng.standard_normal((n_rows, 5), np.float32), rng.permutation(n_rows)
    count, starts = int(rng.integers(1, n_rows)), rng.integers(n_rows, size=7)
    expected = [np.sum(rows[np.roll(ring, -start)[:count]].sum(axis=0) ** 2) for start in starts]
    assert _stretch_lengths(rows, ring, starts, count) == pytest.approx(expected, 1e-4, 1e-4)


@given(st.integers(0, 999))
def test_annealing_equals_the_oracle(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-9, 10, (20, 4)).astype(np.float32)  # so that sums are exact
    swaps = rng.integers(6, size=50), rng.integers(6, 20, 50), rng.exponential(30, 50)
    expected = np.arange(20)
    for out, into, allowed in zip(*swaps, strict=True):
        trial = expected.copy()
        trial[[out, into]] = expected[[into, out]]
        before, after = (np.sum(rows[order[:6]].sum(axis=0) ** 2) for order in (expected, trial))
        expected = trial if after - before < allowed else expected
    order = np.arange(20)
    _anneal(rows, order, rows[:6].sum(axis=0), *swaps)
    assert order.tolist() == expected.tolist()


def test_the_sweep_matches_as_closely_as_the_oracle():
    found = IsolationSplit(random_state=0).search(DIGITS[:1500])
    expected, _ = naive.isolation_split(DIGITS[:1500], np.random.default_rng(0), [64, 70, 76])
    ratio_at = dict(zip(found.percentiles.round(6), found.mmd_ratios, strict=True))
    assert set(ratio_at) >= set(range(50, 80, 2))
    assert [ratio_at[p] for p in (64, 70, 76)] == pytest.approx(expected, rel=0.05, abs=0.03)
    assert found.mmd_ratio == pytest.approx(
        naive.mmd_ratio(naive.directions(DIGITS[:1500]), found.test), rel=1e-3
    )


@pytest.mark.parametrize("test_size", [0.05, 0.2, 0.6])
@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda X: np.float32(X + 1e4), lambda X: X * 1e-6]
)
def test_the_test_set_is_far_from_training_yet_matched(form, test_size):
    found = IsolationSplit(test_size, random_state=0).search(form(DIGITS))
    diagnosis = diagnose_split(DIGITS, found.train, found.test, metric="centered-cosine")
    assert len(found.test) == np.ceil(test_size * len(DIGITS))
    assert found.isolation[found.test].min() >= found.percentile - 0.1
    assert 0.85 < found.mmd_ratio < 1.15
    assert np.median(diagnosis.distances) > 1.04 * np.median(diagnosis.random_distances)


def test_lower_percentiles_are_tried_if_isolated_rows_are_all_of_one_kind():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(4, 0.3, (300, 20)), rng.normal(-4, 3, (300, 20))])
    found = IsolationSplit(random_state=0).search(X)
    assert found.mmd_ratios[found.percentiles >= 50].min() > 10
    assert found.percentile < 50
    assert 0.7 < found.mmd_ratio < 1.4


def test_with_several_spaces_isolation_is_the_lowest_rank():
    rng = np.random.default_rng(0)
    spaces = [rng.normal(size=(200, 8)), 1000 * rng.normal(size=(200, 12))]
    found = IsolationSplit(spaces=[8, 12], random_state=0).search(np.hstack(spaces))
    distances = [-naive.highest_cosine(X, np.arange(200)).round(9) for X in spaces]
    lowest = np.min([rankdata(values) for values in distances], axis=0)
    assert np.diff(lowest[np.argsort(found.isolation)]).min() >= -1  # mutual neighbours tie
    joined = np.hstack([naive.directions(X) for X in spaces])
    assert found.mmd_ratio == pytest.approx(naive.mmd_ratio(joined, found.test), rel=1e-3)


def test_repeated_trials_do_not_make_a_stimulus_less_isolated():
    stimulus = np.repeat(np.arange(300), np.random.default_rng(0).integers(1, 13, 300))
    cv = IsolationSplit(random_state=0)
    assert set(stimulus[cv.search(DIGITS[stimulus]).test]) == set(cv.search(DIGITS[:300]).test)


def test_too_many_distinct_rows_are_refused_from_the_start_of_the_pool(monkeypatch):
    monkeypatch.setattr(_isolation, "MAX_ROWS", 100)
    never_read = np.vstack([DIGITS[:200], np.full((1, 64), np.nan)])
    for X in (never_read, np.repeat(DIGITS[:101], 5, axis=0)):
        with pytest.raises(ValueError, match="at most 100 distinct"):
            IsolationSplit().search(X)
    assert len(IsolationSplit().search(np.repeat(DIGITS[:100], 5, axis=0)).test) == 100


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"test_size": 50}, DIGITS[:50], "leaves none of 50"),
        ({"test_size": -1}, DIGITS, "test_size must be"),
        ({"spaces": [60, 5]}, DIGITS, "adds up to 65 columns, but X has 64"),
        ({"spaces": [64, 0]}, DIGITS, "Each of spaces must be"),
        ({}, sparse.eye_array(20_000, format="csr"), "Reduce its columns first"),
    ],
)
def test_bad_requests(options, X, message):
    with pytest.raises(ValueError, match=message):
        IsolationSplit(**options).search(X)
