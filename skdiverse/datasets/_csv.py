"""CSV and TSV pools. Columns of numbers are the rows; ids and other text are the metadata."""

from collections.abc import Iterator, Sequence
from functools import partial
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.formats.cells import is_number, list_items, typed
from skdiverse._engine.formats.tables import Record, TextTable
from skdiverse._engine.pools.scratch import Scratch
from skdiverse._engine.pools.sources import ArraySource
from skdiverse._engine.threads import parallel_map, threads
from skdiverse.datasets._csv_columns import IdColumns, Layout
from skdiverse.datasets._metadata import Columns

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")

_SAMPLE = 30  # lines that decide the columns' roles
_BATCH_CELLS = 2**18
_UNMEASURED = ("", "NA", "N/A", "n/a", "#N/A")


class CsvSource(ArraySource):
    """Text is parsed once, into a temporary file. Another process parses it again."""

    in_memory = False

    def __init__(
        self, path: Path, column: str | None, id_column: IdColumns, header: bool | None
    ) -> None:
        self._recipe = path.resolve(), column, id_column, header
        table = TextTable(path, header)
        layout = Layout(table, list(islice(table.records(), _SAMPLE)), column, id_column)
        rows, texts = _read(layout, table.records())
        super().__init__(rows)
        kept = (i for i, cells in texts.items() if table.headings[i] or any(cells))
        self.table = Columns(typed({layout.label(i): texts[i] for i in kept}, path))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe, {"table": self.table, "attrs": dict(self.attrs)}


def read_with_gaps(path: Path, n_rows: int) -> np.ndarray:
    """A table's numbers, with NaN for empty cells. Empty lines count if rows would be missing."""
    table = TextTable(path, missing=_UNMEASURED)
    n_filled = sum(1 for _ in table.records())
    records = table.records(keep_empty=n_filled != n_rows)
    if sum(bool(text) for _, text in table.records(keep_empty=True)) == n_rows:
        records = filter(itemgetter(1), records)  # a spreadsheet wrote ",," for each empty row
    fullest = nlargest(_SAMPLE, table.records(keep_empty=True), key=lambda record: len(record[1]))
    rows = _read(Layout(table, fullest, missing=_UNMEASURED), records)[0]
    if n_filled < len(rows) != n_rows:
        raise ValueError(
            f"{path} has {n_filled:,} filled lines and {len(rows) - n_filled:,} empty ones, so "
            f"it is unclear which of the pool's {n_rows:,} rows each stands for."
        )
    return rows


def _read(layout: Layout, records: Iterator[Record]) -> tuple[np.ndarray, dict[int, list[str]]]:
    """The numbers, in a temporary file, and the cells of each column of text."""
    scratch, size = Scratch(f"the rows of {layout.path}"), 0
    texts: dict[int, list[str]] = {i: [] for i in layout.texts}
    is_whole = np.ones(layout.width, bool)
    n_lines = _BATCH_CELLS // max(layout.width, len(layout.table.names), 32) + 1
    batches = iter(lambda: list(islice(records, n_lines)), [])
    with threads() as n_threads:
        while group := list(islice(batches, 2 * n_threads)):
            for rows, columns in parallel_map(partial(_parse, layout), group):
                size = scratch.write(size, rows)
                for some in (rows[:8], rows):  # the first few rule out most columns
                    is_whole[is_whole] = ~(np.abs(np.modf(some[:, is_whole])[0]) > 0).any(axis=0)
                for i, cells in texts.items():
                    cells += map(str.strip, columns[str(i)].to_pylist())
    rows = scratch.map((size // (8 * layout.width), layout.width), np.float64)
    layout.check(rows, is_whole, texts)
    return rows, texts


def _parse(layout: Layout, batch: Sequence[Record]) -> tuple[np.ndarray, Any]:
    """The batch's rows, and an Arrow table of its columns, which are named by position."""
    try:
        columns = _columns(layout, batch)
        return _numbers(layout, columns), columns
    except ValueError as error:
        raise ValueError(_fault(layout, batch) or f"In {layout.path}: {error}") from error


def _columns(layout: Layout, batch: Sequence[Record]) -> Any:
    arrow, csv = require("pyarrow", extra="io"), require("pyarrow.csv", extra="io")
    names = list(map(str, range(len(layout.table.names))))
    kinds = dict.fromkeys(names, arrow.string())
    kinds |= {} if layout.is_list else {names[i]: arrow.float64() for i in layout.values}
    content = "\n".join([*(text for _, text in batch), ""]).encode()
    return csv.read_csv(
        arrow.BufferReader(content),
        csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names),
        csv.ParseOptions(
            delimiter=layout.table.separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        csv.ConvertOptions(
            column_types=kinds, null_values=layout.missing, decimal_point=layout.decimal_mark
        ),
    )


def _numbers(layout: Layout, columns: Any) -> np.ndarray:
    if not layout.is_list:
        (values,) = columns.select(layout.values).combine_chunks().to_batches()
        return values.to_tensor(null_to_nan=True).to_numpy()
    lists = [list_items(cell) for cell in columns[layout.values[0]].to_pylist()]
    if any(len(items) != layout.width for items in lists):
        raise ValueError("its lists differ in length")
    numbers = require("pyarrow", extra="io").array(lists).flatten().cast("float64")
    return numbers.to_numpy().reshape(len(lists), -1)


def _fault(layout: Layout, batch: Sequence[Record]) -> str | None:
    """Say which line could not be parsed, and why."""
    table, other_mark = layout.table, ".,".replace(layout.decimal_mark, "")
    for (number, _), row in zip(batch, table.cells(batch), strict=True):
        line = f"Line {number} of {table.path}"
        for i in layout.values:
            name, cells = table.names[i], list_items(row[i]) if layout.is_list else [row[i]]
            if layout.is_list and len(cells) != layout.width:
                return f"{line} lists {len(cells)} numbers, not {layout.width}."
            for cell in cells:
                if is_number(cell) and other_mark in cell:
                    return (
                        f"{line} has {cell!r}, where {other_mark!r} may mark decimals or "
                        "thousands. Save the numbers with a decimal point and no other mark."
                    )
                if not is_number(cell) and cell not in layout.missing:
                    return (
                        f"{line} has {repr(cell) if cell else 'nothing'} in column {name!r}, "
                        "where a plain number belongs. Correct it or, if the column is an id or "
                        f"a label, pass id_column={name!r} (--id-column)."
                    )
    return None
