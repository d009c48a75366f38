"""Where does each strategy beat random rows? ``python -m benchmarks.studies.strategies``."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import make_scorer

from benchmarks.peers.harness import load, publish, table
from benchmarks.studies.diversity import decoding_scorer, for_each_seed, over_seeds, save
from skdiverse import (
    GreedyEDSelector,
    KCenterSelector,
    KMeansSelector,
    MarginSelector,
    RandomSelector,
    StratifiedSelector,
)
from skdiverse.datasets import make_embedding_ood, make_gmm_ood
from skdiverse.inspection import SelectionCurveDisplay
from skdiverse.metrics import cluster_accuracy, correlation_score
from skdiverse.model_selection import ClusterKFold, selection_curve

POOL_ROWS = 40_000
RANDOM_SIZES = [250, 500, 1000, 2000, 3000, 8000]
CASES = {
    "decoding a new cluster": {"gmm": [1000, 3000]},
    "decoding a held-out group": {"wordnet": [500, 2000], "fashion": [500, 2000]},
    "encoding held-out clusters": {"wordnet": [500, 2000], "fashion": [500, 2000]},
}


class MarginOnFewTargets(MarginSelector):
    """It fits a model for each target, so it is shown 32 of them."""

    def fit(self, X, y, **masks):
        return super().fit(X, np.asarray(y)[:, :32], **masks)


STRATEGIES = {
    "stratified": StratifiedSelector(),
    "k-means": KMeansSelector(),
    "k-center": KCenterSelector(),
    "greedy ED": GreedyEDSelector(),
    "margin": MarginOnFewTargets(),
}


def problem(task, pool, seed):
    """The arguments of `selection_curve` that state a task."""
    if pool == "gmm":
        data = make_gmm_ood(POOL_ROWS, random_state=seed)
        estimator = Ridge(fit_intercept=False)
        scoring = make_scorer(cluster_accuracy, centers=data.centers)
    else:
        X = load(pool)
        sample = np.random.default_rng(seed).choice(len(X), POOL_ROWS, replace=False)
        data = make_embedding_ood(X[sample], random_state=seed)
        estimator, scoring = RidgeCV(np.logspace(1, 4, 4)), decoding_scorer(data)
    if task.startswith("decoding"):
        arrays = {"X": data.responses, "y": data.features, "stimulus": "y"}
        cv = data.cv if pool == "gmm" else [data.cv[seed]]  # one group for each seed, for time
        return {"estimator": estimator, "cv": cv, "scoring": scoring, **arrays}
    # These folds are much alike, so one of them for each seed is enough.
    fold = next(ClusterKFold(random_state=seed).split(data.features))
    arrays = {"X": data.features, "y": data.responses[:, :128]}
    return {
        "estimator": estimator,
        "cv": [fold],
        "scoring": make_scorer(correlation_score),
        **arrays,
    }


def run(task, pool, sizes, seed):
    options = problem(task, pool, seed) | {"test_size": 1000, "n_repeats": 1, "random_state": seed}
    # One seed draws the same test rows in both calls.
    baseline = selection_curve({"random": RandomSelector()}, sizes=RANDOM_SIZES, **options)
    return baseline, selection_curve(STRATEGIES, sizes=sizes, **options)


def report(baseline, curve):
    """A line for each size: each strategy's score, and the random rows that it is worth."""
    lines = []
    for point, size in enumerate(curve.x):
        random = baseline.scores["random"][list(baseline.x).index(size)].mean(axis=1)
        cells = [f"{size:,}", f"{random.mean():.3f}"]
        for scores in curve.scores.values():
            ours = scores[point].mean(axis=1)
            worth = baseline.needed("random", ours.mean())
            if stats.ttest_rel(ours, random).pvalue >= 0.05:
                cells.append(f"{ours.mean():.3f} (no difference)")
                continue
            rows = f"over {baseline.x[-1]:,}" if np.isinf(worth) else f"{round(worth, -1):,.0f}"
            cell = f"{ours.mean():.3f} ({rows})"
            cells.append(f"**{cell}**" if ours.mean() > random.mean() else f"*{cell}*")
        lines.append(cells)
    return lines


def main():
    runs_of = for_each_seed(run, __doc__)
    figure = Figure((11, 6.5), layout="constrained")
    axes = figure.subplots(2, 3)
    places = iter([axes[0, 0], axes[0, 1], axes[0, 2], axes[1, 1], axes[1, 2]])
    for task, pools in CASES.items():
        lines = []
        for pool, sizes in pools.items():
            runs = runs_of(task, pool, sizes)
            baseline, curve = (over_seeds(curves) for curves in zip(*runs, strict=True))
            lines += [[f"`{pool}`", *line] for line in report(baseline, curve)]
            ax, score_name = next(places), "Mean r" if "encoding" in task else "Cluster accuracy"
            SelectionCurveDisplay(curve).plot(ax)
            SelectionCurveDisplay(baseline, score_name=score_name).plot(ax, color="black")
            ax.set_title(f"{pool}: {task}", fontsize=10)
            ax.get_legend().remove()
        header = ["Pool", "Rows", "random", *STRATEGIES]
        publish("which-strategy.md", task, table(header, lines))
    axes[1, 0].legend(*ax.get_legend_handles_labels(), loc="center", frameon=False)
    axes[1, 0].set_axis_off()
    save(figure, "strategies.png")


if __name__ == "__main__":
    main()
