"""The paper's Gaussian mixture."""

import numpy as np

from skdiverse._engine.draws import Seed, generator
from skdiverse._engine.parameters import check_count, check_number
from skdiverse._engine.quotas import apportion
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import parallel_map


def make_gmm_pool(
    n_samples: int,
    *,
    n_clusters: int = 100,
    n_features: int = 512,
    center_variance: float = 100.0,
    cluster_variance: float = 10.0,
    tail: float = 0.0,
    random_state: Seed = None,
    return_centers: bool = False,
) -> tuple[np.ndarray, ...]:
    """Draw a pool from a mixture of round Gaussians. The defaults are Roth and Hebart's.

    Parameters
    ----------
    n_samples : int
    n_clusters : int, default=100
    n_features : int, default=512
    center_variance, cluster_variance : float, default=100 and 10
        The variance of the centres, and of the rows around them, summed over all columns.
    tail : float, default=0
        Cluster ``i`` gets rows in proportion to ``(i + 1) ** -tail``: 0 gives equal clusters,
        and 1 a long tail that follows Zipf's law.
    random_state : int, RandomState or None, default=None
    return_centers : bool, default=False

    Returns
    -------
    X : float32 ndarray of shape (n_samples, n_features)
        The rows, in random order.
    labels : ndarray of shape (n_samples,)
        The cluster of each row.
    centers : float32 ndarray of shape (n_clusters, n_features)
        Only with ``return_centers``.

    Examples
    --------
    >>> import numpy as np
    >>> X, labels = make_gmm_pool(110, n_clusters=3, n_features=8, tail=1)
    >>> X.shape, np.bincount(labels)
    ((110, 8), array([60, 30, 20]))
    """
    check_count(n_samples, "n_samples")
    check_count(n_clusters, "n_clusters")
    weights = np.arange(1.0, n_clusters + 1) ** -check_number(tail, "tail")

    rng = generator(random_state)
    centers = draw_centers(n_clusters, n_features, center_variance, rng)
    sizes = apportion(n_samples, weights, np.full(n_clusters, n_samples), rng)
    labels = rng.permutation(np.repeat(np.arange(n_clusters), sizes))
    X = draw_rows(centers, labels, cluster_variance, rng)
    return (X, labels, centers) if return_centers else (X, labels)


def draw_centers(
    n_clusters: int, n_features: int, variance: float, rng: np.random.Generator
) -> np.ndarray:
    """Centres around the origin. ``variance`` is summed over the columns."""
    check_count(n_features, "n_features")
    scale = (check_number(variance, "center_variance") / n_features) ** 0.5
    return rng.standard_normal((n_clusters, n_features), np.float32) * scale


def draw_rows(
    centers: np.ndarray, labels: np.ndarray, variance: float, rng: np.random.Generator
) -> np.ndarray:
    """A row around ``centers[label]`` for each label. ``variance`` is summed over the columns."""
    n_features = centers.shape[1]
    scale = (check_number(variance, "cluster_variance") / n_features) ** 0.5
    X = np.empty((len(labels), n_features), np.float32)

    def fill(job: tuple[slice, np.random.Generator]) -> None:
        cut, child = job
        child.standard_normal(dtype=np.float32, out=X[cut])
        X[cut] *= scale
        X[cut] += centers[labels[cut]]

    cuts = list(batches(len(labels), max(2**20 // n_features, 1)))
    list(parallel_map(fill, list(zip(cuts, rng.spawn(len(cuts)), strict=True))))
    return X
