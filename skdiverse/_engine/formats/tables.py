"""Text tables as people and spreadsheets save them: any separator, titles, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skdiverse._engine.files import PathLike

_SEPARATORS = "\t;|, "  # of two that split every line, the earlier is less likely to be in a cell
_SAMPLE = 60  # lines that decide the layout
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LIST = re.compile(r"\s*\[[-+\d\s.,eE]+\]\s*")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # how NumPy prints the items of a list


class Line(NamedTuple):
    number: int
    cells: list[str]


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return "_" not in cell  # Python reads 12_3 as a number


def is_list(cell: str) -> bool:
    return bool(_LIST.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell)))


def list_items(cell: str) -> list[str]:
    bare = _NUMPY_SCALAR.sub(r"\1", cell).strip().removeprefix("[").removesuffix("]")
    return bare.replace(",", " ").split()


def _split(path: Path, separator: str, strict: bool = False) -> Iterator[Line]:
    """The lines that hold anything. Unless ``strict``, a stray quote may swallow some."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        texts = (text.strip() + "\n" for text in file) if separator == " " else file
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            for cells in reader:
                is_hint = reader.line_num == 1 and cells and cells[0].lower().startswith("sep=")
                if any(map(str.strip, cells)) and not is_hint:  # Excel's own first line
                    yield Line(reader.line_num, cells)
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
        except csv.Error as error:
            raise ValueError(
                f"Cannot read line {reader.line_num} of {path}: {error}. Look for a stray quote."
            ) from error


def _sample(path: Path, separator: str) -> list[Line]:
    with closing(_split(path, separator)) as lines:  # type: ignore[type-var]
        return list(islice(lines, _SAMPLE))


def _usual_width(lines: Sequence[Line]) -> tuple[int, int]:
    """The commonest number of cells, and how many lines have it."""
    counts = Counter(len(line.cells) for line in lines)
    return max(counts.items(), key=lambda item: (item[1], item[0]))


