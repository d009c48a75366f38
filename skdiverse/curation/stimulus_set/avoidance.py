"""Keeping copies out: of the sets to avoid, of images in use, and of each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skdiverse._engine.parameters import check_number
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse.neighbors import find_duplicates

#: Pairs of embeddings and the distance to keep from them.
Avoid = Sequence[tuple[Any, float]]


def under(avoid: Avoid, metric: str) -> Avoid:
    """The sets that have any rows, in the space where Euclidean distance is ``metric``."""
    return [
        (as_pool(rows, "avoid").under(metric), check_number(distance, "A distance in avoid"))
        for rows, distance in avoid
        if len(rows)
    ]


def is_clear(rows: Pool, avoid: Avoid) -> np.ndarray:
    """Which rows keep their distance from every set in ``avoid``."""
    clear = np.ones(len(rows), bool)
    for others, distance in avoid:
        if len(others) and clear.any():
            clear[clear] = find_duplicates(rows[clear], others, threshold=distance) < 0
    return clear


def is_distinct(rows: Pool, distance: float, avoid: Avoid = ()) -> np.ndarray:
    """Which rows are clear of ``avoid``, and no near-duplicate of an earlier such row."""
    distinct = is_clear(rows, avoid)
    if count := distinct.sum():
        distinct[distinct] = find_duplicates(rows[distinct], threshold=distance) == np.arange(count)
    return distinct
