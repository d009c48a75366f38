"""What pools, labelling projects and stimulus sets share as folders on disk."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike, replacing


def relative_path(path: PathLike, *, start: PathLike) -> str:
    """The way from the folder ``start`` to ``path``, which holds when they move together.

    It is absolute where they share only the root.
    """
    path, start = Path(path).resolve(), Path(start).resolve()
    if path.parts[:2] != start.parts[:2]:
        return path.as_posix()
    return Path(os.path.relpath(path, start)).as_posix()


def read_json(path: Path) -> dict[str, Any]:
    """A file's content, or nothing if there is no such file yet."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def write_json(path: PathLike, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False))


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(f"{text}\n", "utf-8", newline="\n")


@contextmanager
def locked(folder: Path, *, extra: str) -> Iterator[None]:
    """Make the folder, and be the only run that writes to it."""
    filelock = require("filelock", extra=extra)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock", timeout=0).acquire()
    except filelock.Timeout:
        raise OSError(f"Another run is at work in {folder}.") from None
    with lock:
        yield
