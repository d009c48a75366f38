"""Every operation beside its plain version, on inputs of many shapes and kinds."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import skdiverse as sd
from benchmarks.peers import plain
from benchmarks.peers.harness import machine, publish, table, timed
from benchmarks.peers.selectors import nearest_rows
from skdiverse import metrics
from skdiverse.datasets import make_gmm_pool
from skdiverse.decomposition import StreamingPCA
from skdiverse.model_selection import ClusterKFold
from skdiverse.neighbors import NeighborSearch, find_duplicates
from skdiverse.selection import STRATEGIES

PAGE = "speed/wide.md"


@dataclass
class Case:
    X: Any
    count: int
    known: dict = field(default_factory=dict)

    def __post_init__(self):
        rng, (n_rows, self.width) = np.random.default_rng(0), self.X.shape
        rows = self.X if sparse.issparse(self.X) else np.asarray(self.X)
        self.subset = rows[np.sort(rng.choice(n_rows, self.count, replace=False))]
        self.strata = rng.integers(10, size=n_rows)
        signal = plain.dense(rows[:, :2]).astype(np.float32).clip(-9, 9)
        self.y = np.tile(signal, 2) + rng.standard_normal((n_rows, 4), np.float32)


def mixture(n_rows=100_000, width=96):
    return make_gmm_pool(n_rows, n_clusters=300, n_features=width, tail=1, random_state=1)[0]


def tf_idf(n_rows=20_000, n_words=20_000, length=60):
    words = np.random.default_rng(0).zipf(1.2, n_rows * length) % n_words
    entries = (
        np.ones(len(words)),
        (np.repeat(np.arange(n_rows, dtype=np.int32), length), words.astype(np.int32)),
    )
    return TfidfTransformer().fit_transform(sparse.csr_array(entries, shape=(n_rows, n_words)))


def noise(kind, *parameters):
    return getattr(np.random.default_rng(0), kind)(*parameters, (100_000, 96)).astype(np.float32)


CASES = {
    "1,000 x 32, 10 picks": lambda: Case(mixture(1000, 32), 10),
    "10,000 x 32, half": lambda: Case(mixture(10_000, 32), 5000),
    "30,000 x 80, 300 picks": lambda: Case(mixture(30_000, 80), 300),
    "5,000,000 x 2, 300 picks": lambda: Case(mixture(5_000_000, 2), 300),
    "1,000,000 x 32, 300 picks": lambda: Case(mixture(1_000_000, 32), 300),
    "40,000 x 768, 10 picks": lambda: Case(mixture(40_000, 768), 10),
    "40,000 x 768, 500 picks": lambda: Case(mixture(40_000, 768), 500),
    "3,000 x 4,096, 200 picks": lambda: Case(mixture(3000, 4096), 200),
    "float16": lambda: Case(mixture().astype(np.float16), 500),
    "float64": lambda: Case(mixture().astype(np.float64), 500),
    "Fortran order": lambda: Case(np.asfortranarray(mixture()), 500),
    "DataFrame": lambda: Case(pd.DataFrame(mixture()), 500),
    "uniform noise": lambda: Case(noise("uniform", 0, 1), 500),
    "heavy tails": lambda: Case(noise("standard_t", 2), 500),
    "many duplicates": lambda: Case(np.tile(mixture(2000), (50, 1)), 500),
    "sparse TF-IDF": lambda: Case(tf_idf(), 300),
}


def fit(selector, case, **arguments):
    return selector(case.count, random_state=0).fit(case.X, **arguments)


#: For each group, each operation's name, then ours and the plain version.
OPERATIONS = {
    "selectors": {
        "random": (partial(fit, sd.RandomSelector), plain.random),
        "stratified": (lambda c: fit(sd.StratifiedSelector, c, strata=c.strata), plain.stratified),
        "k-center": (partial(fit, sd.KCenterSelector), plain.k_center),
        "greedy ED": (partial(fit, sd.GreedyEDSelector), plain.greedy_ed),
        "k-means": (partial(fit, sd.KMeansSelector), plain.k_means),
        "margin": (lambda c: fit(sd.MarginSelector, c, y=c.y), plain.margin),
    },
    "metrics": {
        "ED": (
            lambda c: metrics.effective_dimensionality(c.subset),
            plain.effective_dimensionality,
        ),
        "Vendi": (lambda c: metrics.vendi_score(c.subset), plain.vendi_score),
        "mean distance": (lambda c: metrics.mean_nearest_distance(c.subset, c.X), plain.distances),
        "radius": (lambda c: metrics.coverage_radius(c.subset, c.X), plain.distances),
        "clusters": (
            lambda c: metrics.cluster_coverage(c.subset, c.X, c.count),
            plain.cluster_coverage,
        ),
        "subspace": (lambda c: metrics.subspace_coverage(c.subset, c.X), plain.subspace_coverage),
        "MMD": (lambda c: metrics.mmd(c.subset, c.X), plain.mmd),
    },
    "others": {
        "PCA": (lambda c: StreamingPCA(min(32, c.width)).fit_transform(c.X), plain.pca),
        "neighbours": (
            lambda c: NeighborSearch(10).fit(c.X).kneighbors(c.subset),
            plain.neighbours,
        ),
        "duplicates": (lambda c: find_duplicates(c.X), plain.duplicates),
        "`ClusterKFold`": (
            lambda c: list(ClusterKFold(n_clusters=c.count, random_state=0).split(c.X)),
            plain.cluster_k_fold,
        ),
    },
}
#: These need d x d matrices, of 3 GB each here.
NOT_RUN = {("sparse TF-IDF", "subspace"), ("sparse TF-IDF", "PCA")}


def duration(seconds):
    return f"{seconds * 1000:.2g} ms" if seconds < 0.0995 else f"{seconds:.2f} s"


def cell(ours, theirs, case):
    mine = timed(partial(ours, case), 1)[0]  # it may compile, or load a kernel
    mine = min(mine, plain.seconds(partial(ours, case)))
    ratio = theirs(case) / mine
    text = f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x"
    return f"{duration(mine)}, {f'**{text}**' if ratio < 1 else text}"


def grid(group, cases, only):
    operations = {k: v for k, v in OPERATIONS[group].items() if not only or k in only}
    lines = []
    for name in cases:
        case = CASES[name]()
        cells = ["" if (name, k) in NOT_RUN else cell(*v, case) for k, v in operations.items()]
        lines.append([name, *cells])
        print(*lines[-1], sep=" | ", file=sys.stderr, flush=True)
    return table(["Input", *operations], lines)


def interfaces():
    lines = []
    for n_rows, width, count in ((2000, 64, 200), (200_000, 256, 1000)):
        X = mixture(n_rows, width)
        y = X[:, :4] + np.random.default_rng(0).standard_normal((n_rows, 4), np.float32)
        with tempfile.TemporaryDirectory() as folder:
            pool, responses, picks = (Path(folder) / name for name in ("X.npy", "y.npy", "p.csv"))
            np.save(pool, X)
            np.save(responses, y)
            for name, strategy in STRATEGIES.items():
                selector = strategy(count, random_state=0)
                command = [sys.executable, "-m", "skdiverse", "select", pool, "-n", str(count)]
                command += ["--method", name, "-o", picks]
                command += ["--responses", responses] if name == "margin" else []
                jobs = (
                    partial(selector.fit, X, y),
                    partial(make_pipeline(selector).fit_transform, X, y),
                    partial(make_pipeline(sd.SubsetEstimator(selector, Ridge())).fit, X, y),
                    partial(subprocess.run, command, check=True, capture_output=True),
                )
                times = [duration(timed(job, 3, 3)[0]) for job in jobs]
                lines.append([f"{count:,} of {n_rows:,} x {width}", name, *times])
    help_command = [sys.executable, "-m", "skdiverse", "--help"]
    helped = timed(partial(subprocess.run, help_command, check=True, capture_output=True))[0]
    header = [
        "Input",
        "Selector",
        "`fit`",
        "Pipeline",
        "`SubsetEstimator` with `Ridge`",
        "Command line",
    ]
    return f"{table(header, lines)}\n\n`skdiverse --help` takes {duration(helped)}."


def k_means_quality():
    lines = []
    for name in ("30,000 x 80, 300 picks", "40,000 x 768, 500 picks", "uniform noise"):
        case = CASES[name]()
        theirs = nearest_rows(case.X, plain.clustered(case.X, case.count))
        both = fit(sd.KMeansSelector, case).indices_, theirs
        lines.append([name, *(f"{metrics.mean_nearest_distance(s, case.X):.3f}" for s in both)])
    return table(["Mean distance to a pick", "skdiverse", "superkmeans"], lines)


def three_dimensions():
    import fpsample

    X = mixture(1_000_000, 3)
    ours = timed(partial(sd.KCenterSelector(2000).fit, X))[0]
    tree = timed(partial(fpsample.bucket_fps_kdline_sampling, X, 2000, h=7))[0]
    return table(
        ["2,000 of 1,000,000 x 3", "Time"],
        [["skdiverse", duration(ours)], ["fpsample, tree", duration(tree)]],
    )


FIRST_CALL = """
import time, skdiverse, skdiverse.datasets
X = skdiverse.datasets.make_gmm_pool(10_000, n_features=32)[0]
start = time.perf_counter()
skdiverse.{}(300).fit(X, X[:, :2])
print(time.perf_counter() - start)
"""


def first_call():
    lines = []
    for name in ("KCenterSelector", "GreedyEDSelector", "KMeansSelector", "MarginSelector"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL.format(name)]
            run = partial(
                subprocess.check_output, command, env={**os.environ, "NUMBA_CACHE_DIR": cache}
            )
            lines.append([f"`{name}`", duration(float(run())), duration(float(run()))])
    return table(["300 of 10,000 x 32", "With an empty cache", "In the next process"], lines)


def main(arguments):
    others = {
        "k-means-quality": k_means_quality,
        "interfaces": interfaces,
        "three-dimensions": three_dimensions,
        "first-call": first_call,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers wide", description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=[*OPERATIONS, *others], default=[*OPERATIONS, *others]
    )
    parser.add_argument("--inputs", nargs="+", help="only inputs with one of these in their name")
    parser.add_argument("--operations", nargs="+", help="only these")
    args = parser.parse_args(arguments)
    cases = [name for name in CASES if any(word in name for word in args.inputs or [""])]
    warnings.simplefilter("ignore")
    for part in args.parts:
        text = others[part]() if part in others else grid(part, cases, args.operations)
        if not (args.inputs or args.operations):  # a partial table is not for the manual
            publish("speed.md" if part == "first-call" else PAGE, part, text)
            publish(PAGE, "machine", machine("superkmeans", "fpsample"))
