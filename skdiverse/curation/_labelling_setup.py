"""What is fixed when a labelling project starts, and its two files."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from skdiverse._engine.files import replacing
from skdiverse._engine.pool import Pool

SETTINGS_FILE = "labelling.json"
_ARRAYS_FILE = "labelling.npz"
_ARRAYS = ("sample", "clusters", "exclude", "landmarks")
_FORMAT_VERSION = 1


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

    def save(self, folder: Path) -> None:
        with replacing(folder / _ARRAYS_FILE) as draft:
            np.savez_compressed(draft, **{name: getattr(self, name) for name in _ARRAYS})
        settings = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _ARRAYS}
        with replacing(folder / SETTINGS_FILE) as draft:  # last: it marks the project as made
            text = json.dumps({"format": _FORMAT_VERSION, **settings}, indent=2, ensure_ascii=False)
            draft.write_text(text, encoding="utf-8")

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
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"Cannot read {path}: {error}") from error

    def check_pool(self, pool: Pool) -> None:
        """Labels are stored by row, so they would be wrong for any other pool."""
        shape = (len(self.exclude), self.landmarks.shape[1])
        # A pool that has grown at its end keeps its rows, but the sample would not represent it.
        if pool.shape != shape:
            raise ValueError(f"The project's pool had the shape {shape}, not {pool.shape}.")
        if not np.array_equal(landmarks(pool), self.landmarks):
            raise ValueError("The pool's rows are not those that this project was started with.")


def landmarks(pool: Pool) -> np.ndarray:
    """A few rows from all over the pool, by which to know it again."""
    return np.asarray(pool[np.linspace(0, len(pool) - 1, 64).astype(np.intp)])
