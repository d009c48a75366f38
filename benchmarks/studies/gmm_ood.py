"""Reproduce Figures 2A and 2B of Roth and Hebart: ``python -m benchmarks.studies.gmm_ood``."""

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_score

from benchmarks.peers.harness import publish, table
from skdiverse.datasets import load_pool, make_gmm_ood
from skdiverse.metrics import cluster_accuracy, effective_dimensionality

SEEDS = range(20)
# Means over seeds of the published procedure, from an implementation that shares no code with ours.
BY_ROWS = {
    **{1000: 0.29, 1500: 0.54, 2100: 0.66, 3000: 0.75},
    **{4600: 0.79, 6000: 0.82, 10_000: 0.84, 100_000: 0.87},
}
BY_CLUSTERS = {20: 0.06, 40: 0.14, 60: 0.31, 80: 0.63, 100: 0.83}
ED_BY_CLUSTERS = {20: 22, 40: 43, 60: 63, 80: 80, 100: 96}


def trial(n_rows, n_clusters, seed):
    """The median accuracy over the new clusters, and the ED of the training features."""
    data = make_gmm_ood(n_rows, n_train_clusters=n_clusters, random_state=seed)
    # All splits have the same training rows, so one fit serves them, and pools are not copied.
    decoder = Ridge(fit_intercept=False).fit(data.responses[:n_rows], data.features[:n_rows])
    scores = cross_val_score(
        FrozenEstimator(decoder),
        load_pool(data.responses),
        load_pool(data.features),
        cv=data.cv,
        scoring=make_scorer(cluster_accuracy, centers=data.centers),
        error_score="raise",
    )
    return np.median(scores), effective_dimensionality(data.features[: min(n_rows, 6000)])


def main():
    cases = {(n, 100) for n in BY_ROWS} | {(6000, k) for k in BY_CLUSTERS}
    found = {case: np.mean([trial(*case, seed) for seed in SEEDS], axis=0) for case in cases}
    by_rows = np.array([found[n, 100][0] for n in BY_ROWS])
    by_clusters, ed = np.transpose([found[6000, k] for k in BY_CLUSTERS])

    def line(name, values, digits=2):
        return [name, *(f"{value:.{digits}f}" for value in values)]

    first = table(
        ["Training rows", *(f"{n:,}" for n in BY_ROWS)],
        [line("Accuracy", by_rows), line("Reference", BY_ROWS.values())],
    )
    second = table(
        ["Clusters trained on (6,000 rows)", *BY_CLUSTERS],
        [
            line("Accuracy", by_clusters),
            line("Reference", BY_CLUSTERS.values()),
            line("ED of the features", ed, 1),
            line("Reference", ED_BY_CLUSTERS.values(), 0),
        ],
    )
    gap = np.abs([*by_rows, *by_clusters] - np.array([*BY_ROWS.values(), *BY_CLUSTERS.values()]))
    ed_gap = np.abs(ed / list(ED_BY_CLUSTERS.values()) - 1)
    verdict = f"The largest gaps are {gap.max():.3f} in accuracy and {ed_gap.max():.1%} in ED."
    publish("generalisation.md", "gmm", f"{first}\n\n{second}\n\n{verdict}")
    if gap.max() > 0.05 or ed_gap.max() > 0.03:
        raise SystemExit("The reference is missed: gaps may be 0.05 in accuracy and 3% in ED.")


if __name__ == "__main__":
    main()
