"""Small pools with the traits of real embeddings: clusters, and a spectrum that decays."""

import numpy as np


def clustered(n_rows=600, width=40, n_classes=10, seed=0):
    """Rows and their classes. Each class varies mostly in three directions of its own."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_classes
    centers, axes = rng.normal(size=(n_classes, width)), rng.normal(size=(n_classes, 3, width))
    within = np.einsum("ij,ijk->ik", rng.normal(size=(n_rows, 3)), axes[labels])
    return centers[labels] + 0.15 * within + 0.05 * rng.normal(size=(n_rows, width)), labels


def noise_like(pool, n_rows, seed=0):
    return np.random.default_rng(seed).normal(pool.mean(0), pool.std(0), (n_rows, pool.shape[1]))
