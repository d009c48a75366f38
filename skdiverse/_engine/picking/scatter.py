"""The scatter matrix S of a growing set of rows, for greedy effective dimensionality.

ED = T² / Q, with T = tr S and Q = |S|². Adding x to n rows with mean m, where δ = x - m and
w = n / (n + 1), adds w δδᵀ to S. So T grows by w|δ|², and Q by 2w δᵀSδ + w²|δ|⁴.

S itself is never stored, but a factor of it with at most min(n, 1.25 d) rows, in float64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from skdiverse._engine.jit import kernel
from skdiverse._engine.linear.gram import square_root
from skdiverse._engine.rows import Rows, batches, dense, products, squared_norms, stack

#: Rows to ``|δ|²`` and ``δᵀSδ`` for each. It pickles, so a block function may carry it.
Measure = Callable[[Rows], tuple[np.ndarray, np.ndarray]]

#: T, Q and w
Totals = tuple[float, float, float]

_BAND = 128  # rows of a triangular factor per product


class Addition(NamedTuple):
    """A row that joined the set, described as it stood before it did."""

    delta: np.ndarray  #: δ
    image: np.ndarray  #: Sδ
    mean: np.ndarray
    n_rows: int


def eds_with(lengths: np.ndarray, spreads: np.ndarray, totals: Totals) -> np.ndarray:
    """The ED of the set with each candidate added."""
    eds = np.empty(len(lengths))
    _fill_eds(lengths, spreads, *totals, eds)
    return eds


@kernel
def _fill_eds(
    lengths: np.ndarray,
    spreads: np.ndarray,
    trace: float,
    squared_sum: float,
    weight: float,
    eds: np.ndarray,
) -> None:
    for i in range(len(lengths)):
        gain = weight * lengths[i]
        ed = (trace + gain) ** 2 / (squared_sum + 2 * weight * spreads[i] + gain**2)
        eds[i] = ed if ed > 0 else 0.0  # also where there is no variance yet


class Scatter(ABC):
    def __init__(self, n_features: int) -> None:
        self.n_rows, self.mean = 0, np.zeros(n_features)
        self.trace = self.squared_sum = 0.0

    @staticmethod
    def of(rows: Rows) -> "Scatter":
        """Start from some float64 rows, or from none."""
        return _DenseScatter(rows) if isinstance(rows, np.ndarray) else _SparseScatter(rows)

    @property
    def ed(self) -> float:
        return self.trace**2 / self.squared_sum if self.squared_sum > 0 else 0.0

    @property
    def totals(self) -> Totals:
        return float(self.trace), float(self.squared_sum), self.n_rows / (self.n_rows + 1)

    def add(self, row: Rows) -> Addition:
        """Add the one row of ``row``."""
        delta = dense(row)[0] - self.mean
        addition = Addition(delta, self._times(delta), self.mean, self.n_rows)
        weight, length = self.n_rows / (self.n_rows + 1), delta @ delta
        self.trace += weight * length
        self.squared_sum += 2 * weight * (delta @ addition.image) + (weight * length) ** 2
        self._store(row, weight**0.5 * delta)
        self.n_rows += 1
        self.mean = self.mean + delta / self.n_rows
        return addition

    @abstractmethod
    def measure(self) -> Measure: ...

    @abstractmethod
    def _times(self, vector: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _store(self, row: Rows, update: np.ndarray) -> None: ...


class _DenseScatter(Scatter):
    """S = FᵀF. Each addition appends √w δ to F, which is folded to a triangle when tall."""

    def __init__(self, rows: np.ndarray) -> None:
        super().__init__(rows.shape[1])
        self._factor = self._buffer = np.empty((0, rows.shape[1]))
        if len(rows):
            self.n_rows, self.mean = len(rows), rows.mean(axis=0)
            self._factor = self._buffer = rows - self.mean
            if len(rows) > rows.shape[1]:
                self._fold()
            gram = self._factor @ self._factor.T
            self.trace, self.squared_sum = gram.trace(), np.vdot(gram, gram)

    def _fold(self) -> None:
        self._factor = self._buffer = square_root(self._factor.T @ self._factor)

    def _times(self, vector: np.ndarray) -> np.ndarray:
        return (self._factor @ vector) @ self._factor

    def _store(self, row: Rows, update: np.ndarray) -> None:
        if len(self._factor) == len(self._buffer):
            if len(self._factor) > len(update):
                self._fold()
            self._buffer = np.pad(self._factor, ((0, len(self._factor) // 4 + 32), (0, 0)))
        self._factor = self._buffer[: len(self._factor) + 1]
        self._factor[-1] = update

    def measure(self) -> Measure:
        factor, (height, width) = self._factor, self._factor.shape
        bands = [(0, factor)]
        if height > 0.6 * width:
            # A triangle with the same product needs little more than half the arithmetic.
            upper = np.asarray(np.linalg.qr(factor, mode="r"))
            bands = [(cut.start, upper[cut, cut.start :]) for cut in batches(len(upper), _BAND)]
        unit = self.trace or 1.0  # fourth powers could overflow float32
        single = [(start, (band / unit**0.5).astype(np.float32)) for start, band in bands]
        return partial(_measure_dense, self.mean.astype(np.float32), single, unit)


def _measure_dense(
    mean: np.ndarray, bands: list[tuple[int, np.ndarray]], unit: float, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    deltas = rows - mean
    spreads = np.zeros(len(rows))
    for start, band in bands:
        spreads += squared_norms(deltas[:, start:] @ band.T)
    return squared_norms(deltas).astype(float), spreads * unit


class _SparseScatter(Scatter):
    """S = CᵀC for the centred rows C, which are kept uncentred, and so sparse."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows.shape[1])
        self._rows = rows
        if rows.shape[0]:
            self.n_rows, self.mean = rows.shape[0], rows.mean(axis=0)
            for cut in batches(self.n_rows, 1024):
                lengths, spreads = self.measure()(rows[cut])
                self.trace += lengths.sum()
                self.squared_sum += spreads.sum()

    def _times(self, vector: np.ndarray) -> np.ndarray:
        return (self._rows @ vector - self.mean @ vector) @ self._rows

    def _store(self, row: Rows, update: np.ndarray) -> None:
        self._rows = stack([self._rows, row])

    def measure(self) -> Measure:
        return partial(_measure_sparse, self.mean, self._rows)


def _measure_sparse(mean: np.ndarray, chosen: Rows, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    along_mean = rows @ mean - mean @ mean
    spreads = np.zeros(rows.shape[0])
    for cut in batches(chosen.shape[0], 1024):
        some = chosen[cut]
        spreads += squared_norms(products(rows, some) - some @ mean - along_mean[:, None])
    return squared_norms(rows) - 2 * along_mean - mean @ mean, spreads
