"""How often `compare_subsets` calls a random set better or worse than random."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from benchmarks.peers.harness import publish, table
from skdiverse.datasets import make_gmm_pool
from skdiverse.inspection import compare_subsets

N_SEEDS, N_SETS, SIZE = 12, 100, 110


def pools():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(1000, 32)) / np.arange(1, 33)
    return {
        "normal": normal,
        "20 clusters": make_gmm_pool(1000, n_clusters=20, n_features=32, random_state=0)[0],
        "long tail": make_gmm_pool(1000, n_features=32, tail=1.5, random_state=0)[0],
        "two junk rows": np.vstack([normal[2:], rng.normal(size=(2, 32))]),
        "digits": load_digits().data[:1000],
    }


def false_verdicts(pool):
    """For each metric, the share of random sets that are not called "as random"."""
    tables = []
    for seed in range(N_SEEDS):
        rng = np.random.default_rng(seed)
        sets = {i: rng.choice(len(pool), SIZE, replace=False) for i in range(N_SETS)}
        tables.append(compare_subsets(sets, pool, random_state=seed))
    return (pd.concat(tables)["verdict"] != "as random").groupby("metric", sort=False).mean()


if __name__ == "__main__":
    rates = pd.DataFrame({name: false_verdicts(pool) for name, pool in pools().items()})
    lines = [[f"`{key}`", *(f"{rate:.1%}" for rate in line)] for key, line in rates.iterrows()]
    publish("coverage.md", "verdicts", table(["Metric", *rates.columns], lines))
