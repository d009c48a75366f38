"""k-center and greedy ED against their oracles."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist

from skdiverse import GreedyEDSelector, KCenterSelector, KMeansSelector, RandomSelector
from skdiverse._engine.picking import kcenter
from skdiverse.datasets import make_gmm_pool
from skdiverse.exceptions import PoolExhaustedError
from tests import naive
from tests.strategies import KINDS, pools

ignore_repeats = pytest.mark.filterwarnings("ignore::skdiverse.exceptions.RepeatedRowsWarning")
GREEDY = [
    KCenterSelector(random_state=0),
    GreedyEDSelector(random_state=0),
    GreedyEDSelector(init="k-means", n_clusters=30, random_state=0),
    GreedyEDSelector(candidates_per_cluster=3, n_clusters=20, random_state=0),
]


def assert_farthest_first(X, selector):
    first, *picks = selector.order_
    picked, farthest = naive.farthest_first_steps(X, naive.values(X)[[first]], picks)
    assert_allclose(picked, farthest, rtol=1e-9)
    assert_allclose(selector.radii_, [np.inf, *picked], rtol=1e-9)


@ignore_repeats
@pytest.mark.parametrize("small_job", [0, np.inf], ids=["in rounds", "at once"])
@given(pools(), st.floats(0.01, 1))
def test_k_center_is_farthest_first(small_job, X, share):
    with patch.object(kcenter, "_SMALL_JOB", small_job):
        assert_farthest_first(X, KCenterSelector(share, random_state=0).fit(X))


@ignore_repeats
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("form", "offset"), [(np.float32, 1e4), (sparse.csr_array, 0)])
def test_k_center_is_exact_over_many_rounds_and_regions(kind, form, offset):
    X = form(KINDS[kind](np.random.default_rng(0), (6000, 9)) + offset)
    assert_farthest_first(X, KCenterSelector(900, random_state=0).fit(X))


def test_k_center_is_exact_over_many_blocks_and_from_a_large_reference():
    X = make_gmm_pool(20_000, n_features=64, tail=1, random_state=0)[0]
    selector = KCenterSelector(200).fit(X[700:], reference=X[:700])
    picked, farthest = naive.farthest_first_steps(X[700:], X[:700], selector.order_)
    assert_allclose([picked, selector.radii_], [farthest, farthest], rtol=1e-9)


def test_k_center_can_pick_until_the_pool_is_covered():
    X = np.random.default_rng(0).random((5000, 2))
    subset = KCenterSelector(None, min_distance=0.03).fit(X).subset_
    assert naive.distances(X, subset).min(axis=1).max() < 0.03 <= pdist(subset).min()
    assert len(KCenterSelector(None, min_distance=0.03).fit(X, reference=subset).indices_) == 0


@settings(max_examples=30)
@given(pools(least=16, most=40, widths=(3, 7, 40), kinds=("normal",)))
def test_greedy_ed_picks_the_best_row(X):
    selector = GreedyEDSelector(12, random_state=0).fit(X[3:], reference=X[:3])
    picked, best = naive.greedy_ed_steps(X[3:], X[:3], selector.order_)
    assert_allclose(picked, best, rtol=1e-5)
    assert_allclose(selector.ed_path_, picked, rtol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("selector", GREEDY[1:], ids=repr)
def test_ed_path_is_the_ed_of_all_chosen_rows(selector, form):
    X = make_gmm_pool(5000, n_features=20, random_state=0)[0]
    include, already = np.arange(5000) < 5, np.arange(5000) >= 4975
    selector.set_params(n_select=120).fit(form(X), include=include, already_selected=already)
    rows = np.vstack([X[already], X[selector.order_]])
    expected = [naive.effective_dimensionality(rows[:n]) for n in range(26, 146)]
    assert_allclose(selector.ed_path_, expected, rtol=1e-8)


def test_fast_ed_stays_balanced_when_the_best_rows_all_lie_in_one_cluster():
    X, labels = make_gmm_pool(100_000, n_clusters=24, n_features=64, random_state=0)
    fast = GreedyEDSelector(240, random_state=0).fit(X)
    one_from_each = X[[np.flatnonzero(labels == cluster)[:10] for cluster in range(24)]]
    assert fast.ed_path_[-1] > naive.effective_dimensionality(np.vstack(one_from_each))


def test_fast_ed_matches_the_published_protocol_and_beats_random():
    rng = np.random.default_rng(0)
    X = rng.standard_t(5, (30_000, 48)) / np.arange(1, 49) ** 0.5
    fast = GreedyEDSelector(150, random_state=0).fit(X)
    published = GreedyEDSelector(150, candidates_per_cluster=10, random_state=0).fit(X)
    assert fast.ed_path_[-1] > 0.99 * published.ed_path_[-1]
    random = RandomSelector(150, random_state=0).fit(X).subset_
    assert fast.ed_path_[-1] > 2 * naive.effective_dimensionality(random)


def test_ed_copes_with_a_pool_that_is_mostly_near_copies_of_one_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 30))
    eds = []
    for noise in (1e-6, 1e-13):
        X[400:] = 1 + noise * rng.normal(size=(1100, 30))
        eds.append(GreedyEDSelector(60, random_state=0).fit(X, reference=X[:2]).ed_path_[-1])
    assert eds[1] == pytest.approx(eds[0], rel=1e-3)


def test_ed_starts_from_k_means_rows():
    X, labels = make_gmm_pool(2000, n_clusters=10, n_features=32, random_state=0)
    order = GreedyEDSelector(30, init="k-means", n_clusters=10, random_state=0).fit(X).order_
    assert set(order[:10]) == set(KMeansSelector(10, random_state=0).fit(X).indices_)
    assert len(set(labels[order[:10]])) == 10


@pytest.mark.parametrize("selector", GREEDY, ids=repr)
class TestLimits:
    X = np.random.default_rng(0).random((4000, 3))

    def fit(self, selector, n_select, X=X, **params):
        params = {**selector.get_params(), "n_select": n_select, **params}
        return type(selector)(**params).fit(X, reference=self.X[:2] + 1e-3)

    def test_min_distance_holds_until_the_pool_runs_out(self, selector):
        with pytest.raises(PoolExhaustedError, match=r"only \d+ .* min_distance=0.25") as error:
            self.fit(selector, 500, min_distance=0.25)
        subset = self.fit(selector, error.value.n_possible, min_distance=0.25).subset_
        chosen = np.vstack([self.X[:2] + 1e-3, subset])
        assert naive.distances(self.X, chosen).min(axis=1).max() < 0.25 <= pdist(chosen)[1:].min()

    def test_trim_keeps_junk_out(self, selector):
        X = self.X * [1, 1, 0]
        X[::200, 2] = np.linspace(0.4, 2, 20)
        assert (self.fit(selector, 50, X).indices_ % 200 == 0).any()
        assert (self.fit(selector, 50, X, trim=0.01).indices_ % 200 != 0).all()
        with pytest.raises(PoolExhaustedError, match=r"only 3960 .* trim=0.01 bars 40"):
            self.fit(selector, 1.0, X, trim=0.01)


@pytest.mark.parametrize("strategy", [KCenterSelector, GreedyEDSelector])
def test_a_row_at_exactly_min_distance_may_be_picked(strategy):
    selector = strategy(5, min_distance=1).fit(np.arange(5.0)[:, None])
    assert_array_equal(selector.indices_, range(5))
