"""A reduced run of benchmarks/studies/gmm_ood.py, with no shortcut around cross_val_score."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

from skdiverse.datasets import make_gmm_ood
from skdiverse.metrics import cluster_accuracy, effective_dimensionality


@pytest.mark.parametrize(
    ("n_rows", "n_clusters", "accuracy"), [(1000, 100, 0.29), (3000, 100, 0.75), (6000, 40, 0.14)]
)
@threadpool_limits.wrap(1)  # fits this small gain nothing from threads
def test_accuracy_on_new_clusters(n_rows, n_clusters, accuracy):
    scores = []
    for seed in range(4):
        data = make_gmm_ood(
            n_rows, n_train_clusters=n_clusters, n_ood_clusters=8, random_state=seed
        )
        scoring = make_scorer(cluster_accuracy, centers=data.centers)
        decoder = Ridge(fit_intercept=False)
        scores += list(
            cross_val_score(decoder, data.responses, data.features, cv=data.cv, scoring=scoring)
        )
    # As many new clusters as one seed of the full study has, so as wide a margin as that needs.
    assert np.median(scores) == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize(("n_clusters", "expected"), [(20, 22), (60, 63), (100, 96)])
def test_effective_dimensionality_of_the_features(n_clusters, expected):
    features = make_gmm_ood(6000, n_train_clusters=n_clusters, random_state=0).features[:6000]
    assert effective_dimensionality(features) == pytest.approx(expected, rel=0.03)
