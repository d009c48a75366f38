"""Which columns of a text table hold the rows, and which are ids or other text."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from skdiverse._engine.formats.cells import decimal_mark, is_list, is_number, list_items
from skdiverse._engine.formats.tables import Record, TextTable, find_column
from skdiverse.datasets._choices import choose

IdColumns = str | int | Sequence[str | int] | None

_ID_NAME = re.compile(r"(.*[\W_])?(id|idx|index|key|row)|unnamed: 0", re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"\W*\d[\d.,'\s]*([eE]\W?\d+)?\W*")  # 5%, $5, (5), 1 234.5


class Layout:
    """The role of each column, judged from a sample of lines.

    ``missing`` are the cells that may stand in for a number.
    """

    def __init__(
        self,
        table: TextTable,
        sample: Sequence[Record],
        column: str | None = None,
        id_column: IdColumns = None,
        missing: Collection[str] = (),
    ) -> None:
        self.table, self.path, self.missing = table, table.path, missing
        if not sample:
            raise ValueError(f"{self.path} has a header but no rows.")
        self._declared = _as_list(id_column)
        columns = list(zip(*table.cells(sample), strict=True))
        lists = {table.names[i]: i for i, cells in enumerate(columns) if is_list(cells[0])}
        if column is not None and not lists:
            raise ValueError(
                f"{self.path} has no column of lists for column={column!r} to name. To mark an id, "
                "use id_column= (--id-column)."
            )
        self.is_list = bool(lists)
        if self.is_list:
            self.values = [lists[choose(lists, column, self.path, "column of lists")]]
            self.width, self.decimal_mark = len(list_items(columns[self.values[0]][0])), "."
        else:
            others = sorted(set(range(len(columns))) - self._ids())
            self.values = [i for i in others if self._is_numeric(i, columns[i])]
            self.width = len(self.values)
            numbers = [cell for i in self.values for cell in columns[i] if "," in cell]
            self.decimal_mark = decimal_mark(list(filter(is_number, numbers)), self.path)
        if not self.values:
            raise ValueError(f"{self.path} has no column of numbers.")
        self.texts = sorted(set(range(len(columns))) - {*self.values, *lists.values()})

    def label(self, i: int) -> str:
        is_bare_id = i == 0 and not self.table.headings[0] and "id" not in self.table.names
        return "id" if is_bare_id else self.table.names[i]

    def _ids(self) -> set[int]:
        """The columns that are named as ids, by the user or by the header."""
        names, headings = self.table.names, self.table.headings
        ids = {i for i, heading in enumerate(headings) if _ID_NAME.fullmatch(heading)}
        if self.table.has_header and not headings[0]:
            ids.add(0)  # the index that pandas and R write
        for name in self._declared:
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

    def _is_numeric(self, i: int, cells: Sequence[str]) -> bool:
        """A few words may be numbers, and many numbers may be missing as one word, such as n/a."""
        cells = [cell for cell in cells if cell not in self.missing]
        if not cells:
            return bool(self.table.headings[i])
        words = [cell for cell in cells if not (is_number(cell) or _DRESSED_NUMBER.fullmatch(cell))]
        return len(cells) - len(words) >= max(len(set(words)), 1)

    def check(self, rows: np.ndarray, is_whole: np.ndarray, texts: dict[int, list[str]]) -> None:
        """With all lines read, refuse a column or a line that may have the wrong role."""
        for i in set() if self.is_list else set(texts) - self._ids():
            if self._is_numeric(i, texts[i][:: len(rows) // 1000 + 1]):
                raise ValueError(
                    f"Column {self.table.names[i]!r} of {self.path} holds numbers, but its first "
                    "lines lack them. Fill those in or, if the column is an id or a label, pass "
                    f"id_column={self.table.names[i]!r} (--id-column)."
                )
        if (self.texts or not is_whole.all()) and _ends_with_totals(rows):
            raise ValueError(
                f"The last line of {self.path} totals or averages the others. Delete it."
            )
        if not self.is_list and "none" not in self._declared:
            if not self._declared and is_whole.any() and self.width > 1:
                self._refuse_possible_ids(rows, is_whole)
            self._refuse_odd_names()

    def _refuse_possible_ids(self, rows: np.ndarray, is_whole: np.ndarray) -> None:
        """Whole numbers among fractions, or distinct ones at a table's edge, may be no values."""
        if is_whole.all():
            edges = [0, self.width - 1] if len(rows) > 2 else []
            suspects = [i for i in edges if len(np.unique(rows[:, i])) == len(rows)]
        else:
            varies = np.fmin.reduce(rows) < np.fmax.reduce(rows)
            suspects = np.flatnonzero(is_whole & varies).tolist()
        if names := [self.table.names[self.values[i]] for i in suspects]:
            raise ValueError(
                f"In {self.path}, these columns of whole numbers may be ids or labels: "
                f"{_some(names)}. Name those that are, as in id_column={names[0]!r} (--id-column), "
                "or pass id_column='none' to keep them as values."
            )

    def _refuse_odd_names(self) -> None:
        """Beside ``pixel1, pixel2...``, a column such as ``label`` or ``score`` may be no value."""
        names = [self.table.names[i] for i in self.values]
        stems = [re.sub(r"\d+", "0", name) for name in names]
        times = Counter(stems)
        odd = [name for name, stem in zip(names, stems, strict=True) if times[stem] == 1]
        if odd and len(names) - len(odd) > max(len(odd), 2):
            raise ValueError(
                f"In {self.path}, these columns are not numbered like the others, so they may be "
                f"ids, labels or scores: {_some(odd)}. Name those that are, as in id_column="
                f"{[*self._declared, odd[0]]!r} (--id-column), or pass id_column="
                f"{[*self._declared, 'none']!r} to keep them as values."
            )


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
