"""Coverage of good and bad subsets of the real pools: ``python -m benchmarks.studies.coverage``."""

import numpy as np

from benchmarks.peers.harness import load, publish, table
from skdiverse.metrics import ClusterCoverage, SubspaceCoverage

TWO_CLASSES = {"wordnet": (5, 20), "fashion": (7, 9)}
SCALES = 1e-6, 1e6


def subsets(name, pool):
    rng = np.random.default_rng(0)
    narrow = np.flatnonzero(np.isin(load(f"{name}_labels"), TWO_CLASSES[name]))
    random = pool[rng.choice(len(pool), 6000, replace=False)]
    noise = rng.normal(pool.mean(axis=0), pool.std(axis=0), random.shape).astype(pool.dtype)
    return {
        "50 random": random[:50],
        "1,000 random": random[:1000],
        "6,000 random": random,
        "3,000 random, twice": random[:3000].repeat(2, axis=0),
        "6,000 of two classes": pool[rng.choice(narrow, 6000, replace=False)],
        "6,000 of noise": noise,
    }


def scores(estimator, pool, sets, scale=1):
    estimator.fit(pool * np.float32(scale))
    return np.array([estimator.score(rows * np.float32(scale)) for rows in sets.values()])


def main():
    lines, changes = [], {}
    for name in TWO_CLASSES:
        pool = load(name)
        sets = subsets(name, pool)
        for label, estimator, scales in (
            ("subspace", SubspaceCoverage(), SCALES),
            ('subspace, `"subset"`', SubspaceCoverage("subset"), SCALES),
            ("cluster", ClusterCoverage(), SCALES),
            ("cluster, `within_radius=False`", ClusterCoverage(within_radius=False), ()),
        ):
            found = scores(estimator, pool, sets)
            lines.append([name, label, *(f"{score:.3f}" for score in found)])
            for scale in scales:
                change = np.abs(scores(estimator, pool, sets, scale) - found).max()
                kind = label.split(",")[0]
                changes[kind] = max(changes.get(kind, 0), change)
    note = (
        f"Scaling the data by 1e-6 or 1e6 moved subspace coverage by at most "
        f"{changes['subspace']:.4f}, and cluster coverage by at most {changes['cluster']:.3f}."
    )
    publish("coverage.md", "reference", f"{table(['Pool', 'Coverage', *sets], lines)}\n\n{note}")


if __name__ == "__main__":
    main()
