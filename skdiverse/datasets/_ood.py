"""The paper's two simulations of generalisation out of distribution (OOD)."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skdiverse._engine.clustering.partition import cluster_stimuli, find_stimuli, ward_groups
from skdiverse._engine.draws import Seed, generator
from skdiverse._engine.parameters import check_count, check_number
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.quotas import apportion
from skdiverse._engine.rows import batches, dense
from skdiverse._engine.threads import threads
from skdiverse.datasets._gmm import draw_centers, draw_rows
from skdiverse.datasets._responses import make_responses, respond


def make_gmm_ood(
    n_samples: int,
    *,
    n_train_clusters: int = 100,
    n_ood_clusters: int = 32,
    n_ood_samples: int = 100,
    n_clusters: int = 100,
    n_features: int = 512,
    center_variance: float = 100.0,
    cluster_variance: float = 10.0,
    noise: float = 0.25,
    n_targets: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Simulate an experiment on a Gaussian mixture, with new clusters to test on.

    The defaults are those of Roth and Hebart's Figures 2A, 2B and 3A.

    Parameters
    ----------
    n_samples : int
        Training rows, shared equally among the training clusters.
    n_train_clusters : int, default=100
    n_ood_clusters : int, default=32
        New clusters. Each is the test set of one split.
    n_ood_samples : int, default=100
        Rows in each new cluster.
    n_clusters : int, default=100
        Centres beside the new ones, or ``n_train_clusters`` if that is more. Those not trained
        on have no rows. They keep the number of candidates fixed as ``n_train_clusters`` varies.
    n_features, center_variance, cluster_variance
        See `make_gmm_pool`.
    noise, n_targets
        See `make_responses`.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    Bunch
        With these fields:

        - ``features``: float32 ndarray of shape (n_rows, n_features). The training rows in random
          order, then the new clusters one by one.
        - ``responses``: float32 ndarray of shape (n_rows, n_targets).
        - ``labels``: ndarray of shape (n_rows,). The cluster of each row, as a position in
          ``centers``.
        - ``centers``: float32 ndarray of shape (n_clusters + n_ood_clusters, n_features). The new
          clusters come last.
        - ``cv``: list of (train, test). A split for each new cluster, all with the same training
          rows.

    Examples
    --------
    >>> data = make_gmm_ood(1000, n_ood_clusters=2, random_state=0)
    >>> data.features.shape, data.centers.shape
    ((1200, 512), (102, 512))
    >>> [(len(train), len(test)) for train, test in data.cv]
    [(1000, 100), (1000, 100)]
    """
    check_count(n_samples, "n_samples")
    check_count(n_ood_clusters, "n_ood_clusters")
    check_count(n_ood_samples, "n_ood_samples")
    n_known = max(
        check_count(n_clusters, "n_clusters"), check_count(n_train_clusters, "n_train_clusters")
    )
    rng = generator(random_state)
    centers = draw_centers(n_known + n_ood_clusters, n_features, center_variance, rng)
    equal = np.ones(n_train_clusters, np.intp)
    sizes = apportion(n_samples, equal, equal * n_samples, rng)
    known = rng.permutation(np.repeat(np.arange(n_train_clusters), sizes))
    labels = np.concatenate([known, np.repeat(np.arange(n_known, len(centers)), n_ood_samples)])
    with threads():
        features = draw_rows(centers, labels, cluster_variance, rng)
        responses = make_responses(features, noise=noise, n_targets=n_targets, random_state=rng)
    train, tests = np.arange(n_samples), np.arange(n_samples, len(labels))
    return Bunch(
        features=features,
        responses=responses,
        labels=labels,
        centers=centers,
        cv=[(train, test) for test in tests.reshape(n_ood_clusters, -1)],
    )


