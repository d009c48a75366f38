"""The images that were put up for review, in all rounds so far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdiverse._engine.clustering.centroids import members
from skdiverse.curation.stimulus_set.project import Project

_COLUMNS = ("pool", "row", "image_id", "is_free", "is_caption_flagged")


@dataclass(frozen=True)
class Offers:
    """A line for each image. None is offered twice, and no two are near-duplicates.

    Pools are numbered from 0, in the order of their prototypes. A pool's lines start with its
    prototype and lead away from it, round after round.
    """

    pool: np.ndarray
    row: np.ndarray
    image_id: np.ndarray
    is_free: np.ndarray  #: from a copyright-free host
    is_caption_flagged: np.ndarray
    round: np.ndarray  #: from 1

    @classmethod
    def load(cls, project: Project) -> "Offers":
        rounds = [project.load(name) for name in project.numbered("round")]
        if not rounds:
            raise ValueError(f"{project.folder} has no candidates yet. Run `skdiverse curate`.")
        columns = [np.concatenate([saved[name] for saved in rounds]) for name in _COLUMNS]
        numbers = [np.full(len(saved["row"]), i) for i, saved in enumerate(rounds, 1)]
        return cls(*columns, np.concatenate(numbers))  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def prototype(self) -> np.ndarray:
        """The line of each pool's prototype."""
        return np.unique(self.pool, return_index=True)[1]

    @property
    def n_pools(self) -> int:
        return len(self.prototype)

    def per_pool(self, mask: np.ndarray) -> np.ndarray:
        """How many lines of a mask each pool has."""
        return np.bincount(self.pool[mask], minlength=self.n_pools)

    @cached_property
    def batches(self) -> dict[tuple[int, int], np.ndarray]:
        """The lines of each ``(round, pool)``, which a reviewer decides together."""
        keys, batch = np.unique(self.round * self.n_pools + self.pool, return_inverse=True)
        return {
            divmod(key, self.n_pools): lines
            for key, lines in zip(keys.tolist(), members(batch, len(keys)), strict=True)
        }
