"""Wrappers, scores, splits, curves and reports as a user would write them without skdiverse.

As in `plain`, each function takes a case and returns seconds, and scales what repeats.
"""

import io
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import Ridge
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from benchmarks.peers import plain
from benchmarks.peers.plain import as_floats, dense, seconds
from tests.model_selection import naive


def changed(case, X, count=None):
    return SimpleNamespace(X=X, width=X.shape[1], count=count or case.count, known={})


def ridge(case, count, n_tested=None):
    """A model gets its rows in the user's own container, as it does from us."""
    rows, y = getattr(case.X, "iloc", case.X), case.y
    train, test = (np.linspace(0, len(y) - 1, n).astype(int) for n in (count, n_tested or 0))
    tested = (rows[test], y[test]) if n_tested else (case.X, y)
    return seconds(lambda: Ridge().fit(rows[train], y[train]).score(*tested))


def subset_estimator(case):
    return plain.k_center(case) + ridge(case, case.count)


def reducer(case):
    return (TruncatedSVD if sparse.issparse(case.X) else PCA)(16, random_state=0)


def transformed_selector(case):
    reduced = reducer(case).fit_transform(case.X)
    reducing = seconds(lambda: reducer(case).fit_transform(case.X))
    return reducing + plain.k_center(changed(case, reduced))


def cluster_accuracy(case):
    def job():
        true, predicted, centers = map(as_floats, (case.true, case.predicted, case.subset))
        own = np.concatenate(plain.nearest(true, centers))
        left, right = (normalize(a - a.mean(axis=1, keepdims=True)) for a in (predicted, centers))
        return np.mean((left @ right.T).argmax(axis=1) == own)

    return seconds(job)


def correlation_score(case):
    def job():
        a, b = (each - each.mean(axis=0) for each in map(as_floats, (case.true, case.predicted)))
        return np.mean((a * b).sum(axis=0) / np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0)))

    return seconds(job)


def divergence(counts, baseline):
    shares, expected = counts / counts.sum(), baseline / baseline.sum()
    held = shares > 0
    return shares[held] @ np.log(shares[held] / expected[held])


def concept_shift(case):
    def job():
        rows = [{word.lower() for word in row} for row in case.keywords]
        uses = Counter(word for row in rows for word in row)
        words = sorted(word for word in uses if case.frequency.get(word, 0) > 0)
        grouping = HDBSCAN(min_samples=1, cluster_selection_method="leaf", copy=True)
        grouping.set_params(algorithm="brute")
        labels = grouping.fit_predict(normalize([case.vectors[word] for word in words])) + 1
        own = Counter(word for row in rows[: case.count] for word in row)
        subset, *baselines = (
            np.bincount(labels, [counts[word] for word in words])[1:]
            for counts in (own, uses, case.frequency)
        )
        return [divergence(subset, baseline) for baseline in baselines]

    return seconds(job)


def leave_cluster_group_out(case):
    labels = np.arange(case.X.shape[0]) % case.count
    centroids = plain.clustering(case, case.count)[1]

    def job():
        groups = fcluster(linkage(centroids, "ward"), 6, "maxclust")[labels]
        return list(LeaveOneGroupOut().split(labels, groups=groups))

    return plain.labelling(case, case.count) + seconds(job)


def isolation_split(case):
    X, rng = dense(as_floats(case.few)), np.random.default_rng(0)
    one, two = (seconds(lambda p=p: naive.isolation_split(X, rng, p)) for p in ([64], [64, 64]))
    return one + 14 * (two - one)


def diagnose_split(case):
    """Nearest rows in the given split and in a random one, and the means of 21 splits."""
    X, test = as_floats(case.X), case.test
    queries = X[test][:10_000]
    search = plain.by_rows(lambda rows: pairwise_distances_argmin_min(queries, rows), case, 1e6)
    means = seconds(lambda: X[test].mean(axis=0) - X[~test].mean(axis=0))
    return 2 * search * np.mean(~test) + 21 * means