def _find_separator(path: Path) -> str:
    best, most = ",", 0.0
    for separator in _SEPARATORS:
        try:
            lines = _sample(path, separator)
        except ValueError:
            continue  # said again when the file is read
        if not lines:
            raise ValueError(f"{path} is empty.")
        width, votes = _usual_width(lines)
        last = lines[-1].cells
        # Captions hold spaces too, so those separate only what is mostly numbers.
        if separator == " " and (most or 2 * sum(map(is_number, last)) <= width):
            continue
        if width > 1 and (share := votes / len(lines)) >= 0.5 and share > most:
            best, most = separator, share
            if any("," in cell and is_number(cell) for cell in last):
                break  # decimal commas split lines as evenly as a separator does
    return best


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class TextTable:
    """A table's layout, found from its first lines. Iterating reads its body.

    ``header=None`` takes the first line for names if it does not look like those below it.
    """

    def __init__(self, path: PathLike, header: bool | None = None) -> None:
        self.path = Path(path)
        self._separator = _find_separator(self.path)
        lines = _sample(self.path, self._separator)
        width = _usual_width(lines)[0]
        self._top, *body = lines[self._count_titles(lines, width) :]
        self.has_header = self._is_header(self._top, body) if header is None else header
        names = [cell.strip() for cell in self._top.cells] if self.has_header else []
        if len(names) == width - 1 and names and all(line.cells[-1].strip() for line in body):
            names.insert(0, "")  # R leaves out the name of the column of row names
        #: The names as written; empty where there is none.
        self.headings = names + [""] * (width - len(names))
        self.names = [name or str(i) for i, name in enumerate(self.headings)]
        if len(set(self.names)) < len(self.names) and self.headings[0] == "":
            self.names = ["index", *(name or f"column {i}" for i, name in enumerate(names[1:], 1))]
            self.names += [f"column {i}" for i in range(len(self.names), width)]
        for name, times in Counter(self.names).items():
            if times > 1:
                raise ValueError(f"{path} has {times} columns named {name!r}. Rename them.")

    @staticmethod
    def _count_titles(lines: Sequence[Line], width: int) -> int:
        """Titles fill few cells and start with text, however a spreadsheet has padded them."""
        fullest = max(_filled(line.cells) for line in lines)
        for i, (line, below) in enumerate(pairwise(lines)):
            first = next(cell for cell in line.cells if cell.strip())
            if width == 1:
                is_title = not is_number(below.cells[0]) and is_number(lines[-1].cells[0])
            elif len(line.cells) == width and 2 * _filled(line.cells) > fullest:
                is_title = False
            elif len(line.cells) == width - 1 > 1:
                is_title = not any(map(is_number, below.cells))
            else:
                is_title = line.cells[0].strip() != "" or fullest > 2
            if is_number(first) or not is_title:
                return i
        return len(lines) - 1

    def _is_header(self, top: Line, body: Sequence[Line]) -> bool:
        cells = [cell.strip() for cell in top.cells]
        if any(is_list(cell) and len(list_items(cell)) > 1 for cell in cells):
            return False
        numeric = [
            i
            for i in range(len(cells))
            if 2 * sum(i < len(row) and is_number(row[i]) for _, row in body) > len(body)
        ]
        above = [cells[i] for i in numeric]
        if not any(map(is_number, cells)) or (above and not any(map(is_number, above))):
            return True
        # pandas names the columns of a bare array 0, 1, 2...
        counted = [cell for cell in cells if is_number(cell)]
        steps = [int(b) - int(a) for a, b in pairwise(counted) if (a + b).isdecimal()]
        if not steps or len(steps) < len(counted) - 1 or min(steps) < 1:
            return False
        is_whole = [
            all(cell.strip().lstrip("-").isdigit() for cell in row if is_number(cell))
            for _, row in body
        ]
        if counted[0] in ("0", "1") and max(steps) == 1:
            if not (all(is_whole) and all(map(is_number, above))):
                return True
        elif len(counted) < 3 or any(is_whole) or not body:
            return False
        # What is left may be a choice of numbered columns, such as units or voxels.
        raise ValueError(
            f"Line {top.number} of {self.path} counts {counted[0]}, {counted[1]}..., so it "
            "may be a header or a row. Pass header=True or False (--header yes or no)."
        )

    def __iter__(self) -> Iterator[Line]:
        width = len(self.names)
        for line in _split(self.path, self._separator, strict=True):
            number, cells = line
            if number < self._top.number or (self.has_header and cells == self._top.cells):
                continue  # files that were joined repeat their header
            if len(cells) != width:
                if _filled(cells[width:]) or (len(cells) < width and not self.has_header):
                    raise ValueError(
                        f"Line {number} of {self.path} has {len(cells)} cells, but the table has "
                        f"{width} columns."
                    )
                line = Line(number, list(islice(chain(cells, [""] * width), width)))
            yield line


def read_table(path: PathLike, header: bool | None = None) -> dict[str, list[str]]:
    """The cells of each column. Columns with no heading are named by position, from 0."""
    table = TextTable(path, header)
    rows = [line.cells for line in table]
    columns = ([row[i].strip() for row in rows] for i in range(len(table.names)))
    return {
        name: cells
        for name, heading, cells in zip(table.names, table.headings, columns, strict=True)
        if heading or any(cells)
    }


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The name that is ``wanted``, but for case and spacing."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]+", "", name.casefold())

    names = list(names)
    return (
        wanted if wanted in names else next((n for n in names if plain(n) == plain(wanted)), None)
    )


def with_points(cells: Sequence[str], path: PathLike) -> Sequence[str]:
    """Turn decimal commas into points, unless they may as well mark thousands."""
    marked = [cell.strip() for cell in cells if "," in cell]
    if not marked:
        return cells
    if all(map(_THOUSANDS.fullmatch, marked)) or any("." in cell for cell in cells):
        raise ValueError(
            f"In {path}, the comma of {marked[0]!r} may mark decimals or thousands. Save the "
            "numbers with a decimal point and no thousands separator."
        )
    return [cell.replace(",", ".") for cell in cells]


def as_numbers(cells: Sequence[str], path: PathLike, name: str) -> np.ndarray:
    """A column as float64. An empty cell is NaN."""
    for row, cell in enumerate(cells):
        if cell and not is_number(cell):
            raise ValueError(f"Row {row} of column {name!r} in {path} is {cell!r}, not a number.")
    return np.array([cell or "nan" for cell in with_points(cells, path)], np.float64)
