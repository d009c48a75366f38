import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skdiverse import KMeansSelector, RandomSelector
from skdiverse._engine.picking.representatives import _make_distinct
from skdiverse._engine.pools.pool import as_pool
from skdiverse.datasets import make_gmm_pool
from tests import naive

X, LABELS = make_gmm_pool(3000, n_clusters=8, n_features=24, tail=1, random_state=0)


@pytest.mark.parametrize("algorithm", ["exact", "annoy"])
def test_each_cluster_gives_its_most_central_row_largest_first(algorithm):
    expected = [naive.distances(X, [X[i == LABELS].mean(axis=0)]).argmin() for i in range(8)]
    assert_array_equal(
        KMeansSelector(8, algorithm=algorithm, random_state=0).fit(X).order_, expected
    )


def test_many_picks_stand_for_the_pool_better_than_random_rows():
    ours, random = (s(400, random_state=0).fit(X).subset_ for s in (KMeansSelector, RandomSelector))
    assert naive.subset_inertia(X, ours) < 0.93 * naive.subset_inertia(X, random)


def test_centroids_that_share_a_row_take_the_next_nearest_in_turn():
    rows, centroids = np.arange(40.0)[:, None], np.full((30, 1), -1.0)
    picks = _make_distinct(as_pool(rows), centroids, np.zeros(30, int), np.arange(40) != 2, salt=1)
    assert_array_equal(picks, [0, 1, *range(3, 31)])


def test_rows_that_annoy_fails_to_return_are_found_exactly(monkeypatch):
    annoy = pytest.importorskip("annoy")

    class Broken(annoy.AnnoyIndex):
        def get_nns_by_vector(self, *_, include_distances=False):
            return ([], []) if include_distances else []

    monkeypatch.setattr(annoy, "AnnoyIndex", Broken)
    found, exact = (
        KMeansSelector(8, algorithm=a, random_state=0).fit(X) for a in ("annoy", "exact")
    )
    assert_array_equal(found.order_, exact.order_)
