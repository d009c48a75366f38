"""The rows that an ``exclude`` mask leaves."""

from typing import Any

import numpy as np

from skdiverse._engine.parameters import check_mask


def kept_mask(exclude: Any, n_rows: int) -> np.ndarray:
    kept = ~check_mask(exclude, "exclude", n_rows)
    if not kept.any():
        raise ValueError(f"exclude marks all {n_rows:,} rows of the pool, so none is left.")
    return kept
