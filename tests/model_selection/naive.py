"""Slow, obvious twins of the splitters' parts. The benchmark times `isolation_split` too."""

import numpy as np


def stimuli(keys, groups):
    """Each row's stimulus: the earliest row that a chain of equal keys or groups reaches."""
    leader = list(range(len(keys)))
    for _ in keys:
        for i, j in np.ndindex(len(keys), len(keys)):
            if keys[i] == keys[j] or groups[i] == groups[j]:
                leader[i] = min(leader[i], leader[j])
    return np.unique(leader, return_inverse=True)[1]


def directions(X):
    centred = X - X.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def highest_cosine(X, owner):
    """For each row, with any row of another owner."""
    unit = directions(X)
    cosines = unit @ unit.T
    cosines[owner[:, None] == owner] = -np.inf
    return cosines.max(axis=1)


def mmd_ratio(unit, test):
    """The linear MMD² of a split, over its mean in random splits."""
    is_test = np.isin(np.arange(len(unit)), test)
    gap = unit[is_test].mean(axis=0) - unit[~is_test].mean(axis=0)
    return gap @ gap / (unit.var(axis=0, ddof=1).sum() * (1 / is_test.sum() + 1 / (~is_test).sum()))


def matched(centred, n_test, rng):
    """The best of 1,500 draws, then 30,000 annealed swaps."""
    draws = rng.random((1500, len(centred)), np.float32).argpartition(n_test, axis=1)
    chosen = np.zeros(draws.shape, centred.dtype)
    np.put_along_axis(chosen, draws[:, :n_test], 1, axis=1)
    sums = chosen @ centred
    best = np.vecdot(sums, sums).argmin()
    order, total = draws[best].tolist(), sums[best]
    leaving, entering = rng.integers(n_test, size=30_000), rng.integers(n_test, len(order), 30_000)
    steps = centred[draws[best, entering[:100]]] - centred[draws[best, leaving[:100]]]
    hottest = np.median(np.abs(np.vecdot(steps, steps + 2 * total)))
    allowed = hottest * np.geomspace(1, 1e-4, 30_000) * rng.exponential(size=30_000)
    cost = total @ total
    for out, into, most in zip(leaving.tolist(), entering.tolist(), allowed.tolist(), strict=True):
        trial = total + centred[order[into]] - centred[order[out]]
        trial_cost = trial @ trial
        if trial_cost - cost < most:
            order[out], order[into], total, cost = order[into], order[out], trial, trial_cost
    return order[:n_test]


def isolation_split(X, rng, percentiles=range(50, 80, 2)):
    """The MMD² ratio at each percentile, and the test set whose ratio is closest to 1."""
    unit, n_test = directions(X), len(X) // 5
    cosines = unit @ unit.T
    np.fill_diagonal(cosines, -np.inf)
    ranked, centred = np.argsort(cosines.max(axis=1)), unit - unit.mean(axis=0)
    tests = []
    for percentile in percentiles:
        candidates = ranked[: len(X) * (100 - percentile) // 100]
        tests.append(candidates[matched(centred[candidates], n_test, rng)])
    ratios = np.array([mmd_ratio(unit, test) for test in tests])
    return ratios, tests[np.abs(np.log(ratios)).argmin()]
