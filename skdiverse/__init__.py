"""Pick a small, diverse subset of a huge pool of embeddings.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skdiverse.compose import Resampler, SubsetEstimator, TransformedSelector
    from skdiverse.metrics import CoverageScorer, EffectiveDimensionality
    from skdiverse.selection import (
        GreedyEDSelector,
        KCenterSelector,
        KMeansSelector,
        MarginSelector,
        RandomSelector,
        StratifiedSelector,
        SubsetSelector,
    )

__version__ = "0.1.0"

__all__ = [
    "CoverageScorer",
    "EffectiveDimensionality",
    "GreedyEDSelector",
    "KCenterSelector",
    "KMeansSelector",
    "MarginSelector",
    "RandomSelector",
    "Resampler",
    "StratifiedSelector",
    "SubsetEstimator",
    "SubsetSelector",
    "TransformedSelector",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for package in ("selection", "compose", "metrics"):
            module = import_module(f"{__name__}.{package}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
