"""Writing files that appear whole or not at all."""

import csv
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and move the file or new folder made there to ``path``."""
    target = Path(path)
    draft = target.parent / f".{target.stem}-{secrets.token_hex(4)}.tmp{target.suffix}"
    try:
        yield draft
        if not draft.is_dir():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        elif target.is_dir():
            target.rmdir()  # Windows renames onto no folder, even an empty one
        draft.replace(target)
    except OSError as error:
        if error.errno is None or draft.name not in str(error.filename or draft):
            raise  # about another file, such as an input
        raise OSError(error.errno, f"Cannot write {target}: {error.strerror}") from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a caption such as ``=1+1``."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def write_csv(path: PathLike, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write equally long columns as a CSV file in which text stays text."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows(map(_as_text, row) for row in zip(*columns.values(), strict=True))
