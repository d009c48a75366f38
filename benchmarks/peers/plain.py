"""Each operation as a user would write it with numpy and scikit-learn, or with its fastest peer.

Each function takes a `Case` and returns its time in seconds. To keep the run short, work that
is the same for each step or row is timed on a part and scaled.
"""

import time

import numpy as np
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import assert_all_finite
from sklearn.utils.extmath import row_norms, safe_sparse_dot
from threadpoolctl import threadpool_limits

from benchmarks.peers.harness import timed
from benchmarks.peers.selectors import published_ed


def rested(job):
    time.sleep(0.12)  # BLAS and OpenMP threads spin for a while after the last job
    return timed(job, repeats=200, patience=0.15)


def seconds(job):
    return rested(job)[0]


def as_floats(X):
    """What BLAS can multiply. A user pays for this conversion once."""
    if sparse.issparse(X):
        return X
    X = np.asarray(X)
    return X.astype(np.float32) if X.dtype == np.float16 else X


def dense(rows):
    return rows.toarray() if sparse.issparse(rows) else rows


def by_rows(job, case, most_values=4e6):
    """The time of a job that is linear in the rows."""
    n_rows = case.X.shape[0]
    some = min(max(int(most_values / case.width), 2000), 200_000, n_rows)
    X = case.X[:some]
    return seconds(lambda: job(as_floats(X))) * n_rows / some


def by_steps(job, count, few):
    """The time of ``job(count)``, where steps after the second cost the same."""
    if count <= 2 * few:
        return seconds(lambda: job(count))
    setup = seconds(lambda: job(2))
    return setup + max(seconds(lambda: job(2 + few)) - setup, 0) * (count - 2) / few


def clustered(X, k):
    """Centroids and labels from the fastest peer that takes these rows."""
    if sparse.issparse(X) or X.shape[0] < 20 * k:
        model = MiniBatchKMeans(k, init="random", n_init=1, batch_size=4096, random_state=0)
        model.set_params(max_iter=10)  # as many passes as the others make
        return model.set_params(compute_labels=False).fit(X).cluster_centers_
    from superkmeans import SuperKMeans

    X = np.ascontiguousarray(X, np.float32)
    return SuperKMeans(k, X.shape[1], hierarchical=k > 200).train(X)


def clustering(case, k):
    if k not in case.known:
        case.known[k] = rested(lambda: clustered(as_floats(case.X), k))
    return case.known[k]


def labelling(case, k):
    spent, centroids = clustering(case, k)
    return spent + by_rows(lambda X: nearest(X, centroids), case, 5e5)


def nearest(X, targets):
    """By products in the rows' own precision, a tile at a time."""
    halves = row_norms(targets, squared=True) / 2
    return [
        (safe_sparse_dot(X[i : i + 2048], targets.T, dense_output=True) - halves).argmax(axis=1)
        for i in range(0, X.shape[0], 2048)
    ]


def random(case):
    def job():
        X = case.X if sparse.issparse(case.X) else np.asarray(case.X)
        assert_all_finite(X)
        return X[np.random.default_rng(0).choice(X.shape[0], case.count, replace=False)]

    return seconds(job)


