"""What the text in a table's cells stands for: numbers, lists of them, or truth values."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from skdiverse._engine.files import PathLike

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LIST = re.compile(r"\s*\[[-+\d\s.,eE]+\]\s*")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # how NumPy prints the items of a list
_NOT_A_QUANTITY = re.compile(r"0\d.*|\+\d+|-?\d{16,}")  # the id 007 must come back unchanged
_IDENTIFIER = re.compile(r"(.*[\W_])?(id|key)", re.IGNORECASE)  # and so must 1501.10 or 12e3


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return "_" not in cell  # Python reads 12_3 as a number


def is_list(cell: str) -> bool:
    return "[" in cell and bool(_LIST.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell)))


def list_items(cell: str) -> list[str]:
    bare = _NUMPY_SCALAR.sub(r"\1", cell).strip().removeprefix("[").removesuffix("]")
    return bare.replace(",", " ").split()


def decimal_mark(numbers: Sequence[str], path: PathLike) -> str:
    """A point or a comma. Commas that may as well mark thousands are an error."""
    marked = [cell.strip() for cell in numbers if "," in cell]
    if not marked:
        return "."
    if all(map(_THOUSANDS.fullmatch, marked)) or any("." in cell for cell in numbers):
        raise ValueError(
            f"In {path}, the comma of {marked[0]!r} may mark decimals or thousands. Save the "
            "numbers with a decimal point and no thousands separator."
        )
    return ","


def typed(columns: Mapping[str, Sequence[str]], path: PathLike) -> dict[str, np.ndarray]:
    """Each column as numbers or truth values, if that is what all its cells are, or as text."""
    values = {name: _typed(cells, path, name) for name, cells in columns.items()}
    fractions = [columns[name] for name in columns if values[name].dtype.kind == "f"]
    decimal_mark(list(chain(*fractions)), path)  # beside 0,5, the point of 1.500 marks thousands
    return values


def _typed(cells: Sequence[str], path: PathLike, name: str) -> np.ndarray:
    filled = [cell for cell in cells if cell]
    if filled and all(is_number(cell) and not _NOT_A_QUANTITY.fullmatch(cell) for cell in filled):
        if all(cell.lstrip("-").isdigit() for cell in cells):
            return np.array(cells, np.int64)
        if not _IDENTIFIER.fullmatch(name):
            mark = decimal_mark(cells, path)
            return np.array([cell.replace(mark, ".") or "nan" for cell in cells], np.float64)
    if filled and all(cell.lower() in ("true", "false") for cell in cells):
        return np.array([cell.lower() == "true" for cell in cells])
    return np.array([cell or None for cell in cells], object)
