"""The first cut of a raw pool: small images, flagged images and duplicates."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.formats.tables import find_column
from skdiverse._engine.parameters import check_count, check_number
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import parallel_map
from skdiverse.datasets import load_pool
from skdiverse.neighbors import find_duplicates

# img2dataset keeps the size before its own resizing in the original_* columns.
_SIZE_COLUMNS = (("original_width", "original_height"), ("width", "height"))
_NSFW_COLUMNS = ("nsfw", "is_nsfw", "punsafe")
_SAFE = ("unlikely", "false", "no", "safe", "sfw")
_UNSAFE = ("nsfw", "unsure", "true", "yes", "unsafe", "")
_UNSAFE_FROM = 0.5
_METADATA_ROWS = 2**20  # a row group, as Arrow writes them

_Test = Callable[[Any], np.ndarray]  # from a column to the rows that fail


@dataclass(frozen=True, eq=False)
class MetadataFilterResult:
    """What `filter_metadata` removed. Printing it gives the table of counts.

    Attributes
    ----------
    exclude : ndarray of bool
        The mask for a selector's ``fit``.
    removed : dict
        For each step, in order, the rows that it removed from those that were left; None for
        a step that had no column to go by.
    """

    exclude: np.ndarray
    removed: dict[str, int | None]

    def __str__(self) -> str:
        left = len(self.exclude)
        lines = [("", "Removed", "Left"), ("All images", "", f"{left:,}")]
        for step, count in self.removed.items():
            left -= count or 0
            lines.append((step, "no column" if count is None else f"{count:,}", f"{left:,}"))
        return "\n".join(f"{step:<22}{count:>12}{rest:>14}" for step, count, rest in lines)


def filter_metadata(
    pool: Any,
    *,
    min_side: int | None = 400,
    nsfw: str | None = "auto",
    duplicate_distance: float | None = 0.01,
) -> MetadataFilterResult:
    """Exclude small images, then flagged ones, then duplicates, and count each step.

    None turns a step off. An image whose size or flag is missing is excluded.

    Parameters
    ----------
    pool : Pool or path
    min_side : int or None, default=400
        The fewest pixels a side, by the columns ``original_width`` and ``original_height``,
        or else ``width`` and ``height``, in any letter case.
    nsfw : str or None, default="auto"
        The column that flags images: true or false, a probability (unsafe from 0.5), or
        LAION's words, of which ``UNSURE`` counts as unsafe. "auto" uses ``nsfw``, ``is_nsfw``
        and ``punsafe``, where they exist.
    duplicate_distance : float or None, default=0.01
        Of rows this near each other at unit length, one is kept.

    Returns
    -------
    MetadataFilterResult

    Examples
    --------
    >>> print(filter_metadata([[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]], min_side=None))
                               Removed          Left
    All images                                     3
    Flagged NSFW             no column             3
    Duplicates                       1             2
    """
    pool = load_pool(pool)
    if duplicate_distance is not None:
        check_number(duplicate_distance, "duplicate_distance")
    steps: dict[str, tuple[list[str], _Test]] = {}
    if min_side is not None:
        is_small = partial(_is_small, min_side=check_count(min_side, "min_side", least=0))
        steps[f"A side under {min_side} px"] = _size_columns(pool.metadata_names), is_small
    if nsfw is not None:
        steps["Flagged NSFW"] = _flag_columns(pool.metadata_names, nsfw), _is_flagged
    exclude, removed = np.zeros(len(pool), bool), dict[str, int | None]()
    for step, (columns, test) in steps.items():
        n_before = np.count_nonzero(exclude)
        exclude |= _failing(pool, columns, test) if columns else False
        removed[step] = int(np.count_nonzero(exclude) - n_before) if columns else None
    if duplicate_distance is not None:
        # Last, so that the copy that is kept has passed the other steps.
        repeats = _repeats(pool, np.flatnonzero(~exclude), duplicate_distance)
        exclude[repeats], removed["Duplicates"] = True, len(repeats)
    return MetadataFilterResult(exclude, removed)


def _failing(pool: Pool, columns: list[str], test: _Test) -> np.ndarray:
    """The rows that fail the test in any of the columns, which are read a part at a time."""

    def part(cut: slice) -> np.ndarray:
        table = pool[cut].read_metadata(columns)
        return np.any([test(table[name]) for name in columns], axis=0)

    return np.concatenate(list(parallel_map(part, list(batches(len(pool), _METADATA_ROWS)))))


def _present(names: list[str], wanted: tuple[str, ...]) -> list[str]:
    return [found for name in wanted if (found := find_column(names, name)) is not None]


def _size_columns(names: list[str]) -> list[str]:
    for pair in _SIZE_COLUMNS:
        if len(found := _present(names, pair)) == len(pair):
            return found
    raise ValueError(
        f"The size filter needs the metadata columns width and height; the pool has {names}. "
        "Turn it off with min_side=None (--min-side 0)."
    )


def _flag_columns(names: list[str], nsfw: str) -> list[str]:
    if not isinstance(nsfw, str):
        raise ValueError(f"nsfw is a column's name, 'auto', or None to skip it, not {nsfw!r}.")
    found = _present(names, _NSFW_COLUMNS if nsfw == "auto" else (nsfw,))
    if not found and nsfw != "auto":
        raise ValueError(f"The metadata has no column {nsfw!r}, only {names}.")
    return found


def _is_small(column: Any, min_side: int) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return column.to_numpy() < min_side
    try:
        pixels = require("pandas", extra="io").to_numeric(column).to_numpy(float, na_value=np.nan)
    except ValueError as error:
        raise ValueError(f"The column {column.name!r} must hold pixels: {error}") from error
    if (fractions := pixels[pixels > np.floor(pixels)]).size:
        raise ValueError(
            f"The column {column.name!r} holds {fractions[0]}, which is no number of pixels. If "
            "the point marks thousands, save the numbers without it."
        )
    return ~(pixels >= min_side)


def _is_flagged(column: Any) -> np.ndarray:
    if column.dtype.kind == "f":  # probabilities are too many to look at one by one
        shares = column.to_numpy(float, na_value=np.nan)
        if not ((shares < 0) | (shares > 1)).any():
            return ~(shares < _UNSAFE_FROM)
    codes, values = column.factorize()  # a missing value gets the code -1
    return np.array([*(_means_unsafe(value, column.name) for value in values), True])[codes]


def _means_unsafe(value: Any, column: str) -> bool:
    word = str(value).strip().lower()
    if word in _SAFE + _UNSAFE:
        return word in _UNSAFE
    with suppress(ValueError):
        if 0 <= float(word) <= 1:
            return float(word) >= _UNSAFE_FROM
    raise ValueError(
        f"The column {column!r} holds {value!r}, which is neither true, false, a probability, "
        "NSFW, UNSURE nor UNLIKELY."
    )


def _repeats(pool: Pool, rows: np.ndarray, distance: float) -> np.ndarray:
    if not len(rows):
        return rows
    representatives = find_duplicates(pool[rows], threshold=distance, metric="cosine")
    return rows[representatives != np.arange(len(rows))]
