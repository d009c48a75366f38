"""k-center, greedy ED and k-means beside their peers, whole ``fit`` against whole job."""

import argparse
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans
from threadpoolctl import threadpool_limits

from benchmarks.peers.harness import load, machine, product_rate, publish, table, timed
from benchmarks.peers.margin import responses
from skdiverse import GreedyEDSelector, KCenterSelector, KMeansSelector, MarginSelector
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.pools.pool import as_pool
from skdiverse.metrics import effective_dimensionality

PAGE = "speed/selectors.md"
HEADER = ["Method", "Seconds", "Our speed-up", "Quality"]
HEADLINE = KCenterSelector(5000), GreedyEDSelector(2000), KMeansSelector(2000)
SKMATTER = """
import sys, time, numpy
from skmatter.sample_selection import FPS
X = numpy.load(sys.argv[1])
def seconds(count):
    start = time.perf_counter()
    FPS(n_to_select=count).fit(X)
    return time.perf_counter() - start
seconds(2)
print(seconds(2), seconds(2 + int(sys.argv[2])))
"""


def ours(selector, X):
    type(selector)(800).fit(X[:20_000])  # compile, or load the compiled kernels
    return timed(lambda: selector.fit(X))[0]


def line(name, seconds, our_seconds, quality=""):
    return [name, f"{seconds:.2f}", f"{seconds / our_seconds:.1f}x", quality]


def scaled(job, few, many):
    """The time of ``job(many)``, where a step costs the same each time."""
    setup, longer = timed(lambda: job(2), 2)[0], timed(lambda: job(2 + few), 2)[0]
    return setup + (longer - setup) * many / few


def farthest_by_blas(X, count):
    lengths, squared, pick = np.vecdot(X, X), np.full(len(X), np.inf, np.float32), 0
    for _ in range(count):
        np.minimum(squared, lengths - 2 * (X @ X[pick]) + lengths[pick], out=squared)
        pick = squared.argmax()


def oracle_agreement(X, order):
    """How many picks were the farthest row at their step, from all n x k float64 distances."""
    picks = X[order].astype(float)
    farthest, at_pick = np.zeros(len(order)), np.empty(len(X))
    step_of = np.zeros(len(X), int)
    step_of[order] = np.arange(len(order))
    for start in range(0, len(X), 1000):
        rows, here = X[start : start + 1000].astype(float), slice(start, start + 1000)
        squared = np.vecdot(rows, rows)[:, None] - 2 * rows @ picks.T + np.vecdot(picks, picks)
        np.minimum.accumulate(squared, axis=1, out=squared)
        np.maximum(farthest, squared.max(axis=0), out=farthest)
        at_pick[here] = squared[np.arange(len(rows)), step_of[here] - 1]
    return 1 + int((at_pick[order[1:]] >= farthest[:-1] * (1 - 1e-9)).sum())


def k_center(X, args):
    import fpsample

    selector = KCenterSelector(5000, random_state=0)
    mine, few = ours(selector, X), 10_000_000 // len(X)
    exact = f"{oracle_agreement(X, selector.order_):,} of 5,000 picks exact"
    lines = [
        line("skdiverse", mine, mine, exact),
        line("BLAS loop (scaled)", scaled(lambda n: farthest_by_blas(X, n), few, 5000), mine),
        line("fpsample (scaled)", scaled(lambda n: fpsample.fps_sampling(X, n), 4, 5000), mine),
    ]
    if args.skmatter:
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "pool.npy", X)
            output = subprocess.check_output([args.skmatter, "-c", SKMATTER, path, str(few)])
        setup, longer = map(float, output.split())
        lines.append(line("skmatter (scaled)", setup + (longer - setup) * 5000 / few, mine))
    return table(HEADER, lines)


def published_ed(X, labels, count):
    """Ten fresh candidates from each cluster at each step, scored by the closed form."""
    rng = np.random.default_rng(0)
    members, sizes = np.argsort(labels), np.bincount(labels)
    starts, sizes = (np.cumsum(sizes) - sizes)[sizes > 0, None], sizes[sizes > 0, None]
    picks = list(rng.choice(len(X), 2, replace=False))
    mean = X[picks].mean(axis=0, dtype=float)
    scatter = (X[picks] - mean).T @ (X[picks] - mean)
    for n in range(2, count):
        drawn = members[starts + rng.integers(sizes, size=(len(sizes), 10))].ravel()
        deltas, weight = X[drawn], n / (n + 1)
        deltas -= mean.astype(np.float32)
        gains = weight * np.vecdot(deltas, deltas).astype(float)
        spreads = np.vecdot(deltas @ scatter.astype(np.float32), deltas).astype(float)
        eds = (scatter.trace() + gains) ** 2 / (
            (scatter**2).sum() + 2 * weight * spreads + gains**2
        )
        eds[np.isin(drawn, picks)] = 0
        picks.append(drawn[eds.argmax()])
        delta = X[picks[-1]] - mean
        scatter += weight * np.outer(delta, delta)
        mean += delta / (n + 1)
    return picks


