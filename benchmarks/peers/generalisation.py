"""The curves and splitters, beside the plain way to do the same."""

import argparse
import time
import tracemalloc

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer

from benchmarks.peers.harness import load, machine, publish, table, timed
from skdiverse import GreedyEDSelector, KCenterSelector
from skdiverse._engine.clustering.kmeans import cluster_labels
from skdiverse._engine.pools.pool import as_pool
from skdiverse.datasets import make_gmm_ood, make_gmm_pool
from skdiverse.metrics import cluster_accuracy
from skdiverse.model_selection import (
    ClusterKFold,
    IsolationSplit,
    LeaveClusterGroupOut,
    selection_curve,
)
from tests.model_selection import naive

PAGE = "speed/generalisation.md"
SIZES = [500, 1000, 1500, 2100, 3000, 4600, 6000, 10_000]


def curve(title, selector):
    def ours(data, sizes):
        scoring = make_scorer(cluster_accuracy, centers=data.centers)
        options = {"cv": data.cv, "scoring": scoring, "stimulus": "y", "n_repeats": 1}
        found = selection_curve(
            {title: selector(random_state=0)},
            Ridge(fit_intercept=False),
            data.responses,
            data.features,
            sizes,
            **options,
        )
        return found.mean(title)

    def plain(data, sizes):
        """One selection and one fit for each size, which serve all 32 new clusters."""
        scoring, means = make_scorer(cluster_accuracy, centers=data.centers), []
        for size in sizes:
            rows = selector(size, random_state=0).fit(data.features[: len(data.cv[0][0])]).indices_
            model = Ridge(fit_intercept=False).fit(data.responses[rows], data.features[rows])
            scores = [scoring(model, data.responses[t], data.features[t]) for _, t in data.cv]
            means.append(np.mean(scores))
        return np.array(means)

    ours(make_gmm_ood(10_000, n_ood_clusters=1, random_state=0), [300])
    data = make_gmm_ood(500_000, random_state=0)
    seconds, scores = timed(lambda: ours(data, SIZES), repeats=1)
    slow, expected = timed(lambda: plain(data, SIZES), repeats=1)
    header = ["Strategy", "`selection_curve`", "Plain loop", "Speed-up", "Largest gap in score"]
    gap = np.abs(scores - expected).max()
    line = [title, f"{seconds:.1f} s", f"{slow:.1f} s", f"{slow / seconds:.2f}x", f"{gap:.4f}"]
    by_size = table(["Rows", *(f"{n:,}" for n in SIZES)], [["Accuracy", *scores.round(2)]])
    publish(PAGE, title, f"{table(header, [line])}\n\n{by_size}")


def splitters():
    lines = []
    for n_rows in (100_000, 1_000_000):
        X = make_gmm_pool(n_rows, tail=1, random_state=0)[0]
        jobs = {"one k-means, with labels": lambda X=X: one_kmeans(X)}
        for splitter in (ClusterKFold, LeaveClusterGroupOut):
            jobs[f"`{splitter.__name__}`"] = lambda X=X, cv=splitter: count_tested(cv, X)
        base = None
        for name, job in jobs.items():
            seconds = timed(job, repeats=2)[0]
            base = base or seconds
            memory = f"{peak_bytes(job) / 1e6:.0f} MB"
            lines.append([f"{n_rows:,}", name, f"{seconds:.2f}", f"{seconds / base:.2f}", memory])
    header = ["Rows", "Job", "Seconds", "In k-means", "Peak memory beside the pool"]
    sizes = np.bincount(ClusterKFold(random_state=0).clusters(load("wordnet")).fold)
    balance = (
        f"On `wordnet`, the folds of `ClusterKFold` hold {min(sizes):,} to {max(sizes):,} rows."
    )
    publish(PAGE, "splitters", f"{table(header, lines)}\n\n{balance}")


def one_kmeans(X):
    return cluster_labels(as_pool(X), 1000, np.random.default_rng(0))


def count_tested(splitter, X):
    return sum(len(test) for _, test in splitter(random_state=0).split(X))


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def isolation():
    lines, cv, rng = [], IsolationSplit(random_state=0), np.random.default_rng(0)
    for name in ("wordnet", "fashion"):
        shuffled = rng.permutation(load(name))
        X = shuffled[:6000]
        cv.search(X[:300])
        seconds, found = timed(lambda X=X: cv.search(X))
        slow, (ratios, test) = timed(lambda X=X: naive.isolation_split(X, rng), repeats=1)
        ours = np.interp(range(50, 80, 2), found.percentiles, found.mmd_ratios)
        unit = naive.directions(X)
        for method, spent, tested, reached in (
            ("skdiverse", seconds, found.test, ours),
            ("numpy", slow, test, ratios),
        ):
            nearest = (unit[tested] @ np.delete(unit, tested, axis=0).T).max(axis=1)
            cells = [spent, spent / seconds, naive.mmd_ratio(unit, tested), np.median(1 - nearest)]
            cells.append(np.exp(np.log(reached).mean()))
            lines.append([f"`{name}`", method, *(f"{cell:.3g}" for cell in cells)])
    header = ["Pool", "Method", "Seconds", "Our speed-up", "MMD² ratio", "Median cosine distance"]
    start = time.perf_counter()
    cv.search(shuffled[:60_000])
    large = f"60,000 rows of `fashion` take {time.perf_counter() - start:.1f} s."
    publish(PAGE, "isolation", f"{table([*header, 'Ratio over the sweep'], lines)}\n\n{large}")


PARTS = {
    "k-center": lambda: curve("k-center", KCenterSelector),
    "greedy-ed": lambda: curve("greedy ED", GreedyEDSelector),
    "splitters": splitters,
    "isolation": isolation,
}


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers generalisation")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args(arguments).only:
        PARTS[part]()
    publish(PAGE, "machine", machine())
