"""What the two strategies that favour extremes share: ``min_distance`` and ``trim``."""

from dataclasses import replace

import numpy as np

from skdiverse._engine.distances.outliers import most_isolated
from skdiverse._engine.parameters import check_number
from skdiverse._engine.quotas import share_of
from skdiverse.selection._base import SubsetSelector
from skdiverse.selection._request import Request


class GreedySelector(SubsetSelector):
    min_distance: float
    trim: float

    @property
    def _keeps_apart(self) -> bool:
        return bool(self.min_distance)

    def _narrow(self, request: Request) -> Request:
        check_number(self.min_distance, "min_distance")
        if not check_number(self.trim, "trim", below=1) or not request.eligible.any():
            return request
        counted = np.flatnonzero(request.counted)
        # Rounding up must not bar every row, as it would in a stratum of one.
        n_barred = min(share_of(self.trim, len(counted)), len(counted) - 1)
        eligible = request.eligible.copy()
        isolated = most_isolated(request.pool[request.counted], n_barred, request.rng)
        eligible[counted[isolated]] = False
        if self.n_select is not None and eligible.sum() < request.count:
            raise request.exhausted(int(eligible.sum()), f"trim={self.trim} bars {n_barred} rows")
        return replace(request, eligible=eligible)

    def _check_enough(self, request: Request, n_picked: int) -> None:
        wanted = request.count + len(request.repeats)
        if self.min_distance and self.n_select is not None and n_picked < wanted:
            cause = f"every other row is within min_distance={self.min_distance} of a chosen one"
            raise request.exhausted(n_picked, cause)
