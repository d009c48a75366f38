"""Paths that survive when a study's folders move together."""

import os
from pathlib import Path

from skdiverse._engine.files import PathLike


def relative_path(path: PathLike, *, start: PathLike) -> str:
    """The way from the folder ``start`` to ``path``; absolute where they share only the root."""
    path, start = Path(path).resolve(), Path(start).resolve()
    if path.parts[:2] != start.parts[:2]:
        return path.as_posix()
    return Path(os.path.relpath(path, start)).as_posix()
