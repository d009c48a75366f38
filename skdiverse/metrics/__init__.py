"""How varied a set is, how well it covers a pool, and how well a model predicts."""

from skdiverse.metrics._diversity import effective_dimensionality, vendi_score

__all__ = [
    "effective_dimensionality",
    "vendi_score",
]
