"""What a strategy is asked to do."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import Rows, stack
from skdiverse.exceptions import PoolExhaustedError


@dataclass(frozen=True)
class Request:
    """A checked call to ``fit``, as `SubsetSelector` hands it to a strategy.

    Copy a mask before you change it.

    Attributes
    ----------
    pool : Pool
        All rows of ``X``, of unit length under the cosine metric. ``pool.take(positions)``
        reads a few.
    count : int
        How many new rows to pick. It may be 0, and never exceeds the eligible rows.
    eligible : ndarray of bool
        The rows that may be picked. Of identical rows, only one is eligible.
    counted : ndarray of bool
        The rows that the subset should stand for: all but the excluded ones.
    include, already_selected : ndarray of bool
        The rows of ``X`` that are chosen already.
    reference : ndarray or sparse array
        Chosen rows from outside ``X``, of which there may be none.
    rng : numpy.random.Generator
        The source of every random draw.
    y, strata : array-like or None
        As they were given to ``fit``.
    repeats : ndarray of int
        Repeated rows that will follow the picks, because distinct ones run out.
    """

    pool: Pool
    count: int
    eligible: np.ndarray
    counted: np.ndarray
    include: np.ndarray
    already_selected: np.ndarray
    reference: Rows
    rng: np.random.Generator
    y: Any = None
    strata: Any = None
    repeats: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))

    @cached_property
    def chosen(self) -> Rows:
        """Every row that steers the picks: the reference, then the rows of ``X``."""
        held = np.flatnonzero(self.include | self.already_selected)
        return stack([self.reference, self.pool.take(held)])

    def check_room(self) -> None:
        """Refuse a count that the eligible rows cannot meet."""
        n_rows, n_eligible = len(self.pool), int(np.count_nonzero(self.eligible))
        if self.count > n_eligible:
            n_barred = n_rows - n_eligible - self.include.sum()
            cause = f", of which {n_barred} are excluded or already selected" if n_barred else ""
            raise self.exhausted(n_eligible, f"X has n_samples={n_rows}{cause}")

    def exhausted(self, n_picked: int, cause: str) -> PoolExhaustedError:
        """The error for a pool that ran out after ``n_picked`` new rows."""
        n_included = int(self.include.sum())
        n_asked, n_possible = n_included + self.count + len(self.repeats), n_included + n_picked
        message = (
            f"n_select asks for {n_asked} rows, but only {n_possible} could be chosen: {cause}."
        )
        return PoolExhaustedError(message, n_possible)
