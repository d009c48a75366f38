"""What the splitters share: the array to split on, groups, and a seed that lasts."""

from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.parameters import check_choice
from skdiverse._engine.pools.containers import n_rows_of
from skdiverse._engine.pools.pool import Pool, as_pool

Split = tuple[np.ndarray, np.ndarray]


class StimulusSplitter(BaseCrossValidator):
    """A splitter that looks at the features of the stimuli, and never parts one's trials."""

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, split_on: str, random_state: Seed, n_jobs: int | None) -> None:
        self.split_on = check_choice(split_on, "split_on", ("X", "y"))
        self.random_state = random_state
        self.n_jobs = n_jobs
        # Drawn once, so that the methods that explain the folds describe those of `split`.
        self._drawn_seed = None if is_seed(random_state) else draw_seed(generator(random_state))

    def _rng(self) -> np.random.Generator:
        return generator(self.random_state if is_seed(self.random_state) else self._drawn_seed)

    def _features(self, X: Any, y: Any) -> Pool:
        return stimulus_features(X, y, self.split_on, "split_on")


def is_seed(random_state: Any) -> bool:
    return isinstance(random_state, int | np.integer)


def stimulus_features(X: Any, y: Any, which: str, parameter: str) -> Pool:
    """``X`` or ``y`` as a pool, once the two are known to line up."""
    check_choice(which, parameter, ("X", "y"))
    if X is not None and y is not None and n_rows_of(X) != n_rows_of(y):
        raise ValueError(f"X has {n_rows_of(X)} rows, but y has {n_rows_of(y)}.")
    features = X if which == "X" else y
    if features is None or len(getattr(features, "shape", (0, 0))) != 2:
        given = "None" if features is None else f"of shape {features.shape}"
        raise ValueError(
            f"With {parameter}={which!r}, {which} must hold a row of features for each stimulus, "
            f"but it is {given}."
        )
    return as_pool(features, which)
