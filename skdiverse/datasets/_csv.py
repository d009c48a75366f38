"""CSV and TSV pools. Columns of numbers are the rows; ids and other text are the metadata."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.formats.tables import (
    Line,
    TextTable,
    find_column,
    is_list,
    is_number,
    list_items,
    with_points,
)
from skdiverse._engine.pools.scratch import Scratch
from skdiverse._engine.pools.sources import ArraySource
from skdiverse.datasets._choices import choose
from skdiverse.datasets._metadata import Columns, typed

IdColumns = str | int | Sequence[str | int] | None

_BATCH_CELLS = 2**19
_ID_NAME = re.compile(r"(.*[\W_])?(id|idx|index|key|row)|unnamed: 0", re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"\W*\d[\d.,'\s]*([eE]\W?\d+)?\W*")  # 5%, $5, (5), 1 234.5


class CsvSource(ArraySource):
    """Text is parsed once, into a temporary file. Another process parses it again."""

    in_memory = False

    def __init__(
        self, path: Path, column: str | None, id_column: IdColumns, header: bool | None
    ) -> None:
        self._recipe = path.resolve(), column, id_column, header
        table = TextTable(path, header)
        batches = _batches(table)
        first = next(batches, None)
        if first is None:
            raise ValueError(f"{path} has a header but no rows.")
        layout = _Layout(table, first, column, id_column)
        scratch, size = Scratch(f"the rows of {path}"), 0
        texts: dict[int, list[str]] = {i: [] for i in layout.described}
        is_whole, varies, top = np.True_, np.False_, layout.numbers(first)[0]
        for lines in chain([first], batches):
            rows = layout.numbers(lines)
            is_whole = is_whole & (rows == rows.round()).all(axis=0)
            varies = varies | (rows != top).any(axis=0)
            size = scratch.write(size, rows)
            for i, cells in texts.items():
                cells += [line.cells[i].strip() for line in lines]
        super().__init__(scratch.map((size // top.nbytes, len(top)), np.float64))
        if (texts or not is_whole.all()) and _ends_with_totals(self.array):
            raise ValueError(
                f"Line {lines[-1].number} of {path} totals or averages the others. Delete it."
            )
        if not layout.is_list and "none" not in _as_list(id_column):
            if id_column is None:
                layout.refuse_possible_ids(self.array, is_whole, varies)
            layout.refuse_odd_names(_as_list(id_column))
        self.table = Columns(
            {
                layout.label(i): typed(cells, path, layout.label(i))
                for i, cells in texts.items()
                if table.headings[i] or any(cells)
            }
        )

    def __reduce__(self) -> tuple[Any, ...]:
        extras = {name: value for name, value in vars(self).items() if name in ("table", "attrs")}
        return type(self), self._recipe, extras


def _batches(table: TextTable) -> Iterator[list[Line]]:
    lines, size = iter(table), min(max(_BATCH_CELLS // len(table.names), 100), 2000)
    while batch := list(islice(lines, size)):
        yield batch


class _Layout:
    """Which columns hold the rows, judged from the first lines."""

    def __init__(
        self, table: TextTable, lines: list[Line], column: str | None, id_column: IdColumns
    ) -> None:
        self.table, self.path = table, table.path
        columns = list(zip(*(line.cells for line in lines[:200]), strict=True))
        lists = [table.names[i] for i, cells in enumerate(columns) if is_list(cells[0])]
        self.is_list = bool(lists) or column is not None
        if column is not None and not lists:
            raise ValueError(
                f"{self.path} has no column of lists for column={column!r} to name. To mark an id, "
                "use id_column= (--id-column)."
            )
        if self.is_list:
            self.values = [table.names.index(choose(lists, column, self.path, "column of lists"))]
            self._width = len(list_items(columns[self.values[0]][0]))
        else:
            ids = self._ids(id_column)
            self.values = [
                i for i, cells in enumerate(columns) if i not in ids and _is_numeric(cells)
            ]
        if not self.values:
            raise ValueError(f"{self.path} has no column of numbers.")
        skipped = set(self.values) | {table.names.index(name) for name in lists}
        self.described = [i for i in range(len(columns)) if i not in skipped]

    def label(self, i: int) -> str:
        is_bare_id = i == 0 and not self.table.headings[0] and "id" not in self.table.names
        return "id" if is_bare_id else self.table.names[i]

    def _ids(self, id_column: IdColumns) -> set[int]:
        """The columns that are named as ids, by the user or by the header."""
        names, headings = self.table.names, self.table.headings
        ids = {i for i, heading in enumerate(headings) if _ID_NAME.fullmatch(heading)}
        if self.table.has_header and not headings[0]:
            ids.add(0)  # the index that pandas and R write
        for name in _as_list(id_column):
            if name == "none":
                continue
            found = find_column(names, name) if isinstance(name, str) else None
            if found is not None:
                ids.add(names.index(found))
            elif str(name).isdigit() and int(name) < len(names):
                ids.add(int(name))
            else:
                raise ValueError(
                    f"{self.path} has no column {name!r} for id_column. It has: {_some(names)}."
                )
        return ids

    def numbers(self, lines: list[Line]) -> np.ndarray:
        if self.is_list:
            rows = [list_items(line.cells[self.values[0]]) for line in lines]
            for line, row in zip(lines, rows, strict=True):
                if len(row) != self._width:
                    raise ValueError(
                        f"Line {line.number} of {self.path} lists {len(row)} numbers, not "
                        f"{self._width}."
                    )
        else:
            pick = itemgetter(*self.values, self.values[0])  # with two or more, it gives a tuple
            rows = [pick(line.cells)[:-1] for line in lines]
        cells = list(chain.from_iterable(rows))
        try:
            text = "".join(cells)
            if "_" in text:
                raise ValueError(text)
            plain = with_points(cells, self.path) if "," in text else cells
            return np.fromiter(map(float, plain), np.float64, len(cells)).reshape(len(lines), -1)
        except ValueError:
            self._refuse_text(lines, rows)
            raise

    def _refuse_text(self, lines: list[Line], rows: Sequence[Sequence[str]]) -> None:
        for line, row in zip(lines, rows, strict=True):
            for i, cell in enumerate(row):
                if not is_number(cell):
                    name = self.table.names[self.values[0 if self.is_list else i]]
                    raise ValueError(
                        f"Line {line.number} of {self.path} has "
                        f"{repr(cell) if cell.strip() else 'nothing'} in column {name!r}, where a "
                        "plain number belongs. Correct it or, if the column is an id or a label, "
                        f"pass id_column={name!r} (--id-column)."
                    ) from None

    def refuse_possible_ids(self, rows: np.ndarray, is_whole: Any, varies: Any) -> None:
        """Whole numbers among fractions, or distinct ones at a table's edge, may be no values."""
        suspects = np.flatnonzero(is_whole & varies).tolist()
        if is_whole.all():
            edges = sorted({0, rows.shape[1] - 1}) if len(rows) > 2 else []
            suspects = [i for i in edges if len(np.unique(rows[:, i])) == len(rows)]
        if suspects and rows.shape[1] > 1:
            names = [self.table.names[self.values[i]] for i in suspects]
            raise ValueError(
                f"In {self.path}, these columns of whole numbers may be ids or labels: "
                f"{_some(names)}. Name those that are, as in id_column={names[0]!r} (--id-column), "
                "or pass id_column='none' to keep them as values."
            )

    def refuse_odd_names(self, declared: list[str | int]) -> None:
        """Beside ``pixel1, pixel2...``, a column such as ``label`` or ``score`` may be no value."""
        names = [self.table.names[i] for i in self.values]
        stems = [re.sub(r"\d+", "0", name) for name in names]
        times = Counter(stems)
        odd = [name for name, stem in zip(names, stems, strict=True) if times[stem] == 1]
        if odd and len(names) - len(odd) > max(len(odd), 2):
            raise ValueError(
                f"In {self.path}, these columns are not numbered like the others, so they may be "
                f"ids, labels or scores: {_some(odd)}. Name those that are, as in id_column="
                f"{[*declared, odd[0]]!r} (--id-column), or pass id_column="
                f"{[*declared, 'none']!r} to keep them as values."
            )


def _is_numeric(cells: Sequence[str]) -> bool:
    """A few words may be numbers, and many numbers may be missing as one word, such as n/a."""
    texts = [cell for cell in cells if not (is_number(cell) or _DRESSED_NUMBER.fullmatch(cell))]
    return len(cells) - len(texts) >= max(len(set(texts)), 1)


def _ends_with_totals(rows: np.ndarray) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        totals = rows[:-1].sum(axis=0)
    if len(rows) <= 2 or not totals.any():
        return False
    is_mean = np.allclose(rows[-1] * (len(rows) - 1), totals, 1e-4, 0) and (rows != rows[0]).any()
    return bool(is_mean or np.allclose(rows[-1], totals, 1e-4, 0))


def _as_list(id_column: IdColumns) -> list[str | int]:
    if id_column is None:
        return []
    if id_column is False:
        return ["none"]
    return [id_column] if isinstance(id_column, str | int) else list(id_column) or ["none"]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:8], "...", *names[-3:]])
