"""Taking the best of some rows, but no near-copies."""

from typing import Any

import numpy as np

from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.jit import kernel
from skdiverse._engine.picking.kcenter import farthest_first
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.rows import Rows, buffers, squared_distance, squared_norms


def first_apart(rows: Rows, chosen: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices of the first ``count`` rows that are no near-copy of a chosen or earlier one.

    A near-copy lies within a quarter of the widest spacing that ``count`` of these rows can
    keep, so that enough rows always remain; at most, within a quarter of a typical distance.
    """
    pool, n_rows = as_pool(rows), rows.shape[0]
    if count >= n_rows:
        return np.arange(n_rows)
    radii = farthest_first(pool, chosen, np.ones(n_rows, bool), count, 0.0, rng, lambda _: None)[1]
    some = rng.permutation(n_rows)[:200]
    typical = np.median(squared_norms(rows[some[1:]].astype(float) - rows[some[:-1]]))
    squared_gap = min(radii[-1] ** 2, typical) / 4**2
    clear = np.flatnonzero(nearest(pool, chosen)[1] >= squared_gap)
    return kept_apart(buffers(rows), clear, count, squared_gap)


@kernel
def kept_apart(rows: Any, order: np.ndarray, count: int, squared_gap: float) -> np.ndarray:
    """The first ``count`` rows of ``order`` that keep the gap from every earlier kept row."""
    kept, n_kept = np.empty(count, np.intp), 0
    for row in order:
        for other in kept[:n_kept]:
            if squared_distance(rows, row, rows, other) < squared_gap:
                break
        else:
            kept[n_kept] = row
            n_kept += 1
            if n_kept == count:
                break
    return kept[:n_kept]
