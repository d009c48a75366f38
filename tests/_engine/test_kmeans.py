import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from skdiverse._engine.clustering.kmeans import cluster_labels, kmeans
from skdiverse._engine.picking.candidates import ClusterCandidates
from skdiverse._engine.pools.pool import as_pool
from skdiverse.datasets import make_gmm_pool
from tests import naive
from tests.strategies import pools


def rng():
    return np.random.default_rng(0)


@given(pools(kinds=("normal", "ties", "mostly zeros")), st.integers(1, 30))
def test_rows_are_labelled_by_their_nearest_centroid(X, k):
    clustering = kmeans(as_pool(X), min(k, X.shape[0]), rng()).clustering
    distances = naive.distances(X, clustering.centroids)
    own = distances[np.arange(X.shape[0]), clustering.labels(as_pool(X))]
    assert_allclose(own, distances.min(axis=1), atol=2e-3 * distances.max())


def test_the_papers_mixture_is_recovered():
    X, labels = make_gmm_pool(10_000, n_features=128, random_state=0)
    assert adjusted_rand_score(labels, cluster_labels(as_pool(X), 100, rng())) > 0.98


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_two_levels_come_close_to_full_lloyd(form):
    X = make_gmm_pool(6000, n_clusters=30, n_features=12, tail=1, random_state=0)[0]
    clustering = kmeans(as_pool(form(X)), 400, rng()).clustering
    full = KMeans(400, init="random", n_init=1, max_iter=10, random_state=0).fit(X)
    assert naive.subset_inertia(X, clustering.centroids) < 1.02 * full.inertia_ / len(X)
    nearest = naive.distances(X, clustering.centroids).argmin(axis=1)
    assert np.mean(clustering.labels(as_pool(form(X))) == nearest) > 0.99


def test_rare_clusters_of_a_long_tail_get_centroids():
    X, _, centers = make_gmm_pool(
        10_000, n_clusters=150, n_features=64, tail=1.3, random_state=0, return_centers=True
    )
    centroids = kmeans(as_pool(X), 300, rng()).clustering.centroids
    assert len(set(naive.distances(centroids, centers).argmin(axis=1))) >= 145


def test_equal_clusters_get_equal_shares_of_the_centroids():
    X, _, centers = make_gmm_pool(
        12_000, n_clusters=60, n_features=64, random_state=0, return_centers=True
    )
    centroids = kmeans(as_pool(X), 900, rng()).clustering.centroids
    assert np.bincount(naive.distances(centroids, centers).argmin(axis=1), minlength=60).min() >= 10


@pytest.mark.parametrize("k", [50, 300])
def test_a_mass_of_one_repeated_row_does_not_use_up_the_centroids(k):
    X = np.zeros((10_000, 8))
    X[::10] = rng().normal(size=(1000, 8))
    assert len(set(cluster_labels(as_pool(X), k, rng()))) >= 0.95 * k


def test_candidates_are_fresh_free_and_as_many_as_each_cluster_has():
    X, labels = make_gmm_pool(110, n_clusters=3, n_features=64, tail=1, random_state=0)
    clusters = ClusterCandidates(as_pool(X), np.ones(110, bool), 3, 10, rng())
    free = np.ones(110, bool)
    free[np.flatnonzero(labels == 2)[4:]] = free[np.flatnonzero(labels == 0)[:9]] = False
    draws = np.array([clusters.draw(free) for _ in range(100)])
    assert_array_equal(np.unique(draws), np.flatnonzero(free))
    assert all(np.bincount(labels[np.unique(draw)]).tolist() == [10, 10, 4] for draw in draws)
