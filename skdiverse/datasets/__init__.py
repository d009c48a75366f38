"""Pools from files, and generated ones."""

from skdiverse._engine.pools.pool import Pool
from skdiverse.datasets._gmm import make_gmm_pool
from skdiverse.datasets._load import load_pool
from skdiverse.datasets._ood import make_embedding_ood, make_gmm_ood
from skdiverse.datasets._responses import make_responses

__all__ = [
    "Pool",
    "load_pool",
    "make_embedding_ood",
    "make_gmm_ood",
    "make_gmm_pool",
    "make_responses",
]
