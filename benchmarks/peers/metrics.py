"""The metrics beside the same written with numpy, scipy, scikit-learn and vendi-score."""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from scipy.stats import genextreme
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.peers.harness import load, machine, publish, table, timed
from skdiverse import KCenterSelector, metrics
from skdiverse.datasets import make_gmm_pool

PAGE = "speed/metrics.md"
HEADER = ["Metric", "Ours", "Peer", "Its time", "Speed-up", "Our value", "Its value"]


def seconds(time):
    return f"{time * 1000:.1f} ms" if time < 0.1 else f"{time:.2f} s"


def line(name, ours, peer_name, peer):
    """``ours`` and ``peer`` are each a time and a value."""
    times = seconds(ours[0]), peer_name, seconds(peer[0]), f"{peer[0] / ours[0]:.1f}x"
    return [name, *times, f"{ours[1]:.5g}", f"{peer[1]:.5g}"]


def distances(pool, subset):
    time, (_, found) = timed(partial(pairwise_distances_argmin_min, pool, subset), 2)
    spread = KCenterSelector(len(subset), random_state=0).fit(pool).subset_
    spread_time, (_, spread_found) = timed(partial(pairwise_distances_argmin_min, pool, spread), 1)
    cases = [
        ("`mean_nearest_distance`", metrics.mean_nearest_distance, subset, (time, found.mean())),
        ("`coverage_radius`", metrics.coverage_radius, subset, (time, found.max())),
        (
            "`coverage_radius` of k-center rows",
            metrics.coverage_radius,
            spread,
            (spread_time, spread_found.max()),
        ),
    ]
    lines = [
        line(name, timed(partial(ours, rows, pool), 2), "`pairwise_distances_argmin_min`", peer)
        for name, ours, rows, peer in cases
    ]
    return table(HEADER, lines)


def clusters(pool, subset, k=5500):
    def inertia(centers):
        return f"{np.mean(pairwise_distances_argmin_min(pool[::12], centers)[1] ** 2):.3f}"

    def with_scikit_learn():
        model = MiniBatchKMeans(k, init="random", n_init=1, compute_labels=False, random_state=0)
        return model.fit(pool), len(np.unique(model.predict(subset))) / k

    ours = timed(partial(metrics.cluster_coverage, subset, pool, k), 2)
    time, (model, value) = timed(with_scikit_learn, 1)
    cells = line("`cluster_coverage`", ours, "`MiniBatchKMeans`, `predict`", (time, value))
    cells += [
        inertia(fit.cluster_centers_) for fit in (metrics.ClusterCoverage(k).fit(pool), model)
    ]
    return table([*HEADER, "Our inertia", "Its inertia"], [cells])


def numpy_ed(rows, dtype):
    values = np.linalg.eigvalsh(np.cov(rows, rowvar=False, dtype=dtype))
    return values.sum() ** 2 / (values**2).sum()


def pca_coverage(subset, pool, calibration):
    def errors(pca, rows):
        residuals = rows - pca.inverse_transform(pca.transform(rows))
        return np.einsum("ij,ij->i", residuals, residuals)

    if calibration == "pool":
        pca = PCA(0.95, svd_solver="covariance_eigh").fit(pool)
        threshold = np.quantile(errors(pca, pool), 0.95)
        pca = PCA(pca.n_components_, svd_solver="covariance_eigh").fit(subset)
    else:
        pca = PCA(0.95, svd_solver="covariance_eigh").fit(subset)
        own = errors(pca, subset).astype(float)
        fitted = genextreme.fit((own - own.mean()) / own.std(), 0, loc=-0.45, scale=0.78)
        threshold = own.mean() + own.std() * genextreme.ppf(0.95, *fitted)
    return np.mean(errors(pca, pool) <= threshold)


def spectra(pool, subset):
    from vendi_score import vendi

    best = partial(timed, repeats=30, patience=1.0)
    lines = []
    for rows in (subset, pool):
        ours = best(partial(metrics.effective_dimensionality, rows))
        name = f"`effective_dimensionality`, {len(rows):,} rows"
        for dtype in ("float64", "float32"):
            peer = best(partial(numpy_ed, rows, dtype))
            lines.append(line(name, ours, f"`cov`, `eigvalsh` in {dtype}", peer))
    for calibration, name in (("pool", "`PCA`"), ("subset", "`PCA`, `genextreme`")):
        ours = best(partial(metrics.subspace_coverage, subset, pool, calibration))
        peer = best(partial(pca_coverage, subset, pool, calibration))
        lines.append(line(f'`subspace_coverage`, `"{calibration}"`', ours, name, peer))
    for rows in (subset, pool):
        ours, peer = (best(partial(f, rows)) for f in (metrics.vendi_score, vendi.score_dual))
        lines.append(line(f"`vendi_score`, {len(rows):,} rows", ours, "`score_dual`", peer))
    return table(HEADER, lines)


def growth(*_):
    pool = make_gmm_pool(1_000_000, n_features=384, random_state=0)[0].astype(np.float16)
    subset = pool[:1000]
    calls = {
        "effective_dimensionality": lambda _, rows: metrics.effective_dimensionality(rows),
        "vendi_score": lambda _, rows: metrics.vendi_score(rows),
        "cluster_coverage": metrics.cluster_coverage,
        "subspace_coverage": metrics.subspace_coverage,
        "mean_nearest_distance": metrics.mean_nearest_distance,
        "coverage_radius": metrics.coverage_radius,
        "mmd": metrics.mmd,
    }
    lines = []
    for name, call in calls.items():
        call(subset, pool[:20_000])
        cells = [f"`{name}`"]
        for rows in (pool[:100_000], pool):
            tracemalloc.start()
            time = timed(partial(call, subset, rows), 1)[0]
            cells.append(f"{seconds(time)}, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()
        lines.append(cells)
    return table(["Metric", "100,000 rows", "1,000,000 rows"], lines)


PARTS = {part.__name__: part for part in (distances, clusters, spectra, growth)}


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers metrics", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    names = parser.parse_args(arguments).parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    pool = load("wordnet")
    subset = pool[np.random.default_rng(0).choice(len(pool), 6000, replace=False)]
    for name in ("cluster_coverage", "subspace_coverage", "coverage_radius", "mmd"):
        getattr(metrics, name)(subset[:300], pool[:3000])  # compile, or load the kernels
    for name in names:
        publish(PAGE, name, PARTS[name](pool, subset))
    publish(PAGE, "machine", machine("scipy", "vendi-score"))
