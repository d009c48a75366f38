"""Whether two sets of embeddings can be compared at all."""

from collections.abc import Mapping
from typing import Any

from skdiverse._engine.pools.pool import Pool


def check_same_space(
    attrs: Mapping[str, Any], width: int, name: str, pool: Pool, pool_name: str = "the pool"
) -> None:
    """Refuse a pool from another model, or of another width, than the rows called ``name``.

    A fact that either side does not record is taken on trust.
    """
    for key in ("model", "normalized"):
        ours, theirs = attrs.get(key), pool.attrs.get(key)
        if None not in (ours, theirs) and ours != theirs:
            raise ValueError(
                f"Embeddings cannot be compared: {pool_name} has {key}={theirs!r}, but {name} "
                f"has {key}={ours!r}. Embed both in the same way."
            )
    if pool.shape[1] != width:
        raise ValueError(
            f"Embeddings cannot be compared: {pool_name} has {pool.shape[1]} columns, but {name} "
            f"has {width}."
        )
