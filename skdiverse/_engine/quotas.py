"""Sharing out a whole number."""

import math
from fractions import Fraction
from numbers import Real

import numpy as np


def share_of(share: float | Real, total: int) -> int:
    """Rounded up in decimal, so that 0.07 of 100 is 7 and not 8."""
    return math.ceil(Fraction(str(share)) * total)


def apportion(
    total: int, weights: np.ndarray, limits: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Counts that sum to ``total``, by largest remainders, with none over its limit.

    What a full group cannot take goes to the others. Equal remainders are ordered at random.
    """
    counts = np.zeros(len(limits), np.intp)
    open_groups = rng.permutation(np.flatnonzero(limits > 0))
    while len(open_groups):
        weight = weights[open_groups] if weights[open_groups].any() else limits[open_groups]
        shares = (total - counts.sum()) * weight.astype(float) / weight.sum()
        full = shares >= limits[open_groups]
        if not full.any():
            counts[open_groups] = shares
            by_remainder = np.argsort(counts[open_groups] - shares, kind="stable")
            counts[open_groups[by_remainder[: total - counts.sum()]]] += 1
            break
        counts[open_groups[full]] = limits[open_groups[full]]
        open_groups = open_groups[~full]
    return counts


def top_up(
    held: np.ndarray, extra: int, weights: np.ndarray, room: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share out ``extra`` so that, with what groups already hold, it follows `apportion`."""
    wanting = room > 0
    while True:
        total = extra + held[wanting].sum()
        counts = apportion(total, weights, (held + room) * wanting, rng) - held * wanting
        if counts.min() >= 0:
            return counts
        wanting &= counts >= 0
