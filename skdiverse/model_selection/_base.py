"""What the splitters share: the array to split on, groups, and a seed that lasts."""

from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.parameters import check_choice
from skdiverse._engine.pools.pool import Pool
from skdiverse.model_selection._stimuli import features_and_responses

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

    def _features_and_responses(self, X: Any, y: Any) -> tuple[Pool, Any]:
        return features_and_responses(X, y, self.split_on, "split_on")


def is_seed(random_state: Any) -> bool:
    return isinstance(random_state, int | np.integer)
