"""Each metric written the slow, obvious way."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import genextreme
from sklearn.decomposition import PCA


def effective_dimensionality(X):
    values = np.linalg.eigvalsh(np.atleast_2d(np.cov(np.asarray(X, float).T)))
    return values.sum() ** 2 / (values**2).sum()


def vendi_score(X):
    values = np.linalg.eigvalsh(1 - cdist(X, X, "cosine")) / len(X)
    values = values[values > 0]
    return np.exp(-(values * np.log(values)).sum())


def nearest_distances(subset, pool):
    return cdist(pool, subset).min(axis=1)


def mmd(subset, pool, gamma=None):
    if gamma is None:
        gamma = 1 / (2 * np.median(((pool - pool.mean(axis=0)) ** 2).sum(axis=1)))

    def kernel(a, b):
        return np.exp(-gamma * cdist(a, b, "sqeuclidean")).mean()

    return np.sqrt(max(kernel(subset, subset) + kernel(pool, pool) - 2 * kernel(subset, pool), 0))


def reconstruction_errors(pca, rows):
    return ((rows - pca.inverse_transform(pca.transform(rows))) ** 2).sum(axis=1)


def gev_quantile(errors, quantile=0.95):
    standard = (errors - errors.mean()) / errors.std()
    fitted = genextreme.fit(standard, 0, loc=-0.45, scale=0.78)
    return errors.mean() + errors.std() * genextreme.ppf(quantile, *fitted)


def subspace_uncovered(subset, pool, calibration="pool"):
    """A mask over the pool."""
    rows = pool if calibration == "pool" else subset
    pca = PCA(0.95, svd_solver="full").fit(rows)
    errors = reconstruction_errors(pca, rows)
    threshold = np.quantile(errors, 0.95) if calibration == "pool" else gev_quantile(errors)
    own = PCA(min(pca.n_components_, len(subset) - 1), svd_solver="full").fit(subset)
    return reconstruction_errors(own, pool) > threshold


def cluster_counts(subset, centers, radii=np.inf):
    distances = cdist(subset, centers)
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    return (is_nearest & (distances <= radii)).sum(axis=0)
