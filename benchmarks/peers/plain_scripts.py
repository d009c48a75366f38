"""The generators and commands as a user would write them, with no import of skdiverse.

Run with ``python -P``, and the arguments ``select COUNT`` or ``demo COUNT ROWS``.
"""

import sys

import numpy as np
from sklearn.utils import check_array


def make_gmm_pool(n_samples, n_features, random_state, weights=None, n_clusters=100):
    rng = np.random.default_rng(random_state)
    centers = rng.standard_normal((n_clusters, n_features), np.float32) * (100 / n_features) ** 0.5
    labels = rng.choice(n_clusters, n_samples, p=weights)
    noise = rng.standard_normal((n_samples, n_features), np.float32)
    return centers[labels] + noise * (10 / n_features) ** 0.5, labels


def make_responses(X, random_state, n_targets=None):
    rng, n_targets = np.random.default_rng(random_state), n_targets or X.shape[1]
    teacher = rng.standard_normal((X.shape[1], n_targets), np.float32) / X.shape[1] ** 0.5
    return X @ teacher + 0.5 * rng.standard_normal((len(X), n_targets), np.float32)


def make_gmm_ood(n_samples, n_features, random_state):
    known = make_gmm_pool(n_samples, n_features, random_state)[0]
    X = np.vstack([known, make_gmm_pool(3200, n_features, random_state + 1, n_clusters=32)[0]])
    return X, make_responses(X, random_state)


def k_means(X, n_clusters):
    from sklearn.cluster import MiniBatchKMeans

    options = {"init": "random", "n_init": 1, "batch_size": 4096, "max_iter": 10}
    return MiniBatchKMeans(n_clusters, **options, random_state=0).fit(X)


def make_embedding_ood(X, n_clusters, random_state):
    from sklearn.cluster import AgglomerativeClustering

    X = (X - X.mean(axis=0)) / X.var(axis=0).mean() ** 0.5
    model = k_means(X, n_clusters)
    groups = AgglomerativeClustering(6).fit_predict(model.cluster_centers_)[model.labels_]
    return X, make_responses(X, random_state), groups


def k_center(X, count):
    lengths, picks = np.vecdot(X, X), [0]
    squared = np.full_like(lengths, np.inf)
    while len(picks) < count:
        np.minimum(squared, lengths - 2 * (X @ X[picks[-1]]) + lengths[picks[-1]], out=squared)
        picks.append(squared.argmax())
    return picks


def select(count):
    picks = k_center(check_array(np.load("pool.npy")), count)
    np.savetxt("picks.csv", list(enumerate(picks)), "%d", ",", header="rank,row", comments="")


def candidates(labels, rng):
    """About ten random rows of each cluster."""
    return np.flatnonzero(rng.random(len(labels)) * np.bincount(labels)[labels] < 10)


def greedy_ed(X, labels, count, rng):
    picks = list(rng.choice(len(X), 2, replace=False))
    while len(picks) < count:
        rows, mean = candidates(labels, rng), X[picks].mean(axis=0)
        scatter = (X[picks] - mean).T @ (X[picks] - mean)
        gaps = (X[rows] - mean) * (len(picks) / (len(picks) + 1)) ** 0.5
        lengths = np.vecdot(gaps, gaps)
        squares = (scatter**2).sum() + 2 * np.vecdot(gaps @ scatter, gaps) + lengths**2
        picks.append(rows[((scatter.trace() + lengths) ** 2 / squares).argmax()])
    return picks


def margin(X, y, labels, count, rng):
    from sklearn.linear_model import LogisticRegression

    picks = list(rng.choice(len(X), min(100, count), replace=False))
    while len(picks) < count:
        rows, margins = np.setdiff1d(candidates(labels, rng), picks), 0
        for target in y[picks].T:
            model = LogisticRegression().fit(X[picks], target.argsort().argsort() * 3 // len(picks))
            margins += np.diff(np.sort(model.predict_proba(X[rows]))[:, -2:])[:, 0]
        picks.extend(rows[margins.argsort()[: min(100, count - len(picks))]])
    return picks


def demo(count, n_rows):
    """The six strategies and their table. It shares one clustering, and writes no report."""
    from sklearn.metrics import pairwise_distances_argmin

    weights, rng = np.arange(1, 201) ** -1.3, np.random.default_rng(0)
    X, kinds = make_gmm_pool(n_rows, 128, 0, weights / weights.sum(), 200)
    y, labels = make_responses(X, 0, 8), k_means(X, min(n_rows // 10, 1000)).labels_
    for picks in (
        rng.choice(n_rows, count, replace=False),
        rng.choice(candidates(labels, rng), count, replace=False),
        pairwise_distances_argmin(k_means(X, count).cluster_centers_, X),
        k_center(X, count),
        greedy_ed(X, labels, count, rng),
        margin(X, y, labels, count, rng),
    ):
        covariance = np.cov(X[picks].T)
        print(covariance.trace() ** 2 / (covariance**2).sum(), len(set(kinds[picks])))


if __name__ == "__main__":
    {"select": select, "demo": demo}[sys.argv[1]](*map(int, sys.argv[2:]))
