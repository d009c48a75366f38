"""Pools from files, and generated ones."""

from skdiverse._engine.pool import Pool
from skdiverse.datasets._gmm import make_gmm_pool
from skdiverse.datasets._load import load_pool

__all__ = ["Pool", "load_pool", "make_gmm_pool"]
