"""Picks files: which rows of a pool were chosen, and in what order."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.files import PathLike, write_csv
from skdiverse._engine.formats.tables import find_column, read_table
from skdiverse._engine.pools.pool import Pool

# Spreadsheets may show 1234 as 1234.00 or as 1,234; only 1,000 and the like could be either.
_PLAIN = re.compile(r"\+?([0-9]+)(?:[.,](?:0{0,2}|0{4,}))?")
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([,.'\s])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]0+)?")
_EITHER = re.compile(r"[0-9]+[.,]000")


def write_picks(path: PathLike, pool: Pool, order: np.ndarray) -> None:
    """Write ``rank`` and ``row``, both from 0, and the pool's metadata for those rows."""
    columns: dict[str, Any] = {"rank": range(len(order)), "row": order.tolist()}
    if pool.metadata_names:
        metadata = pool[order].metadata
        for name, values in metadata.astype(object).where(metadata.notna(), None).items():
            while find_column(columns, name):
                name = f"pool_{name}"
            columns[name] = [v.tolist() if isinstance(v, np.ndarray) else v for v in values]
    write_csv(path, columns)


def read_picks(path: PathLike, n_rows: int, *, distinct: bool = True) -> np.ndarray:
    """Positions in a pool of ``n_rows``, in pick order.

    The file is a table with a column ``row``, a bare list of numbers, or a ``.npy`` array of
    positions or a mask. ``distinct=False`` lets a row be listed more than once.
    """
    is_array = Path(path).suffix.lower() == ".npy"
    rows = _from_array(path, n_rows) if is_array else _from_table(path)
    if outside := [row for row in rows if not 0 <= row < n_rows]:
        raise ValueError(
            f"{path} lists row {outside[0]}, but the pool's rows are 0 to {n_rows - 1}."
        )
    if len(rows) == n_rows > 2 and max(rows) <= 1:
        raise ValueError(f"{path} holds a 0 or 1 for each row. List the rows' positions instead.")
    positions = np.array(rows, np.intp)
    listed, times = np.unique(positions, return_counts=True)
    if distinct and len(listed) < len(rows):
        raise ValueError(f"{path} lists row {listed[times.argmax()]} more than once.")
    return positions


def _from_array(path: PathLike, n_rows: int) -> list[int]:
    try:
        with Path(path).open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as a .npy array: {error}") from error
    if array.dtype == bool and array.shape == (n_rows,):
        return np.flatnonzero(array).tolist()
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(
            f"{path} holds {array.dtype} of shape {array.shape}, which is neither positions nor "
            f"a mask of {n_rows} rows."
        )
    return array.tolist()


def _from_table(path: PathLike) -> list[int]:
    table = read_table(path)
    name = "0" if list(table) == ["0"] else find_column(table, "row")
    if name is None:
        raise ValueError(
            f"{path} needs a column named 'row', of positions in the pool. "
            f"Its columns are: {', '.join(list(table)[:10])}."
        )
    rows = [_whole_number(cell, name, path) for cell in table[name]]
    if (rank := find_column(table, "rank")) and all(table[rank]):
        ranks = [_whole_number(cell, rank, path) for cell in table[rank]]
        if len(set(ranks)) == len(ranks):  # files that were joined repeat ranks
            return [row for _, row in sorted(zip(ranks, rows, strict=True))]
    return rows


def _whole_number(cell: str, column: str, path: PathLike) -> int:
    if _EITHER.fullmatch(cell):
        raise ValueError(
            f"In {path}, {cell!r} may have decimals or a thousands separator. Save column "
            f"{column!r} as plain whole numbers."
        )
    if found := _PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell):
        return int(re.sub(r"\D", "", found[1]))
    if re.fullmatch(r"[0-9]\.[0-9]{15,}e\+[0-9]{2}", cell) and float(cell).is_integer():
        return int(float(cell))  # as numpy.savetxt writes, with every digit
    raise ValueError(f"Column {column!r} of {path} has {cell!r}, not a whole number from 0 up.")