def greedy_ed(X, args):
    selector = GreedyEDSelector(2000, random_state=0)
    mine = ours(selector, X)
    clustering = MiniBatchKMeans(1000, init="random", n_init=1, batch_size=4096, random_state=0)
    labels = clustering.fit_predict(X)
    seconds, picks = timed(lambda: published_ed(X, labels, 2000), repeats=1)
    our_ed, their_ed = (effective_dimensionality(rows) for rows in (selector.subset_, X[picks]))
    lines = [
        line("skdiverse", mine, mine, f"ED {our_ed:.1f} ({our_ed / their_ed:.1%})"),
        line("published protocol, less its clustering", seconds, mine, f"ED {their_ed:.1f}"),
    ]
    return table(HEADER, lines)


def nearest_rows(X, centroids):
    """The row nearest each centroid, by float32 matrix products."""
    best, rows = np.full(len(centroids), -np.inf), np.zeros(len(centroids), int)
    for start in range(0, len(X), 1024):
        tile = X[start : start + 1024]
        closeness = centroids @ tile.T
        closeness -= np.vecdot(tile, tile) / 2
        found = closeness.argmax(axis=1)
        values = closeness[np.arange(len(found)), found]
        rows[values > best], best = start + found[values > best], np.maximum(best, values)
    return rows


def k_means(X, args):
    import faiss
    from superkmeans import SuperKMeans

    def lloyd():
        model = faiss.Kmeans(X.shape[1], 2000, niter=10, max_points_per_centroid=len(X))
        model.train(X)
        return model.centroids

    def mini_batch():
        model = MiniBatchKMeans(2000, init="random", n_init=1, batch_size=4096, random_state=0)
        return model.set_params(compute_labels=False).fit(X).cluster_centers_

    def super_k_means(hierarchical):
        return SuperKMeans(2000, X.shape[1], hierarchical=hierarchical).train(X)

    def inertia(rows):
        return f"subset inertia {nearest(as_pool(X), X[rows])[1].mean():.4g}"

    peers = {
        "superkmeans, hierarchical": lambda: super_k_means(True),
        "`MiniBatchKMeans`": mini_batch,
        "faiss, ten full Lloyd steps": lloyd,
    }
    selector = KMeansSelector(2000, random_state=0)
    mine = ours(selector, X)
    lines = [line("skdiverse", mine, mine, inertia(selector.indices_))]
    for name, cluster in peers.items():
        seconds, rows = timed(lambda cluster=cluster: nearest_rows(X, cluster()), patience=5)
        lines.append(line(name, seconds, mine, inertia(rows)))
    return table(HEADER, lines)


def footprint(X, args):
    lines = []
    for selector in map(clone, HEADLINE):
        small = timed(lambda s=selector: type(s)(100).fit(X[:2000]), repeats=10)[0]
        tracemalloc.start()
        selector.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        lines.append([f"`{selector}`", f"{peak / 1e6:.0f}", f"{small * 1e3:.0f}"])
    return table(["Selector", "Peak extra MB", "100 of 2,000 rows, ms"], lines)


#: The functions that hold the selectors' matrix products, and the multiplications in a call.
PRODUCTS = {
    "products": lambda left, right, **_: left.size * len(right),
    "_measure_dense": lambda rows, bands, **_: len(rows) * sum(band.size for _, band in bands),
    "_times": lambda stacked=None, matrix=None, **_: (
        0 if stacked is None else stacked[:-1].size * matrix.shape[1]
    ),
}


def multiplications(job):
    total = 0

    def watch(frame, event, _):
        nonlocal total
        if event == "call" and frame.f_code.co_name in PRODUCTS:
            total += PRODUCTS[frame.f_code.co_name](**frame.f_locals)

    sys.setprofile(watch)
    try:
        with threadpool_limits(1):  # the same work, on the thread that is watched
            job()
    finally:
        sys.setprofile(None)
    return total


def limit(X, args):
    y, rate, lines = responses(X), product_rate(), []
    for selector in (*map(clone, HEADLINE), MarginSelector(3000)):
        job = partial(selector.set_params(random_state=0).fit, X, y)
        operations = 2 * multiplications(job)
        seconds = timed(job)[0]
        share = f"{operations / rate / seconds:.0%}"
        lines.append([type(selector).__name__, f"{seconds:.2f}", f"{operations / 1e9:.0f}", share])
    return table(["Selector", "Seconds", "GFLOP", "Of the product rate"], lines)


JOBS = {
    "limit": limit,
    "k-center": k_center,
    "greedy-ed": greedy_ed,
    "k-means": k_means,
    "footprint": footprint,
}


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers selectors")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--pools", nargs="+", default=["wordnet", "fashion", "gmm"])
    parser.add_argument("--skmatter", metavar="PYTHON", help="an interpreter that has skmatter")
    args = parser.parse_args(arguments)
    rate = f"Its float32 matrix products run at {product_rate() / 1e9:.0f} GFLOP/s."
    publish(PAGE, "machine", f"{machine('faiss-cpu', 'superkmeans', 'fpsample')} {rate}")
    for name in args.pools:
        X = load(name)
        for job in args.jobs:
            text = f"**{name}**, {len(X):,} x {X.shape[1]}\n\n{JOBS[job](X, args)}"
            publish(PAGE, f"{job} {name}", text)