def stratified(case):
    def job():
        rng = np.random.default_rng(0)
        strata = [np.flatnonzero(case.strata == name) for name in np.unique(case.strata)]
        return [rng.choice(rows, case.count // len(strata), replace=False) for rows in strata]

    return random(case) + seconds(job)


def k_center(case):
    def job(count):
        X = as_floats(case.X)
        lengths, pick = row_norms(X, squared=True), 0
        squared = np.full_like(lengths, np.inf)
        for _ in range(count):
            dots = X @ dense(X[[pick]])[0]
            np.minimum(squared, lengths - 2 * dots + lengths[pick], out=squared)
            pick = squared.argmax()

    return by_steps(job, case.count, 8)


def greedy_ed(case):
    X, k = as_floats(case.X), min(case.X.shape[0] // 10, 1000)
    if case.width > 1000:  # a d x d scatter is too slow here: score through the chosen rows
        candidates, chosen = X[: 10 * k], X[: case.count // 2]
        step = seconds(lambda: row_norms(safe_sparse_dot(candidates, chosen.T, dense_output=True)))
        return labelling(case, k) + step * case.count
    labels = np.arange(X.shape[0]) % k  # any labels take the same time
    return labelling(case, k) + by_steps(
        lambda count: published_ed(X, labels, count), case.count, 12
    )


def k_means(case):
    return labelling(case, case.count)  # finding the rows takes the same products as labelling


def margin(case):
    """All rounds count as the middle one."""
    n_rounds = -(-(case.count - 100) // 100)
    if n_rounds <= 0:
        return random(case)
    scaler = StandardScaler(with_mean=not sparse.issparse(case.X))
    X = scaler.fit_transform(as_floats(case.X[:10_000]))
    size = 50 * n_rounds + 50
    bins = case.y[:size, 0].argsort().argsort() * 3 // size
    with threadpool_limits(1):
        step = seconds(lambda: LogisticRegression().fit(X[:size], bins).predict_proba(X))
    setup = labelling(case, min(case.X.shape[0] // 10, 1000)) + by_rows(scaler.fit, case)
    return setup + step * n_rounds * case.y.shape[1]


def second_moments(X):
    return dense(X @ X.T if X.shape[0] < X.shape[1] else X.T @ X)


def effective_dimensionality(case):
    def job():
        rows = dense(as_floats(case.subset))
        moments = second_moments(rows - rows.mean(axis=0))
        return moments.trace() ** 2 / (moments**2).sum()

    return seconds(job)


def vendi_score(case):
    return seconds(lambda: np.linalg.eigvalsh(second_moments(normalize(as_floats(case.subset)))))


def distances(case):
    subset = as_floats(case.subset)
    return by_rows(lambda X: pairwise_distances_argmin_min(X, subset), case, 1e6)


def cluster_coverage(case):
    spent, centroids = clustering(case, case.count)
    return spent + seconds(lambda: nearest(as_floats(case.subset), centroids))


def subspace_coverage(case):
    def errors(X, rows):
        pca = PCA(0.95).fit(rows)
        return row_norms(X - pca.inverse_transform(pca.transform(X)))

    def job():
        X = as_floats(case.X)
        return np.mean(errors(X, as_floats(case.subset)) <= np.quantile(errors(X, X), 0.95))

    return seconds(job)


def mmd(case):
    """Over at most 10,000 rows of the pool, as ours is."""
    rows, subset = as_floats(case.X[:10_000]), as_floats(case.subset)
    tile, n_rows = rows[:500], rows.shape[0]
    per_pair = seconds(lambda: rbf_kernel(tile, rows).mean()) / (500 * n_rows)
    return per_pair * (n_rows**2 + n_rows * subset.shape[0] + subset.shape[0] ** 2)


def pca(case):
    return seconds(lambda: PCA(min(32, case.X.shape[1])).fit_transform(as_floats(case.X)))


def neighbours(case):
    queries = as_floats(case.subset)
    search = NearestNeighbors(n_neighbors=10, algorithm="brute")
    return by_rows(lambda X: search.fit(X).kneighbors(queries), case)


def duplicates(case):
    def job():
        if sparse.issparse(X := case.X):
            cuts = X.indptr[1:-1]
            rows = zip(np.split(X.indices, cuts), np.split(X.data, cuts), strict=True)
            return {a.tobytes() + b.tobytes(): i for i, (a, b) in enumerate(rows)}
        X = np.ascontiguousarray(X)
        return np.unique(X.view(f"V{X[0].nbytes}"), return_index=True, return_inverse=True)

    return seconds(job)


def cluster_k_fold(case):
    groups = np.arange(case.X.shape[0]) % case.count
    folds = seconds(lambda: list(GroupKFold().split(groups, groups=groups)))
    return labelling(case, case.count) + folds
