"""Text tables as people and spreadsheets save them: any separator, titles, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, dropwhile, islice, pairwise, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

from skdiverse._engine.files import PathLike
from skdiverse._engine.formats.cells import is_list, is_number, list_items

_SEPARATORS = "\t;|, "  # of two that split every line, the earlier is less likely to be in a cell
_SAMPLE = 40  # lines that decide the layout
_DECIMAL = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?|nan", re.IGNORECASE)
_NO_TWO_NUMBERS = re.compile(r"-0,.*|.*,0\d.*")

#: A line's number, and its text as standard CSV without the line's end, or "" if it is blank.
Record = tuple[int, str]


class _Line(NamedTuple):
    number: int
    cells: list[str]


class TextTable:
    """A table's layout, found from its first lines, and its body as tidy `records`.

    ``header=None`` takes the first line for names if it does not look like those below it.
    ``missing`` are cells that stand in for a number, and so are no names or titles.
    """

    def __init__(
        self, path: PathLike, header: bool | None = None, missing: Collection[str] = ()
    ) -> None:
        self.path = Path(path)
        with self._opened() as file:
            self.separator, lines = _sample(file, self.path, set(missing) - {""})
        width = _usual_width(lines)[0]
        n_titles = _count_titles(lines, width)
        top, *body = lines[n_titles:]
        self.has_header = _is_header(top, body, self.path) if header is None else header
        n_above = n_titles + self.has_header
        self._n_skipped = lines[n_above - 1].number if n_above else 0
        # In a list of words, a line may be the very word that heads it.
        are_numbers = not is_number(top.cells[0]) and all(
            is_number(row[0]) for _, row in body if row != top.cells
        )
        self._may_repeat_header = self.has_header and (width > 1 or are_numbers)
        names = [cell.strip() for cell in top.cells] if self.has_header else []
        if len(names) == width - 1 and names and all(line.cells[-1].strip() for line in body):
            names.insert(0, "")  # R leaves out the name of the column of row names
        #: The names as written; empty where there is none.
        self.headings = names + [""] * (width - len(names))
        self.names = [name or str(i) for i, name in enumerate(self.headings)]
        if len(set(self.names)) < len(self.names) and self.headings[0] == "":
            self.names = [name or f"column {i}" for i, name in enumerate(self.headings)]
            self.names[0] = "index"
        for name, times in Counter(self.names).items():
            if times > 1:
                raise ValueError(f"{path} has {times} columns named {name!r}. Rename them.")

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                yield file
        except UnicodeDecodeError as error:
            raise ValueError(f"{self.path} is not UTF-8 text. Save it as CSV UTF-8.") from error

    def records(self, keep_empty: bool = False) -> Iterator[Record]:
        """Each line of the body, with a cell for each column. Tidy lines are not split."""
        separator, n_separators = self.separator, len(self.names) - 1
        padding, blank = f"{separator} ", f'{separator} \t"'
        with self._opened() as file:
            lines = enumerate(file, 1)
            above = [text for _, text in islice(lines, self._n_skipped)]
            header = above[-1] if self._may_repeat_header else None
            for number, line in lines:
                if line == header:
                    continue  # files that were joined repeat it
                text = line.strip() if separator == " " else line.removesuffix("\n")
                parts = text.split('"') if '"' in text else (text,)
                unquoted = "x".join(parts[::2])  # with an x for each quoted cell
                is_tidy = len(parts) % 2 and unquoted.count(separator) == n_separators
                is_padded = " " in unquoted and padding in unquoted  # in turn, for speed
                if not text.strip(" "):
                    text = ""
                elif not is_tidy or is_padded or "\N{NO-BREAK SPACE}" in text:
                    text = self._tidied(number, chain([line], (more for _, more in lines)))
                if keep_empty or text.lstrip(blank):
                    yield number, text

    def _tidied(self, number: int, lines: Iterable[str]) -> str:
        """The record that starts at this line, which may be ragged, padded or run on."""
        reader, width = _reader(lines, self.separator, strict=True), len(self.names)
        try:
            cells = next(reader)
        except csv.Error as error:
            raise ValueError(
                f"Cannot read line {number + reader.line_num - 1} of {self.path}: {error}. Look "
                "for a stray quote."
            ) from error
        is_short = len(cells) < width and not self.has_header and _filled(cells)
        if is_short or _filled(cells[width:]):
            raise ValueError(
                f"Line {number} of {self.path} has {len(cells)} cells, but the table has "
                f"{width} columns."
            )
        quoted = ('"' + cell.strip().replace('"', '""') + '"' for cell in cells)
        return self.separator.join(islice(chain(quoted, repeat("")), width))

    def cells(self, records: Iterable[Record]) -> Iterator[list[str]]:
        """Split each record."""
        rows = csv.reader((text for _, text in records), delimiter=self.separator)
        try:
            yield from (list(map(str.strip, row)) or [""] * len(self.names) for row in rows)
        except csv.Error as error:
            raise ValueError(f"Cannot read {self.path}: {error}.") from error


def read_table(path: PathLike, header: bool | None = None) -> dict[str, list[str]]:
    """The cells of each column. Columns with no heading are named by position, from 0."""
    table = TextTable(path, header)
    rows = list(table.cells(table.records()))
    columns = ([row[i] for row in rows] for i in range(len(table.names)))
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


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    texts = (text.strip() + "\n" for text in lines) if separator == " " else lines
    return csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _sample(file: IO[str], path: Path, missing: Collection[str]) -> tuple[str, list[_Line]]:
    """The separator that splits the first lines most evenly, and those that hold anything."""
    samples, best, most = {}, ",", 0.0
    for separator in _SEPARATORS:
        file.seek(0)
        reader = _reader(file, separator)
        found = (
            _Line(reader.line_num, ["nan" if cell.strip() in missing else cell for cell in cells])
            for cells in reader
            if any(map(str.strip, cells))
        )
        try:
            samples[separator] = lines = list(islice(found, _SAMPLE))
        except csv.Error:
            continue  # a whole line is too long for one cell
        if not lines:
            raise ValueError(f"{path} is empty.")
        width, votes = _usual_width(lines)
        last = lines[-1].cells
        # Captions hold spaces too, so those separate only what is mostly numbers.
        if separator == " " and 2 * sum(map(is_number, last)) <= width:
            continue
        if width > 1 and (share := votes / len(lines)) >= 0.5 and share > most:
            best, most = separator, share
            if any("," in cell and is_number(cell) for cell in last):
                break  # decimal commas split lines as evenly as a separator does
        if separator == "," and most:
            break
    if best not in samples:
        raise ValueError(f"A cell near the top of {path} is too long. Look for a stray quote.")
    if best == "," and ";" in samples and _is_column_of_decimals(samples[";"], path):
        best = ";"
    return best, samples[best]


def _is_column_of_decimals(lines: Sequence[_Line], path: Path) -> bool:
    """A lone column has no separator to show that its commas mark decimals, as in 1,5."""
    texts = [";".join(line.cells).strip() for line in lines]
    numbers = list(dropwhile(lambda text: "," not in text and not is_number(text), texts))
    if not all(map(_DECIMAL.fullmatch, numbers)) or not any("," in text for text in numbers):
        return False
    has_heading = len(numbers) < len(texts)
    if any(_NO_TWO_NUMBERS.fullmatch(n) or (has_heading and "," not in n) for n in numbers):
        return True
    if has_heading:
        raise ValueError(
            f"In {path}, {numbers[0]!r} may be one number or two. Save it with a decimal point, "
            "or name both columns."
        )
    return False


def _usual_width(lines: Sequence[_Line]) -> tuple[int, int]:
    """The commonest number of cells, and how many lines have it."""
    counts = Counter(len(line.cells) for line in lines)
    return max(counts.items(), key=lambda item: (item[1], item[0]))


def _count_titles(lines: Sequence[_Line], width: int) -> int:
    """Titles fill few cells and start with text, however a spreadsheet has padded them."""
    fullest = max(_filled(line.cells) for line in lines)
    for i, (line, below) in enumerate(pairwise(lines)):
        first = next(cell for cell in line.cells if cell.strip())
        if first.lower().startswith("sep="):  # Excel's own first line
            continue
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


def _is_header(top: _Line, body: Sequence[_Line], path: Path) -> bool:
    cells = [cell.strip() for cell in top.cells]
    if any(is_list(cell) and len(list_items(cell)) > 1 for cell in cells):
        return False
    if not any(map(is_number, cells)):
        return True
    numeric = [
        i
        for i in range(len(cells))
        if 2 * sum(i < len(row) and is_number(row[i]) for _, row in body) > len(body)
    ]
    above = [cells[i] for i in numeric]
    if above and not any(map(is_number, above)):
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
        f"Line {top.number} of {path} counts {counted[0]}, {counted[1]}..., so it "
        "may be a header or a row. Pass header=True or False (--header yes or no)."
    )
