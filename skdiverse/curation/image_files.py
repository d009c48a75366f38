"""Where the image of each row of a pool is, by the metadata column ``path``."""

from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.formats.images import image_root
from skdiverse._engine.formats.tables import find_column
from skdiverse._engine.pools.pool import Pool


def check_has_paths(pool: Pool) -> None:
    if find_column(pool.metadata_names, "path") is None:
        raise ValueError(
            "The pool does not say where its images are: its metadata needs a column 'path', "
            "as `skdiverse embed` writes it."
        )


def known_image_paths(pool: Pool, rows: Any) -> list[Path | None]:
    """Each row's file, or None where the metadata names none."""
    some, root = pool[np.asarray(rows)], image_root(pool)
    if (column := find_column(pool.metadata_names, "path")) is None:
        return [None] * len(some)
    return [root / name if name.strip() else None for name in texts(some, column)]


def image_paths(pool: Pool, rows: Any) -> list[Path]:
    """Each row's file. A row without one is an error."""
    check_has_paths(pool)
    paths = known_image_paths(pool, rows)
    if None in paths:
        row = np.arange(len(pool))[np.asarray(rows)][paths.index(None)]
        raise ValueError(f"Row {row} of the pool has no 'path' in its metadata. Fill it in.")
    return list(filter(None, paths))


def texts(pool: Pool, column: str) -> list[str]:
    """A metadata column as text, which is empty where a value is missing."""
    return pool.read_metadata([column])[column].astype("string").fillna("").tolist()
