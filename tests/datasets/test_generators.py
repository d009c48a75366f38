import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances_argmin
from threadpoolctl import threadpool_limits

from skdiverse.datasets import (
    load_pool,
    make_embedding_ood,
    make_gmm_ood,
    make_gmm_pool,
    make_responses,
)

DIGITS = load_digits().data


def test_the_mixture_has_the_published_variances():
    X, labels, centers = make_gmm_pool(3000, random_state=0, return_centers=True)
    assert (X.shape, X.dtype) == ((3000, 512), np.float32)
    assert set(np.bincount(labels)) == {30}
    assert centers.var() == pytest.approx(100 / 512, rel=0.03)
    assert (X - centers[labels]).var() == pytest.approx(10 / 512, rel=0.01)
    assert len(set(labels[:100])) > 50  # in random order


def test_a_tail_follows_a_power_law():
    labels = make_gmm_pool(4900, n_clusters=3, n_features=2, tail=2)[1]
    assert np.bincount(labels).tolist() == [3600, 900, 400]


def test_responses_are_a_linear_teacher_plus_noise_of_the_given_variance():
    X = make_gmm_pool(6000, n_features=128, random_state=0)[0]
    responses, teacher = make_responses(X, n_targets=90, random_state=0, return_teacher=True)
    noise = responses - X @ teacher
    assert teacher.var() == pytest.approx(1 / 128, rel=0.05)
    assert noise.var() == pytest.approx(0.25, rel=0.01)
    assert abs(np.corrcoef(noise[:3000].ravel(), noise[3000:].ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("form", [sparse.csr_array, load_pool, np.float16, np.int8])
def test_responses_do_not_depend_on_the_container(form):
    expected = make_responses(DIGITS[:50], random_state=0)
    assert make_responses(form(DIGITS[:50]), random_state=0) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: make_gmm_pool(5000, random_state=seed)[0],
        lambda seed: make_gmm_ood(2000, random_state=seed).responses,
        lambda seed: make_embedding_ood(DIGITS, n_clusters=30, random_state=seed).responses,
    ],
)
def test_the_seed_sets_the_data_and_the_thread_count_does_not(make):
    with threadpool_limits(1):
        first = make(0)
    assert np.array_equal(first, make(0))
    assert not np.array_equal(first, make(1))


@pytest.mark.parametrize(("n_train_clusters", "n_centers"), [(20, 105), (150, 155)])
def test_each_split_tests_one_new_cluster(n_train_clusters, n_centers):
    data = make_gmm_ood(600, n_train_clusters=n_train_clusters, n_ood_clusters=5, random_state=0)
    assert len(data.centers) == n_centers
    assert data.labels.tolist() == pairwise_distances_argmin(data.features, data.centers).tolist()
    assert [set(data.labels[test]) for _, test in data.cv] == [
        {label} for label in range(n_centers - 5, n_centers)
    ]
    for train, _ in data.cv:
        assert set(np.bincount(data.labels[train])) == {600 // n_train_clusters}


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda X: np.float32(X + 1e4), lambda X: X * 1e-6]
)
def test_embeddings_are_scaled_by_one_factor_and_held_out_by_group(form):
    data = make_embedding_ood(form(DIGITS), n_clusters=300, random_state=0)
    centred = DIGITS - DIGITS.mean(axis=0)
    np.testing.assert_allclose(data.features, centred / centred.std(), atol=1e-5)
    assert data.labels.tolist() == pairwise_distances_argmin(data.features, data.centers).tolist()
    assert len(data.cv) == 6
    for group, (train, test) in enumerate(data.cv):
        assert set(data.cluster_group[test]) == {group}
        assert len(train) + len(test) == len(DIGITS)
        assert not set(data.labels[train]) & set(data.labels[test])


def test_an_outside_set_meets_the_same_teacher():
    data = pickle.loads(pickle.dumps(make_embedding_ood(DIGITS, n_clusters=20, noise=0)))
    again = data.simulate(DIGITS[:9])
    assert again.features == pytest.approx(data.features[:9])
    assert again.responses == pytest.approx(data.responses[:9], abs=1e-5)
    with pytest.raises(ValueError, match="3 columns"):
        data.simulate(np.eye(3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_gmm_pool(0), "n_samples must be"),
        (lambda: make_gmm_pool(9, cluster_variance=-1), "cluster_variance must be"),
        (lambda: make_gmm_ood(9, n_ood_clusters=0), "n_ood_clusters must be"),
        (lambda: make_responses(DIGITS, noise=-1), "noise must be"),
        (lambda: make_responses([[0.0], [np.inf]]), "Row 1 of X contains NaN or infinity"),
        (lambda: make_embedding_ood(np.full((50, 3), 0.1)), "All rows of X are equal"),
        (
            lambda: make_embedding_ood(DIGITS[[*range(99)] * 20]),
            "1000 is more than the 99 distinct",
        ),
        (lambda: make_embedding_ood(DIGITS, n_clusters=5), "6 parts of n_clusters=5"),
    ],
)
def test_bad_requests(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_teacher_is_unrelated_to_a_pool_of_the_same_seed():
    X, _, centers = make_gmm_pool(
        50, n_clusters=8, n_features=64, random_state=0, return_centers=True
    )
    teacher = make_responses(X, random_state=0, return_teacher=True)[1]
    assert abs(np.corrcoef(teacher[:8].ravel(), centers.ravel())[0, 1]) < 0.2
