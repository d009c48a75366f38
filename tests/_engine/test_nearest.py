import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdiverse._engine.distances import sketch
from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.distances.outliers import most_isolated
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.pools.pool import as_pool
from skdiverse.datasets import make_gmm_pool
from tests import naive
from tests.strategies import pools


@given(pools(), st.integers(1, 40))
def test_nearest_target_is_exact(X, n_targets):
    targets = as_pool(X).take(np.arange(min(n_targets, X.shape[0])))
    labels, squared = nearest(as_pool(X), targets)
    expected = naive.distances(X, targets)
    assert_allclose(np.sqrt(squared), expected.min(axis=1), rtol=1e-9)
    assert_allclose(expected[np.arange(len(labels)), labels], expected.min(axis=1), rtol=1e-9)


def test_nearest_among_more_targets_than_one_product_holds():
    X = np.random.default_rng(0).normal(size=(3000, 5)).astype(np.float32)
    labels, _ = nearest(as_pool(X[:500]), X[500:])
    assert_array_equal(labels, naive.distances(X[:500], X[500:]).argmin(axis=1))


def test_a_junk_row_near_the_largest_float_spoils_no_distance():
    X = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
    X[[3, 100]] = [[3e38], [-2e38]]
    assert_allclose(nearest(as_pool(X), X[:9])[1], naive.distances(X, X[:9]).min(axis=1) ** 2)


@given(pools(), st.integers(1, 12), st.sampled_from([0, 7]))
def test_k_nearest_is_exact(X, k, salt):
    queries, k = as_pool(X).take(np.arange(0, X.shape[0], 5)), min(k, X.shape[0])
    positions, squared = k_nearest(as_pool(X), queries, k, salt=salt)
    expected = naive.distances(queries, X)
    assert_allclose(np.sqrt(squared), np.sort(expected)[:, :k], rtol=1e-9)
    assert_allclose(np.take_along_axis(expected, positions, 1), np.sqrt(squared), rtol=1e-9)
    assert all(len(set(row)) == k for row in positions)


def test_k_nearest_leaves_places_beyond_the_limit_empty():
    X = np.arange(6.0)[:, None]
    positions, squared = k_nearest(as_pool(X), X[[0, 3]], 3, within=np.array([1.0, 0.5]))
    assert_array_equal(positions, [[0, 1, -1], [3, -1, -1]])
    assert_array_equal(squared, [[0, 1, np.inf], [0, np.inf, np.inf]])


@pytest.mark.parametrize("offset", [0, 1e4])
def test_search_through_a_sketch_is_exact(monkeypatch, offset):
    monkeypatch.setattr(sketch, "_WORTH_TRYING", 0)
    X = make_gmm_pool(5000, n_clusters=500, n_features=200, random_state=0)[0] + offset
    pool, queries = as_pool(X), X[:400] + np.float32(0.01)
    expected = naive.distances(queries, X)
    within = np.sort(expected)[:, 2] ** 2 * (1 + 1e-9)
    assert isinstance(sketch.sharpened(Frame.of(pool), pool, queries, within), sketch.Sketch)
    assert_array_equal(k_nearest(pool, queries, 3, within=within)[0], expected.argsort()[:, :3])


@given(pools(least=20, widths=(7, 40), kinds=("normal", "mostly zeros")))
def test_most_isolated_rows(X):
    isolation = naive.isolation(X)
    found = most_isolated(as_pool(X), 4, np.random.default_rng(0))
    assert_allclose(isolation[found], np.sort(isolation)[::-1][:4], rtol=1e-4)
