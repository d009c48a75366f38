"""Slow, obvious versions of what the engine does quickly, all in float64."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist


def values(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def distances(A, B):
    return cdist(values(A), values(B))


def effective_dimensionality(X):
    centred = values(X) - values(X).mean(axis=0)
    eigenvalues = np.linalg.svd(centred, compute_uv=False) ** 2
    return eigenvalues.sum() ** 2 / (eigenvalues**2).sum() if eigenvalues.any() else 0.0


def subset_inertia(X, rows):
    return (distances(X, rows).min(axis=1) ** 2).mean()


def farthest_first_steps(X, start, picks):
    """At each step, the distance of the pick and of the farthest row from those chosen."""
    X = values(X)
    nearest = distances(X, start).min(axis=1)
    steps = []
    for pick in picks:
        steps.append((nearest[pick], nearest.max()))
        nearest = np.minimum(nearest, distances(X, X[[pick]])[:, 0])
    return np.reshape(steps, (-1, 2)).T


def greedy_ed_steps(X, start, picks):
    """At each step, the ED with the pick added, and with the best row added."""
    X, chosen, steps = values(X), list(values(start)), []
    left = set(range(len(X)))
    for pick in picks:
        eds = {row: effective_dimensionality([*chosen, X[row]]) for row in left}
        steps.append((eds[pick], max(eds.values())))
        chosen.append(X[pick])
        left.remove(pick)
    return np.reshape(steps, (-1, 2)).T


def isolation(X):
    """The distance from each row to its fifth-nearest other row."""
    return np.sort(distances(X, X), axis=1)[:, 5]
