import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from skdiverse.datasets import make_gmm_pool
from skdiverse.metrics import cluster_accuracy
from skdiverse.model_selection import ClusterKFold, LeaveClusterGroupOut

X, BLOB = make_gmm_pool(900, n_clusters=6, n_features=32, tail=0.5, random_state=0)


@pytest.mark.parametrize("splitter", [ClusterKFold, LeaveClusterGroupOut])
def test_clusters_explain_the_folds_even_without_a_seed(splitter):
    cv = splitter()
    shown = cv.clusters(X)
    assert shown.centers.shape == (90, 32)
    assert np.mean(shown.labels == pairwise_distances_argmin(X, shown.centers)) > 0.99
    for fold, (train, test) in enumerate(cv.split(X)):
        assert test.tolist() == np.flatnonzero(shown.fold == fold).tolist()
        assert not set(shown.labels[train]) & set(shown.labels[test])


@pytest.mark.parametrize("n_rows", [60, 5000])
def test_folds_are_of_similar_size_on_a_long_tail(n_rows):
    skewed = make_gmm_pool(n_rows, n_features=16, tail=1.5, random_state=0)[0]
    shown = ClusterKFold(random_state=0).clusters(skewed)
    sizes = np.bincount(shown.fold)
    assert max(sizes) < 1.5 * min(sizes)
    means = [skewed[shown.labels == label].mean(axis=0) for label in range(len(shown.centers))]
    # k-means stops before it settles, so a few centres are still a step from their means.
    assert pairwise_distances_argmin(means, shown.centers).tolist() == list(range(len(means)))
    gaps = np.abs(shown.centers - means).max(axis=1)
    assert np.quantile(gaps, 0.99) < (0.3 if n_rows > 60 else 1e-4)


def test_a_dense_blob_of_half_the_rows_does_not_unbalance_the_folds():
    blob = np.random.default_rng(0).normal(0, 1e-3, X.shape)
    sizes = np.bincount(ClusterKFold(random_state=0).clusters(np.vstack([X, blob])).fold)
    assert max(sizes) < 1.5 * min(sizes)


def test_folds_are_balanced_in_trials():
    trials = np.repeat(X, np.where(BLOB == 5, 12, 1), axis=0)
    sizes = [len(test) for _, test in ClusterKFold(random_state=0).split(trials)]
    assert max(sizes) < 1.1 * min(sizes)


@pytest.mark.parametrize("change", [lambda X: X, lambda X: X + 1e4, lambda X: X * 1e-6])
def test_groups_are_the_regions_of_the_space(change):
    fold = LeaveClusterGroupOut(random_state=0).clusters(change(X)).fold
    assert adjusted_rand_score(BLOB, fold) == 1


def test_cosine_ignores_the_length_of_a_row():
    stretched = X * np.random.default_rng(0).lognormal(sigma=2, size=(len(X), 1))
    fold = LeaveClusterGroupOut(metric="cosine", random_state=0).clusters(stretched).fold
    assert adjusted_rand_score(BLOB, fold) == 1


@pytest.mark.parametrize("n_train_groups", [1, 3, 5])
def test_each_group_is_trained_on_equally_often(n_train_groups):
    cv = LeaveClusterGroupOut(n_train_groups=n_train_groups, random_state=0)
    trained_on = [np.unique(BLOB[train]) for train, _ in cv.split(X)]
    assert {len(blobs) for blobs in trained_on} == {n_train_groups}
    assert set(np.bincount(np.concatenate(trained_on))) == {n_train_groups}


def test_sizes_count_stimuli_and_bring_all_their_trials():
    trials = np.tile(X, (3, 1))
    splits = LeaveClusterGroupOut(train_size=0.1, test_size=20, random_state=0).split(trials)
    others = LeaveClusterGroupOut(6, "auto", 2, None, 20, random_state=0).split(trials)
    for (train, test), (_, same_test) in zip(splits, others, strict=True):
        assert (len(train), len(test)) == (270, 60)
        assert len(set(train % len(X))) == 90
        assert not set(BLOB[train % len(X)]) & set(BLOB[test % len(X)])
        assert test.tolist() == same_test.tolist()


def test_a_side_that_is_too_small_is_used_whole_with_a_warning():
    with pytest.warns(UserWarning, match="test_size asks for 500 stimuli, but one split has only"):
        splits = list(LeaveClusterGroupOut(test_size=500, random_state=0).split(X))
    assert sum(len(test) for _, test in splits) == len(X)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ClusterKFold(1), "n_splits must be an integer of 2 or more"),
        (lambda: ClusterKFold(n_clusters=4), "5 parts of n_clusters=4"),
        (lambda: ClusterKFold(n_clusters=901), "901 is more than the 900 distinct"),
        (lambda: ClusterKFold(metric="manhattan"), "metric must be"),
        (lambda: LeaveClusterGroupOut(n_train_groups=6), "must be less than n_groups=6"),
        (lambda: LeaveClusterGroupOut(train_size=0), "train_size must be a count"),
        (lambda: LeaveClusterGroupOut(test_size=1.0), "test_size must be a count"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        list(make().split(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [0.01, 100])
def test_perfect_predictions_score_1_among_cosine_centers(scale, form):
    rows = make_gmm_pool(300, n_features=37, random_state=0)[0] * scale
    centers = ClusterKFold(metric="cosine", random_state=0).clusters(form(rows)).centers
    assert cluster_accuracy(rows, rows, centers=centers, metric="cosine") == 1