def selection_curve(case):
    """One farthest-first sequence for each of five folds serves the three sizes."""
    n_rows = case.X.shape[0]
    choosing = plain.k_center(changed(case, case.X[: n_rows * 4 // 5]))
    fits = sum(ridge(case, size, min(n_rows // 5, 10_000)) for size in case.sizes)
    return plain.cluster_k_fold(case) + 5 * (choosing + fits)


def diversity_curve(case):
    """Thirty fits: each of six groups from one to five others."""
    groups, rng = np.arange(case.X.shape[0]) % 6, np.random.default_rng(0)
    drawing = seconds(lambda: rng.choice(np.flatnonzero(np.isin(groups, [0, 1, 2])), 9, False))
    fit = ridge(case, case.sizes[0], min(len(groups) // 6, 10_000))
    return leave_cluster_group_out(case) + 30 * (drawing + fit)


def compare_subsets(case):
    """Each of 200 sets against 10,000 rows. What concerns only the pool is done once."""
    if "comparing" in case.known:
        return case.known["comparing"]
    sample, subset = changed(case, case.X[:200_000]), as_floats(case.subset)
    probes, centroids = as_floats(case.X[:10_000]), plain.clustering(sample, case.count)[1]

    def errors(pca):
        return row_norms(probes - pca.inverse_transform(pca.transform(probes)))

    def of_set():
        plain.nearest(subset, centroids)
        pairwise_distances_argmin_min(probes, subset)
        return rbf_kernel(subset).mean() - 2 * rbf_kernel(subset, probes).mean()

    once = plain.labelling(sample, case.count)
    once += seconds(lambda: rbf_kernel(probes[:500], probes).mean()) * probes.shape[0] / 500
    each = seconds(of_set) + plain.effective_dimensionality(case) + plain.vendi_score(case)
    if not sparse.issparse(subset):
        once += seconds(lambda: errors(PCA(0.95).fit(as_floats(sample.X))))
        each += seconds(lambda: errors(PCA(0.95).fit(subset)))
    return case.known.setdefault("comparing", once + 200 * each)


def saved(figure):
    figure.savefig(io.BytesIO(), format="svg")


def layout(case):
    centroids = plain.clustering(case, case.count)[1]
    if "layout" not in case.known:
        case.known["layout"] = seconds(
            lambda: saved(Figure().subplots().scatter(*TSNE().fit_transform(centroids).T).figure)
        )
    return case.known["layout"]


def coverage_map(case):
    return plain.labelling(case, case.count) + layout(case)


def spectra(case):
    def job():
        ax = Figure().subplots()
        for rows in map(as_floats, (case.subset, case.X)):
            rows = rows - rows.mean(axis=0)
            values = np.linalg.eigvalsh(plain.second_moments(rows))[::-1]
            ax.loglog(np.arange(1, len(values) + 1), values / values.sum(), label="set")
        ax.legend()
        saved(ax.figure)

    return seconds(job)


def curve_plot(curve, scale):
    def job():
        ax = Figure().subplots()
        for name, scores in curve.scores.items():
            mean, error = scores.mean(axis=(1, 2)), scores.mean(axis=2).std(axis=1)
            ax.plot(curve.x, mean, "o-", label=name)
            ax.fill_between(curve.x, mean - error, mean + error, alpha=0.2)
        ax.set(xscale=scale, xlabel="Size", ylabel="Score")
        ax.legend()
        saved(ax.figure)

    return seconds(job)


def concept_plot(counts, baselines):
    def job():
        ax = Figure().subplots()
        for offset, baseline in zip((-0.2, 0.2), baselines, strict=True):
            ax.bar_label(ax.barh(offset, divergence(counts, baseline), 0.38, label="baseline"))
        ax.set(yticks=[0], yticklabels=["mine"], xlabel="KL divergence")
        ax.legend()
        saved(ax.figure)

    return seconds(job)


def report(case):
    return compare_subsets(case) + layout(case) + (0 if sparse.issparse(case.X) else spectra(case))


def report_script(case):
    imports = "import pandas, matplotlib.figure, sklearn.cluster, sklearn.manifold"
    return report(case) + seconds(
        lambda: subprocess.run([sys.executable, "-c", imports], check=True)
    )
