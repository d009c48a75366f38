"""Choosing among the arrays, columns or series of shards that may hold a pool's rows."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from skdiverse._engine.pools.sources import check_layout


def choose(candidates: Collection[str], column: str | None, place: object, kind: str) -> str:
    """The ``column`` that was asked for, or else the only candidate."""
    if column in candidates or (column is None and len(candidates) == 1):
        return column or next(iter(candidates))
    if not candidates:
        raise ValueError(f"{place} holds no {kind}.")
    problem = "holds several candidates" if column is None else f"has no {kind} named {column!r}"
    raise ValueError(
        f"{place} {problem}. Choose with column= (--column): {', '.join(sorted(candidates))}."
    )


def is_rows(array: Any) -> bool:
    return len(array.shape) == 2 and array.dtype.kind in "biuf"


def choose_array(
    arrays: Mapping[str, Any], column: str | None, path: Path
) -> tuple[str, dict[str, str]]:
    """The name of the rows in a file of arrays, and those of its metadata by column."""
    candidates = [name for name, array in arrays.items() if is_rows(array)]
    name = choose(
        candidates, column and column.strip("/"), path, "two-dimensional array of numbers"
    )
    check_layout(arrays[name].shape, arrays[name].dtype, f"{name} in {path}")
    return name, {
        other.rpartition("/")[2]: other
        for other, array in arrays.items()
        if array.shape == arrays[name].shape[:1]
        and array.dtype.kind != "V"
        and other.rpartition("/")[0] == name.rpartition("/")[0]
    }
