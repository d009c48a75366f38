"""The paper's Figures 2D and 2E on real pools: ``python -m benchmarks.studies.diversity``."""

import argparse
import warnings

import numpy as np
from joblib import Memory, Parallel, delayed
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer

from benchmarks.peers.harness import DOC, load, publish, table
from skdiverse import RandomSelector, StratifiedSelector
from skdiverse.datasets import make_embedding_ood
from skdiverse.inspection import DiversityCurveDisplay, SelectionCurveDisplay
from skdiverse.metrics import cluster_accuracy
from skdiverse.model_selection import ScoreCurve, diversity_curve, selection_curve

SEEDS = range(5)
LEAST_GAIN = {"wordnet": 0.02, "fashion": 0.15}
# A narrow stimulus set is drawn from two classes: animals and plants; sneakers and ankle boots.
NARROW = {"wordnet": (5, 20), "fashion": (7, 9)}


def decoding_scorer(data):
    return make_scorer(
        cluster_accuracy, centers=data.centers, metric="cosine", standardize=True, average="macro"
    )


def over_seeds(curves):
    """One curve whose repeats are the seeds, so that its error counts the luck of the data too."""

    def joined(field):
        parts = [getattr(curve, field) for curve in curves]
        return {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}

    x = np.mean([curve.x for curve in curves], axis=0).round().astype(int)
    return ScoreCurve(x, curves[0].x_label, joined("scores"), joined("n_train"))


def save(figure, name):
    (DOC / "images").mkdir(exist_ok=True)
    figure.savefig(DOC / "images" / name, dpi=80, metadata={"Software": None})


def for_each_seed(function, description):
    """Read the command line. The result calls ``function(*arguments, seed)`` for every seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cache", help="a folder that keeps finished runs, to resume from")
    parser.add_argument("--n-jobs", type=int, help="seeds to run at once")
    options = parser.parse_args()
    cached = delayed(Memory(options.cache, verbose=0).cache(function))
    parallel = Parallel(options.n_jobs, prefer="threads")
    return lambda *arguments: parallel(cached(*arguments, seed) for seed in SEEDS)


def run(pool, seed):
    X, narrow = load(pool), np.isin(load(f"{pool}_labels"), NARROW[pool])
    data = make_embedding_ood(X, random_state=seed)
    # At this size RidgeCV settles on 10, the top of its default grid, and takes far longer.
    problem = (Ridge(alpha=10), data.responses, data.features)
    options = {"cv": data.cv, "scoring": decoding_scorer(data), "stimulus": "y"}
    options |= {"test_size": 1000, "n_repeats": 1, "random_state": seed}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*used them all")  # the table counts these fits
        groups = diversity_curve(*problem, train_size=6000, **options)
    # A few rows from anywhere, so that some are left when the two classes are held out.
    rng = np.random.default_rng(seed)
    own = np.union1d(
        rng.choice(np.flatnonzero(narrow), 2700, False), rng.choice(len(X), 300, False)
    )
    sets = {"narrow set": own, "random": RandomSelector(), "stratified": StratifiedSelector()}
    return groups, selection_curve(sets, *problem, strata=data.labels, **options)


def main():
    runs_of = for_each_seed(run, __doc__)
    figure, lines, gains = Figure((9, 6), layout="constrained"), [], {}
    for name, (above, below) in zip(LEAST_GAIN, figure.subplots(2, 2).T, strict=True):
        runs = runs_of(name)
        groups, sets = (over_seeds(curves) for curves in zip(*runs, strict=True))
        for display, ax in (
            (DiversityCurveDisplay(groups, score_name="Cluster accuracy"), above),
            (SelectionCurveDisplay(sets, score_name="Cluster accuracy"), below),
        ):
            display.plot(ax).ax_.set_title(name)
        print(sets, flush=True)
        by_seed = groups.scores["random"].mean(axis=2)
        gain = by_seed[-1] - by_seed[0]
        gains[name] = gain.mean()
        short = (groups.n_train["random"] < 6000).sum()
        lines.append(
            [
                f"`{name}`",
                *(f"{score:.3f}" for score in groups.mean("random")),
                f"{gain.mean():.3f} ({gain.min():.3f} to {gain.max():.3f})",
                f"{short} of {groups.n_train['random'].size}",
            ]
        )
    header = ["Groups trained on", *range(1, 6), "Gain (range of seeds)", "Fits under 6,000 rows"]
    publish("generalisation.md", "diversity", table(header, lines))
    save(figure, "diversity.png")
    if any(gains[name] < least for name, least in LEAST_GAIN.items()):
        raise SystemExit(f"The gains {gains} fall short of {LEAST_GAIN}.")


if __name__ == "__main__":
    main()
