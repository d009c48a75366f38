"""The metrics of a comparison: what each means, and how a value is judged against chance."""

from typing import NamedTuple

import numpy as np

ROUNDING = 1e-4  # values that differ by a smaller share are tied


class Measure(NamedTuple):
    key: str
    label: str
    group: str  #: Coverage and Diversity have a better side; Likeness has none
    sign: int  #: 1 if higher is better, and -1 if lower is better, or closer
    meaning: str
    is_share: bool = False

    def text(self, value: float) -> str:
        if np.isnan(value):
            return "n/a"
        if self.is_share:
            return f"{value:.1%}"
        return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:#.4g}".rstrip(".")


class Reading(NamedTuple):
    """A set's value beside the range of random sets of its size."""

    value: float
    random_low: float
    random_high: float
    verdict: str  #: better, worse, closer, farther, "as random", or "n/a"


MEASURES = (
    Measure(
        "cluster_coverage",
        "Cluster coverage",
        "Coverage",
        1,
        "Share of the pool's clusters that the set reaches.",
        is_share=True,
    ),
    Measure(
        "subspace_coverage",
        "Subspace coverage",
        "Coverage",
        1,
        "Share of the pool that the set's principal components reconstruct. The pool scores 95%.",
        is_share=True,
    ),
    Measure(
        "mean_nearest_distance",
        "Mean distance",
        "Coverage",
        -1,
        "From a row of the pool to its nearest row in the set.",
    ),
    Measure(
        "coverage_radius",
        "Coverage radius",
        "Coverage",
        -1,
        "The largest such distance: the worst-served row.",
    ),
    Measure(
        "effective_dimensionality",
        "Effective dimensionality",
        "Diversity",
        1,
        "Number of directions in which the set varies.",
    ),
    Measure("vendi_score", "Vendi score", "Diversity", 1, "Effective number of unrelated rows."),
    Measure(
        "mmd",
        "Distribution shift",
        "Likeness",
        -1,
        "Maximum mean discrepancy from the pool. Favouring rare rows raises it.",
    ),
    Measure(
        "concept_divergence_pool",
        "Concepts against the pool",
        "Likeness",
        -1,
        "KL divergence of the set's mix of concepts from the pool's.",
    ),
    Measure(
        "concept_divergence_language",
        "Concepts against language",
        "Likeness",
        -1,
        "KL divergence of the set's mix of concepts from natural language.",
    ),
)


def judge(measure: Measure, value: float, draws: np.ndarray) -> Reading:
    """Set a value beside the lowest and the highest of the random sets'.

    No interval from a mean and a spread would keep its promise: whether a set happens to hold a
    junk row, or a row of a far cluster, moves most metrics by a leap.
    """
    if not len(draws) or np.isnan(draws).any():
        return Reading(value, np.nan, np.nan, "n/a")
    low, high = draws.min(), draws.max()
    rounding = ROUNDING * high
    side = measure.sign * (int(value > high + rounding) - int(value < low - rounding))
    words = ("closer", "farther") if measure.group == "Likeness" else ("better", "worse")
    verdict = "n/a" if np.isnan(value) else {0: "as random", 1: words[0], -1: words[1]}[side]
    return Reading(value, float(low), float(high), verdict)
