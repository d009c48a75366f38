"""Responses as classes, read only for the rows that have been chosen."""

from typing import Any

import numpy as np
from scipy import sparse

from skdiverse._engine.parameters import check_count, check_labels, is_missing
from skdiverse._engine.pools.containers import pooled
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.rows import batches, dense


class Responses:
    """``y``, where NaN or None stands for a row that is not measured.

    ``n_bins=None`` takes the values as class labels.
    """

    def __init__(self, y: Any, n_rows: int, n_bins: int | None) -> None:
        if y is None:
            raise ValueError("Margin sampling requires y to be passed, but the target y is None.")
        self.n_bins = None if n_bins is None else check_count(n_bins, "n_bins", 2)
        y = pooled(y)
        y = as_pool(y, "y") if isinstance(y, Pool) or sparse.issparse(y) else np.asarray(y)
        if y.ndim not in (1, 2) or len(y) != n_rows or 0 in y.shape:
            raise ValueError(f"y has shape {y.shape}, but X has {n_rows} rows.")
        self._y = y if y.ndim == 2 else y[:, None]
        self.n_targets = self._y.shape[1]

    def read(self, rows: np.ndarray, targets: slice = slice(None)) -> np.ndarray:
        if isinstance(self._y, Pool):
            parts = (dense(self._y.take(tile))[:, targets].copy() for tile in self._tiles(rows))
            return np.concatenate(list(parts))
        values = self._y[rows, targets]
        if self.n_bins is None or values.dtype.kind == "f":
            return values
        try:
            return np.where(_missing(values), np.nan, values.astype(object)).astype(float)
        except (ValueError, TypeError) as error:
            raise ValueError("y is not numeric. For class labels, set n_bins=None.") from error

    def _tiles(self, rows: np.ndarray, n_values: int = 2**21) -> list[np.ndarray]:
        return [rows[cut] for cut in batches(len(rows), max(n_values // self.n_targets, 1))]

    def measured(self, rows: np.ndarray) -> np.ndarray:
        """Which of these rows have their responses. Each must have all or none."""
        found: list[Any] = [np.empty(0, bool)]
        for tile in self._tiles(rows):
            values = self.read(tile)
            missing = _missing(values)
            found.append(~missing.all(axis=1))
            bad = (missing | np.isinf(values) if values.dtype.kind == "f" else missing)[found[-1]]
            if bad.any():
                row, target = np.argwhere(bad)[0]
                raise ValueError(
                    f"Row {tile[found[-1]][row]} of y has NaN or infinity in column {target}. "
                    "A measured row needs a response for every target."
                )
        return np.concatenate(found)

    def is_blank(self) -> bool:
        """Whether no row is measured. It looks no further than the first that is."""
        tiles = self._tiles(np.arange(len(self._y)), 2**14)
        return all(_missing(self.read(tile)).all() for tile in tiles)

    def classes(self, values: np.ndarray) -> np.ndarray:
        """The class numbers of values that `read` gave, with a line for each target."""
        if self.n_bins is not None:
            return quantile_bins(np.ascontiguousarray(values.T), self.n_bins)
        if values.dtype.kind == "f" and (values % 1).any():
            raise ValueError("n_bins=None takes y as class labels, but y is continuous.")
        return np.array([check_labels(column, "y", len(column))[1] for column in values.T])


def _missing(values: np.ndarray) -> np.ndarray:
    return np.vectorize(is_missing, [bool])(values) if values.dtype == object else values != values


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Equally full bins of each line. Tied values go together, to the bin of their middle rank."""
    n_values, ordered = values.shape[1], np.sort(values, axis=1)
    bins = np.zeros(values.shape, np.min_scalar_type(n_bins))
    for boundary in range(1, n_bins):
        edge = ordered[:, [boundary * n_values // n_bins]]
        above, from_edge = values > edge, values >= edge
        twice_rank = 2 * n_values - above.sum(axis=1) - from_edge.sum(axis=1)
        edge_goes_up = twice_rank * n_bins >= 2 * boundary * n_values
        bins += above | (from_edge & edge_goes_up[:, None])
    return bins
