import numpy as np
import pytest
from scipy.spatial.distance import cdist

from skdiverse import KMeansSelector, StratifiedSelector
from skdiverse.metrics import ClusterCoverage, cluster_coverage
from tests.metrics import naive
from tests.metrics.pools import clustered, noise_like

X, LABELS = clustered(3000)


@pytest.mark.parametrize("n_clusters", [30, 700])
@pytest.mark.parametrize("min_count", [1, 2])
@pytest.mark.parametrize("within_radius", [True, False])
def test_equals_its_oracle(n_clusters, min_count, within_radius):
    options = {"min_count": min_count, "within_radius": within_radius}
    pool, subset = X[:2500], np.vstack([X[2500:2700], noise_like(X, 100)])
    coverage = ClusterCoverage(n_clusters, **options).fit(pool)
    centers = coverage.cluster_centers_
    counts = naive.cluster_counts(subset, centers, coverage.radii_ if within_radius else np.inf)
    np.testing.assert_array_equal(coverage.counts(subset), counts)
    np.testing.assert_array_equal(coverage.labels_, cdist(pool, centers).argmin(axis=1))
    expected = np.mean(counts >= min_count)
    assert (
        coverage.score(subset) == cluster_coverage(subset, pool, n_clusters, **options) == expected
    )


@pytest.mark.parametrize("n_clusters", [1, 10, 900, 3020])
def test_every_row_of_the_pool_counts_even_junk(n_clusters):
    pool = np.vstack([X, 3 * noise_like(X, 20)])
    coverage = ClusterCoverage(n_clusters).fit(pool)
    np.testing.assert_array_equal(coverage.counts(pool), coverage.cluster_sizes_)
    assert coverage.score(pool) == 1


@pytest.mark.parametrize("width", [3, 400])
def test_fresh_rows_of_the_same_kind_count_in_small_clusters(width):
    rows = np.random.default_rng(0).normal(size=(1500, width))
    assert ClusterCoverage(150).fit(rows[:1000]).counts(rows[1000:]).sum() > 0.95 * 500


def test_noise_covers_only_under_the_published_rule():
    noise = noise_like(X, 1000)
    assert cluster_coverage(noise, X) == 0
    assert cluster_coverage(noise, X, within_radius=False) > 0.3


def test_overlap_and_gaps_of_two_sets():
    coverage = ClusterCoverage(10).fit(X)
    sets = {"a": X[LABELS < 5], "b": X[(LABELS >= 4) & (LABELS < 7)]}
    assert coverage.overlap(sets) == {("a",): 0.4, (): 0.3, ("b",): 0.2, ("a", "b"): 0.1}
    assert coverage.overlap({"all": X}) == {("all",): 1, (): 0}
    gaps = coverage.gaps(*sets.values(), n_examples=3)
    assert sorted(LABELS[gap.rows[0]] for gap in gaps) == [7, 8, 9]
    for gap in gaps:
        distances = np.linalg.norm(X - coverage.cluster_centers_[gap.cluster], axis=1)
        assert (gap.size, gap.rows.tolist()) == (300, np.argsort(distances)[:3].tolist())


def test_gaps_come_largest_first():
    sizes = [gap.size for gap in ClusterCoverage(100).fit(X).gaps(X[:30])]
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] > sizes[-1]


def test_the_reverse_direction_clusters_the_set():
    narrow = X[LABELS < 2]
    assert cluster_coverage(narrow, X) < 0.3
    assert cluster_coverage(narrow, X, reverse=True) == 1
    reverse = cluster_coverage(X, narrow, reverse=True)
    assert reverse == ClusterCoverage(200).fit(X).score(narrow) < 0.3


def test_too_few_distinct_rows_leave_no_unreachable_cluster():
    pool = np.repeat(X[:4], 50, axis=0)
    assert cluster_coverage(X[:4], pool, 20) == 1
    assert cluster_coverage(X[:2], pool, 20) == 0.5


@pytest.mark.parametrize("bad", [{"n_clusters": 5000}, {"n_clusters": 0.5}, {"min_count": 0}])
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        cluster_coverage([0], X, **bad)


@pytest.mark.parametrize("selector", [KMeansSelector(100), StratifiedSelector(100, n_clusters=100)])
def test_a_selector_with_the_same_seed_is_not_judged_by_its_own_clusters(selector):
    pool = np.random.default_rng(0).normal(size=(2000, 20))
    assert cluster_coverage(selector.set_params(random_state=0).fit(pool), pool, 100) < 0.85
