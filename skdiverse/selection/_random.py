"""Uniform random sampling: the baseline that other strategies must beat."""

import numpy as np

from skdiverse._engine.draws import random_rows
from skdiverse._engine.progress import progress
from skdiverse.selection._base import SubsetSelector
from skdiverse.selection._request import Request


class RandomSelector(SubsetSelector):
    """Pick rows uniformly, without replacement.

    See `SubsetSelector` for the parameters and attributes.

    Examples
    --------
    >>> import numpy as np
    >>> RandomSelector(0.07, random_state=0).fit_transform(np.eye(100)).shape
    (7, 100)
    """

    _avoids_repeats = False
    _is_nested = True

    def _pick(self, request: Request) -> np.ndarray:
        with progress(request.count, "random") as advance:
            picks = random_rows(request.eligible, request.count, request.rng)
            advance(len(picks))
        return picks
