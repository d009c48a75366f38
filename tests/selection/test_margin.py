import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

from skdiverse import MarginSelector, RandomSelector, StratifiedSelector
from skdiverse.datasets import load_pool
from tests._engine.test_logistic import naive_bins, naive_margins, regression_problem

X, Y = regression_problem(1000, 12, 3)
ROWS = np.arange(1000)


def margin(n_select=90, **params):
    return MarginSelector(
        n_select, **{"n_initial": 30, "batch_size": 20, "random_state": 0, **params}
    )


def only(y, measured):
    return np.where(measured[:, None], y, np.nan)


def test_each_batch_holds_the_lowest_margins_of_the_published_loop():
    selector = margin(n_clusters=1, candidates_per_cluster=1000).fit(X, Y)
    order, scaled = selector.order_, StandardScaler().fit_transform(X)
    assert np.isnan(selector.margins_[:30]).all()
    for start in (30, 50, 70):
        known, batch = order[:start], order[start : start + 20]
        expected = naive_margins(scaled[known], naive_bins(Y[known].T, 3), scaled).mean(axis=0)
        assert_allclose(selector.margins_[start : start + 20], expected[batch], atol=0.01)
        assert expected[batch].max() < np.delete(expected, order[: start + 20]).min() + 0.01


@pytest.mark.parametrize("filler", [np.nan, np.inf, 1e9])
def test_responses_of_other_rows_do_not_matter(filler):
    first = margin().fit(X, Y)
    hidden = np.where(np.isin(ROWS, first.order_[:70])[:, None], Y, filler)
    assert_array_equal(margin().fit(X, hidden).order_, first.order_)


def test_a_smaller_selection_is_the_start_of_a_larger():
    order = margin().fit(X, Y).order_
    for size in (10, 30, 45):
        assert_array_equal(margin(size).fit(X, Y).order_, order[:size])


def test_threads_and_containers_change_nothing(tmp_path):
    X, y = regression_problem(5000, 100, 70)
    expected = margin(n_jobs=1).fit(X, y)
    np.save(tmp_path / "y.npy", y)
    for n_jobs, responses in [(2, pd.DataFrame(y)), (3, load_pool(tmp_path / "y.npy"))]:
        found = margin(n_jobs=n_jobs).fit(X, responses)
        assert_array_equal(found.order_, expected.order_)
        assert_array_equal(found.margins_, expected.margins_)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e4)])
def test_scale_and_offset_do_not_change_the_margins(scale, offset):
    selector = margin(50, n_clusters=1, candidates_per_cluster=1000)
    expected = selector.fit(X, Y).margins_
    moved = (X * scale + offset).astype(np.float32)
    assert_allclose(selector.fit(moved, Y * scale).margins_, expected, atol=5e-3)


def test_class_labels_lead_to_the_boundary():
    labels = np.where(X[:, 0] > 0, "right", "left").astype(object)
    selector = margin(n_bins=None).fit(X, labels)
    assert np.abs(X[selector.order_[30:], 0]).mean() < 0.3 * np.abs(X[:, 0]).mean()
    labels[selector.order_[35]] = "rare"  # a class that turns up after the first fit
    assert_array_equal(margin(n_bins=None).fit(X, labels).order_[:50], selector.order_[:50])


def test_a_constant_response_leaves_every_row_as_sure_as_any():
    selector = margin().fit(X, np.zeros(1000))
    assert_allclose(selector.margins_[30:], 1, atol=1e-6)
    assert 350 < selector.order_[30:].mean() < 650


def test_an_experiment_batch_by_batch():
    measured = np.zeros(1000, bool)
    for number in range(4):
        selector = margin(40).fit(X, only(Y, measured), already_selected=measured)
        assert not (selector.mask_ & measured).any()
        assert np.isnan(selector.margins_).tolist() == [number == 0] * 40
        if number:
            scaled = StandardScaler().fit_transform(X)
            expected = naive_margins(scaled[measured], naive_bins(Y[measured].T, 3), scaled).mean(0)
            assert_allclose(selector.margins_, expected[selector.order_], atol=0.01)
            assert expected[selector.order_].mean() < np.quantile(expected, 0.1)
        measured |= selector.mask_


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_next_batch_holds_no_near_copies(kind):
    original = np.repeat(np.arange(100), 20)
    copies = X[original] + 1e-3 * np.random.default_rng(0).normal(size=(2000, 12))
    measured = np.arange(2000) % 100 == 0
    selector = margin(30).fit(kind(copies), only(Y[original], measured), already_selected=measured)
    assert len(set(original[selector.mask_ | measured])) == 50


def test_picks_keep_away_from_the_reference():
    reference = X[margin(50).fit(X, Y).order_[30:]] + 1e-3
    steered = margin(50).fit(X, Y, reference=reference)
    assert cdist(X[steered.order_[30:]], reference).min() > 0.5


def test_included_rows_are_learnt_from():
    include = RandomSelector(30, random_state=1).fit(X).mask_
    margins = margin(50).fit(X, Y, include=include).margins_
    assert np.isnan(margins).tolist() == [True] * 30 + [False] * 20


def test_a_small_pool_starts_from_fewer_rows():
    assert np.isnan(MarginSelector().fit(X[:400], Y[:400]).margins_).sum() == 20


def test_within_strata():
    selector = StratifiedSelector(80, within=margin(), random_state=0).fit(X, Y, strata=ROWS % 2)
    assert np.bincount(selector.indices_ % 2).tolist() == [40, 40]


def with_gap(y):
    y = y.copy()
    y[7, 2] = np.nan
    return y


@pytest.mark.parametrize(
    ("params", "y", "masks", "message"),
    [
        ({}, None, {}, "requires y"),
        ({}, Y[:-1], {}, r"shape \(999, 3\), but X has 1000 rows"),
        ({}, only(Y, ROWS < 50), {}, "pass the measured ones as already_selected"),
        ({}, only(Y, ROWS < 50), {"already_selected": ROWS < 51}, "Row 50 is in already_selected"),
        ({}, with_gap(Y), {"already_selected": ROWS < 50}, "Row 7 of y has NaN .* column 2"),
        ({}, np.array(["cat", "dog"] * 500), {}, "set n_bins=None"),
        ({"n_bins": None}, Y, {}, "y is continuous"),
        ({"n_bins": 1}, Y, {}, "n_bins must be"),
        ({"batch_size": 0}, Y, {}, "batch_size must be"),
        ({"n_initial": 0}, Y, {}, "n_initial must be"),
        ({"candidates_per_cluster": 0}, Y, {}, "candidates_per_cluster must be"),
    ],
)
def test_errors_name_their_cause(params, y, masks, message):
    with pytest.raises(ValueError, match=message):
        margin(**params).fit(X, y, **masks)


def peak_megabytes(selector, X, y):
    tracemalloc.start()
    try:
        selector.fit(X, y)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_many_targets_need_no_table_of_candidates_by_targets():
    X, y = regression_problem(4000, 4, 2)
    voxels = np.broadcast_to(y[:, :1], (4000, 4000))  # such a table would take 190 MB
    margin(50).fit(X, y)
    assert peak_megabytes(margin(50), X, voxels) < 20


def test_a_wide_sparse_pool_stays_sparse():
    wide = sparse.random_array((2000, 30_000), density=5e-4, format="csr", rng=0)  # 480 MB dense
    margin(50).fit(sparse.csr_array(X), Y)
    assert peak_megabytes(margin(50), wide, np.arange(2000.0)) < 40
