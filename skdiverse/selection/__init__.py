"""The sampling strategies, one to a file."""

from skdiverse.selection._base import SubsetSelector
from skdiverse.selection._greedy_ed import GreedyEDSelector
from skdiverse.selection._kcenter import KCenterSelector
from skdiverse.selection._kmeans import KMeansSelector
from skdiverse.selection._margin import MarginSelector
from skdiverse.selection._random import RandomSelector
from skdiverse.selection._request import Request
from skdiverse.selection._stratified import StratifiedSelector

#: By their names on the command line.
STRATEGIES: dict[str, type[SubsetSelector]] = {
    "random": RandomSelector,
    "stratified": StratifiedSelector,
    "k-means": KMeansSelector,
    "k-center": KCenterSelector,
    "greedy-ed": GreedyEDSelector,
    "margin": MarginSelector,
}

__all__ = [
    "STRATEGIES",
    "GreedyEDSelector",
    "KCenterSelector",
    "KMeansSelector",
    "MarginSelector",
    "RandomSelector",
    "Request",
    "StratifiedSelector",
    "SubsetSelector",
]
