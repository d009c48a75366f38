"""What is fixed when a labelling project starts: its settings, its sample and their files."""

from __future__ import annotations

import json
import math
import os
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.clustering.kmeans import cluster_labels
from skdiverse._engine.draws import draw_seed, generator, random_rows
from skdiverse._engine.files import PathLike, replacing
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse.curation._exclusion import kept_mask
from skdiverse.curation._storage import relative_path, write_json
from skdiverse.curation.labelling.calibration import check_target
from skdiverse.curation.labelling.learner import Labels, Learner
from skdiverse.curation.review.store import FILE_NAME, Store

SETTINGS_FILE = "labelling.json"
_ARRAYS_FILE = "labelling.npz"
_ARRAYS = ("sample", "clusters", "exclude", "landmarks")
_FORMAT_VERSION = 1
CLUSTER_TASK, IMAGE_TASK = "cluster", "image"  # in the store


@dataclass
class Setup:
    pool_path: str | None  #: relative to the project
    criterion: str
    target_precision: float
    n_seeds: int
    sample_size: int
    seed: int
    sample: np.ndarray  #: rows of the pool, ascending
    clusters: np.ndarray  #: of the sample's rows, numbered from 0 with no gap
    exclude: np.ndarray  #: mask over the pool
    landmarks: np.ndarray

    @classmethod
    def draw(
        cls,
        pool: Pool,
        exclude: Any,
        n_clusters: int | str,
        rng: np.random.Generator,
        *,
        pool_path: str | None,
        criterion: str,
        target_precision: float,
        n_seeds: int,
        sample_size: int,
    ) -> tuple[Setup, Learner]:
        """Check the settings and cluster a sample, which the learner goes on holding."""
        if not isinstance(criterion, str) or not criterion.strip():
            raise ValueError(f"criterion must be a question, not {criterion!r}.")
        check_target(target_precision)
        counts = check_count(n_seeds, "n_seeds", least=0), check_count(sample_size, "sample_size")
        kept = kept_mask(exclude, len(pool))
        check_finite(pool, "the pool")
        # Questions drain the sample of its hard rows, so calibration needs rows outside it.
        sample = np.sort(random_rows(kept, min(sample_size, math.ceil(kept.sum() * 2 / 3)), rng))
        if n_clusters == "auto":
            n_clusters = min(400, max(len(sample) // 25, 1))
        seed, learner = draw_seed(rng), Learner(pool, sample)
        found = cluster_labels(as_pool(learner.features), n_clusters, rng)
        settings = pool_path, criterion.strip(), float(target_precision), *counts, seed
        clusters = np.unique(found, return_inverse=True)[1]
        return cls(*settings, sample, clusters, ~kept, _landmarks(pool)), learner

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / _ARRAYS_FILE) as draft:
            np.savez_compressed(draft, **{name: getattr(self, name) for name in _ARRAYS})
        settings = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _ARRAYS}
        # Last, since it marks the project as made.
        write_json(folder / SETTINGS_FILE, {"format": _FORMAT_VERSION, **settings})

    @classmethod
    def load(cls, folder: Path) -> Setup:
        path = folder / SETTINGS_FILE
        if not path.exists():
            raise FileNotFoundError(f"{folder} is no labelling project: it has no {SETTINGS_FILE}.")
        try:
            settings = json.loads(path.read_bytes())
            if settings.pop("format") != _FORMAT_VERSION:
                raise ValueError("another version of skdiverse wrote it")
            with np.load(folder / _ARRAYS_FILE) as arrays:
                return cls(**settings, **arrays)
        except (ValueError, KeyError, TypeError, BadZipFile) as error:
            raise ValueError(f"Cannot read {path} or its {_ARRAYS_FILE}: {error}") from error

    def find_pool(self, folder: Path) -> Path:
        advice = "Say where it is, with --pool or as LabellingProject(folder, pool)."
        if self.pool_path is None:
            raise ValueError(f"{folder} does not know where its pool is. {advice}")
        if not (path := (folder / self.pool_path).resolve()).exists():
            raise FileNotFoundError(f"The pool of {folder} is no longer at {path}. {advice}")
        return path

    def check_pool(self, pool: Pool) -> None:
        """Labels are stored by row, so only rows added at the end leave them right."""
        shape = (len(self.exclude), self.landmarks.shape[1])
        if len(pool) < shape[0] or pool.shape[1] != shape[1]:
            raise ValueError(f"The project's pool had the shape {shape}, not {pool.shape}.")
        if not np.array_equal(_landmarks(pool[: shape[0]]), self.landmarks):
            raise ValueError("The pool's rows are not those that this project was started with.")
        if len(pool) > shape[0]:
            warnings.warn(
                f"The {len(pool) - shape[0]:,} rows added to the pool since this project was "
                "started are excluded. To filter them, apply the saved filter.",
                stacklevel=3,
            )

    @cached_property
    def shuffled(self) -> np.ndarray:
        """One random order of the sample, behind every example, seed and random question."""
        return generator(self.seed).permutation(len(self.sample))

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each cluster's rows of the pool, in random order."""
        clusters, rows = self.clusters[self.shuffled], self.sample[self.shuffled]
        return [rows[places] for places in members(clusters, clusters.max() + 1)]

    def in_clusters(self, marks: Mapping[int, str], *wanted: str) -> np.ndarray:
        """Which of the sample's rows lie in a cluster with one of the ``wanted`` marks."""
        return np.isin(self.clusters, [cluster for cluster in marks if marks[cluster] in wanted])

    def outside_sample(self, without: np.ndarray) -> np.ndarray:
        """The mask of rows that are neither sampled, excluded, nor among ``without``."""
        outside = ~self.exclude
        outside[self.sample] = outside[without[without < len(outside)]] = False
        return outside

    def with_seeds(self, rows: np.ndarray, answers: np.ndarray, marks: Mapping[int, str]) -> Labels:
        """Add rows of yes clusters and of no clusters: half of each kind, as far as they go."""
        sample = self.sample[self.shuffled]
        yes, no = (sample[self.in_clusters(marks, mark)[self.shuffled]] for mark in ("yes", "no"))
        yes = yes[: max(self.n_seeds // 2, self.n_seeds - len(no))]
        no = no[: self.n_seeds - len(yes)]
        yes, no = yes[~np.isin(yes, rows)], no[~np.isin(no, rows)]
        seeded = np.repeat([True, False], [len(yes), len(no)])
        return Labels(np.concatenate([yes, no, rows]), np.append(seeded, answers), len(seeded))


def _landmarks(pool: Pool) -> np.ndarray:
    """A few rows from all over the pool, by which to know it again."""
    return np.asarray(pool[np.linspace(0, len(pool) - 1, 64).astype(np.intp)])


def check_unused(folder: Path) -> None:
    if (folder / SETTINGS_FILE).exists():
        raise FileExistsError(f"{folder} is already a project: LabellingProject(folder) opens it.")
    # Labels are stored by number, so old ones would pass for answers about other images.
    if (folder / FILE_NAME).exists() and _has_labels(folder):
        raise FileExistsError(
            f"{folder / FILE_NAME} holds the labels of an earlier project. Use a new folder."
        )


def _has_labels(folder: Path) -> bool:
    with closing(Store(folder)) as store:
        return bool(store.count(CLUSTER_TASK) or store.count(IMAGE_TASK))


def stored_path(pool: Any, folder: PathLike | None) -> str | None:
    """The way from a project to its pool, if both are on disk."""
    if folder is None or not isinstance(pool, str | os.PathLike):
        return None
    return relative_path(pool, start=folder)
