"""How unsure classifiers are about rows of a pool, in bounded memory for any number of targets."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdiverse._engine.jit import kernel
from skdiverse._engine.linear.logistic import Design, Models, fit_logistic
from skdiverse._engine.picking.responses import Responses
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, buffers, dense
from skdiverse._engine.threads import parallel_map

_TASK_TARGETS = 32  # solved by one thread: enough for an efficient matrix product
_GROUP_VALUES = 2**22  # responses and weights of the targets that are in work at once
_KEPT_VALUES = 2**24  # weights kept for the next round; targets beyond these start from zero
_TILE_SCORES = 2**18


class Standardised(NamedTuple):
    """A `Step` to unit variance and, for dense rows, zero mean. Constant columns become zero."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, pool: Pool) -> "Standardised":
        # Sums about a real row stay accurate under any offset, and are exactly 0 for a constant.
        origin = dense(pool.take([0]))[0].astype(float)
        sums = pool.map(partial(_column_sums, origin), label="Scaling")
        shift, square = sum(sums, np.zeros(())) / len(pool)
        spread = np.sqrt(np.maximum(square - shift**2, 0))
        return cls(origin + shift, 1 / np.where(spread > 0, spread, np.inf))

    def __call__(self, rows: Rows) -> Rows:
        if sparse.issparse(rows):
            return rows @ sparse.diags_array(self.factor)
        out = np.empty(rows.shape, np.float32)
        _standardise(buffers(rows), self.mean, self.factor, out)
        return out


def _column_sums(origin: np.ndarray, block: Block) -> np.ndarray:
    """The sums of ``row - origin`` and of its square."""
    sums = np.zeros((2, len(origin)))
    for _, rows in block.tiles():
        if sparse.issparse(rows):
            gaps = rows.data - origin[rows.indices]
            n_zeros = rows.shape[0] - np.bincount(rows.indices, minlength=len(origin))
            for power, total in enumerate(sums, 1):
                total += np.bincount(rows.indices, gaps**power, len(origin))
                total += n_zeros * (-origin) ** power
        else:
            _add_sums(buffers(rows), origin, sums[0], sums[1])
    return sums


@kernel
def _add_sums(rows: np.ndarray, origin: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(origin)):
            gap = rows[i, j] - origin[j]
            sums[j] += gap
            squares[j] += gap * gap


@kernel
def _standardise(rows: np.ndarray, mean: np.ndarray, factor: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(mean)):
            out[i, j] = (rows[i, j] - mean[j]) * factor[j]


class Uncertainty:
    """A logistic model for each target, on features standardised over the rows in ``among``."""

    def __init__(self, pool: Pool, among: np.ndarray, responses: Responses) -> None:
        self._pool = pool.transformed(Standardised.of(pool[among]))
        self._responses = responses
        self._tasks = list(batches(responses.n_targets, _TASK_TARGETS))
        self._kept: dict[int, np.ndarray] = {}

    def mean_margins(self, measured: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Train on the measured rows, and average each candidate's margin over the targets."""
        design, total = Design(self._pool.take(measured)), np.zeros(len(candidates))
        per_target = len(measured) + self._pool.shape[1] * (self._responses.n_bins or 10)
        for cut in batches(len(self._tasks), max(_GROUP_VALUES // per_target // _TASK_TARGETS, 1)):
            tasks = self._tasks[cut]
            values = self._responses.read(measured, slice(tasks[0].start, tasks[-1].stop))
            parts = np.split(values, [task.start - tasks[0].start for task in tasks[1:]], axis=1)
            jobs = list(enumerate(parts, cut.start))
            models = list(parallel_map(partial(self._fit, design), jobs))
            for (number, _), model in zip(jobs, models, strict=True):
                if (number + 1) * model.weights.size <= _KEPT_VALUES:
                    self._kept[number] = model.weights
            sums = self._pool[candidates].map(partial(_summed_margins, models), label="Scoring")
            total += np.concatenate(list(sums))
        return total / self._responses.n_targets

    def _fit(self, design: Design, job: tuple[int, np.ndarray]) -> Models:
        number, values = job
        labels, start = self._responses.classes(values), self._kept.get(number)
        n_classes = max(int(labels.max()) + 1, 2)
        is_usable = start is not None and len(start) == n_classes
        return fit_logistic(design, labels, n_classes, start if is_usable else None)


def _summed_margins(models: list[Models], block: Block) -> np.ndarray:
    total = np.zeros(len(block))
    for tile, rows in block.tiles(max(min(_TILE_SCORES // models[0].offsets.size, 512), 64)):
        for model in models:
            total[tile] += model.margins(rows).sum(axis=0)
    return total
