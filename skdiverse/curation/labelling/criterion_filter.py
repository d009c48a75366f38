"""A fitted yes/no filter: apply it to a pool of any size, save it, and see what it costs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.draws import Seed, generator, random_rows, sample_positions
from skdiverse._engine.files import PathLike
from skdiverse._engine.jit import kernel
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.rows import Rows
from skdiverse.curation._exclusion import kept_mask
from skdiverse.curation._storage import write_json
from skdiverse.curation.labelling.calibration import Estimate
from skdiverse.datasets import load_pool

_FORMAT = "skdiverse filter 1"
_COVERAGE_ROWS = 200_000
_VALUES_AT_ONCE = 2**22  # for fewer, starting threads takes longer than the products
_TILE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class CriterionFilter:
    """A logistic regression with a calibrated threshold, from `LabellingProject.fit_filter`.

    Attributes
    ----------
    criterion : str
        The question that the labels answered.
    coef, intercept : ndarray of shape (n_features,), float
        ``row @ coef + intercept`` is the log-odds of yes.
    threshold : float
        Rows with at least this log-odds are kept.
    precision, recall : Estimate
        ``(value, low, high)``, on the pool that it was calibrated on.
    attrs : dict
        That pool's ``model`` and ``normalized``, where known.

    Examples
    --------
    >>> sure = Estimate(0.95, 0.92, 0.97)
    >>> bright = CriterionFilter("Is it bright?", np.array([1.0, 0.0]), 0.0, 0.5, sure, sure)
    >>> bright.exclude_mask([[0.9, 3.0], [0.1, 3.0]])
    array([False,  True])
    """

    criterion: str
    coef: np.ndarray = field(repr=False)
    intercept: float
    threshold: float
    precision: Estimate
    recall: Estimate
    attrs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not np.isfinite([self.intercept, self.threshold, *self.coef]).all():
            raise ValueError("A filter's coef, intercept and threshold must be finite.")

    def decision_function(self, pool: Any) -> np.ndarray:
        """Return the log-odds of yes for each row."""
        return np.concatenate(list(log_odds(self._checked(pool), self.coef, self.intercept)))

    def exclude_mask(self, pool: Any) -> np.ndarray:
        """Stream the pool, and return the ``exclude`` mask for a selector's ``fit``."""
        blocks = log_odds(self._checked(pool), self.coef, self.intercept)
        return np.concatenate([scores < self.threshold for scores in blocks])

    def _checked(self, source: Any) -> Pool:
        pool = load_pool(source)
        check_same_space(self.attrs, len(self.coef), "the filter", pool)
        return pool

    def save(self, path: PathLike) -> None:
        """Write the filter as JSON."""
        write_json(path, {"format": _FORMAT, **asdict(self), "coef": self.coef.tolist()})

    @classmethod
    def load(cls, path: PathLike) -> CriterionFilter:
        """Read what `save` wrote. Nothing in the file is run."""
        try:
            content = json.loads(Path(path).read_bytes())
            if content["format"] != _FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
            return cls(
                str(content["criterion"]),
                np.array(content["coef"], float),
                float(content["intercept"]),
                float(content["threshold"]),
                Estimate(*content["precision"]),
                Estimate(*content["recall"]),
                dict(content["attrs"]),
            )
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a saved filter: {error!r}") from error


def log_odds(pool: Pool, coef: np.ndarray, intercept: float) -> Iterator[np.ndarray]:
    """Yield the scores of each block of rows."""
    coef = np.asarray(coef, float)
    if len(pool) * pool.values_per_row <= _VALUES_AT_ONCE:
        blocks: Iterable[np.ndarray] = [_products(pool.read(), coef)]
    else:
        blocks = pool.map(partial(_block_products, coef), label="Filtering")
    for products in blocks:
        if not np.isfinite(products).all():
            check_finite(pool, "the pool")
        yield products + intercept


def _block_products(coef: np.ndarray, block: Block) -> np.ndarray:
    return np.concatenate([_products(rows, coef) for _, rows in block.tiles(_TILE_ROWS)])


def _products(rows: Rows, coef: np.ndarray) -> np.ndarray:
    return _dots(rows, coef) if isinstance(rows, np.ndarray) else rows @ coef


@kernel
def _dots(rows: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """``rows @ coef`` in double precision, which a large offset needs, without a copy."""
    dots = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(coef)):
            total += rows[i, j] * coef[j]
        dots[i] = total
    return dots


def kept_coverage(pool: Any, exclude: Any, *, n_rows: int = 6000, random_state: Seed = 0) -> float:
    """Return the share of the unfiltered pool that random kept rows cover.

    This is `~skdiverse.metrics.subspace_coverage`. The pool itself scores 0.95, and 6,000 rows
    of LAION-natural scored 0.93: a far lower value means that the filter removed whole regions.
    A pool of more than 200,000 rows is sampled.

    Parameters
    ----------
    pool : Pool, array or path
    exclude : ndarray of bool
        The rows that were filtered out.
    n_rows : int, default=6000
        How many kept rows to draw; all, if there are fewer.
    random_state : int, Generator or None, default=0

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(4000, 100))
    >>> X[:2000, 50:] = X[2000:, :50] = 0  # two halves in separate subspaces
    >>> round(kept_coverage(X, exclude=np.arange(4000) < 2000), 1)
    0.5
    """
    from skdiverse.metrics import subspace_coverage  # slow to import, and the page needs none

    pool, rng = load_pool(pool), generator(random_state)
    kept = kept_mask(exclude, len(pool))
    rows = np.sort(random_rows(kept, check_count(n_rows, "n_rows"), rng))
    sample = pool[sample_positions(len(pool), _COVERAGE_ROWS, rng)]
    return float(subspace_coverage(pool.take(rows), sample))