def make_embedding_ood(
    X: Any,
    *,
    n_clusters: int | str = 1000,
    n_groups: int = 6,
    noise: float = 1.0,
    n_targets: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Simulate an experiment on real embeddings, with groups of clusters to hold out.

    The rows are centred, and scaled by one factor to a mean column variance of 1. They are
    clustered by k-means, and Ward's linkage joins the centroids into groups, as in Roth and
    Hebart's Figure 2C. The result is in memory, so pass a sample of a very large pool.

    Parameters
    ----------
    X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
    n_clusters : int or "auto", default=1000
        "auto" is 1,000, or a tenth of a smaller pool.
    n_groups : int, default=6
    noise : float, default=1
        The variance of the noise. That of the signal is about 1.
    n_targets : int or None, default=None
        The number of voxels or channels; ``n_features`` by default.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    Bunch
        With these fields:

        - ``features``: float32 ndarray of shape (n_samples, n_features). The rows of ``X``,
          centred and scaled.
        - ``responses``: float32 ndarray of shape (n_samples, n_targets).
        - ``labels``: ndarray of shape (n_samples,). The nearest of ``centers`` to each row.
        - ``centers``: ndarray of shape (n_clusters, n_features). The centroids, less any that are
          nearest to no row.
        - ``cluster_group``: ndarray of shape (n_samples,). The group of each row.
        - ``cv``: list of (train, test). A split for each group, which tests on all of it and
          trains on all the others.
        - ``simulate``: callable. ``simulate(embeddings, random_state=None)`` shows the same
          teacher a set from outside the pool, and returns a Bunch of its ``features`` and
          ``responses``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> data = make_embedding_ood(load_digits().data, n_clusters=50, random_state=0)
    >>> train, test = data.cv[2]
    >>> set(data.cluster_group[test].tolist()), set(data.cluster_group[train].tolist())
    ({2}, {0, 1, 3, 4, 5})
    """
    pool, rng = as_pool(X), generator(random_state)
    check_count(n_groups, "n_groups", 2)
    check_number(noise, "noise")
    with threads():
        check_finite(pool)
        mean, spread = _mean_and_spread(pool)
        features = _standardised(pool, mean, spread)
        scaled = as_pool(features)
        stimuli = find_stimuli(scaled)
        labels, centers = cluster_stimuli(scaled, stimuli, n_clusters, n_groups, rng, exact=True)
        labels = labels[stimuli.of_row]
        group = ward_groups(centers, n_groups)[labels]
    responses, teacher = make_responses(
        features, noise=noise, n_targets=n_targets, random_state=rng, return_teacher=True
    )
    return Bunch(
        features=features,
        responses=responses,
        labels=labels,
        centers=centers,
        cluster_group=group,
        cv=[(np.flatnonzero(group != g), np.flatnonzero(group == g)) for g in range(n_groups)],
        simulate=partial(_simulate, mean, spread, teacher, noise),
    )


def _simulate(
    mean: np.ndarray,
    spread: float,
    teacher: np.ndarray,
    noise: float,
    embeddings: Any,
    random_state: Seed = None,
) -> Bunch:
    pool = as_pool(embeddings, "embeddings")
    if pool.shape[1] != len(mean):
        raise ValueError(f"embeddings has {pool.shape[1]} columns, but the pool has {len(mean)}.")
    check_finite(pool, "embeddings")
    features = _standardised(pool, mean, spread)
    responses = respond(as_pool(features), teacher, noise, generator(random_state))
    return Bunch(features=features, responses=responses)


def _cuts(pool: Pool) -> list[slice]:
    return list(batches(len(pool), max(2**20 // pool.shape[1], 1)))


def _mean_and_spread(pool: Pool) -> tuple[np.ndarray, float]:
    """The mean row, and the root of the mean column variance."""
    origin = dense(pool.take([0]))[0].astype(float)  # sums taken near the data do not cancel
    total, squares = np.zeros(len(origin)), 0.0
    for cut in _cuts(pool):
        rows = dense(pool.read(cut)) - origin
        total, squares = total + rows.sum(axis=0), squares + np.vdot(rows, rows)
    shift = total / len(pool)
    variance = (squares / len(pool) - shift @ shift) / len(origin)
    if not variance > 0:
        raise ValueError("All rows of X are equal, so there are no clusters to hold out.")
    return origin + shift, float(variance**0.5)


def _standardised(pool: Pool, mean: np.ndarray, spread: float) -> np.ndarray:
    features = np.empty(pool.shape, np.float32)
    for cut in _cuts(pool):
        np.divide(dense(pool.read(cut)) - mean, spread, out=features[cut])
    return features
