"""What the report shows of a pool's row: its id, its caption and its picture."""

import base64
import warnings
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.formats.images import image_root, thumbnail
from skdiverse._engine.formats.tables import find_column
from skdiverse._engine.pools.containers import n_rows_of, take_rows
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.threads import parallel_map

_CAPTION_COLUMNS = "caption", "text", "title", "description", "word", "label", "name"
_ID_COLUMNS = "id", "image_id", "sample_id", "key"
_PIXELS = 144


class Example(NamedTuple):
    row: int
    id: str
    caption: str


class Examples:
    """Looks up rows in the pool's metadata, or in what the user gave in its place."""

    def __init__(self, pool: Pool, captions: Any = None, images: Any = None) -> None:
        self._pool, self._captions, self._images = pool, captions, images
        names = pool.metadata_names
        for name, given in (("captions", captions), ("images", images)):
            if isinstance(given, str):
                if find_column(names, given) is None:
                    raise ValueError(f"The pool's metadata has no column {given!r}, only {names}.")
            elif given is not None and n_rows_of(given) != len(pool):
                raise ValueError(
                    f"{name} has {n_rows_of(given)} entries, but the pool has {len(pool)} rows."
                )
        self._ids = _first_of(names, _ID_COLUMNS)
        if captions is None:
            others = [name for name in names if name != self._ids]
            self._captions = _first_of(names, [*_CAPTION_COLUMNS, "path", *others[:1]])
        if images is None:
            self._images = find_column(names, "path")

    def describe(self, rows: np.ndarray) -> list[Example]:
        ids, captions = self._texts(self._ids, rows), self._texts(self._captions, rows)
        if self._captions_are_paths():
            # The folders on the author's disk are no business of the reader's.
            captions = [PureWindowsPath(path).name for path in captions]
        return [Example(*each) for each in zip(rows.tolist(), ids, captions, strict=True)]

    def _captions_are_paths(self) -> bool:
        columns = [source for source in ("path", self._images) if isinstance(source, str)]
        return isinstance(self._captions, str) and bool(find_column(columns, self._captions))

    def pictures(self, rows: np.ndarray) -> dict[int, str]:
        """A thumbnail, as a data URL, for each of the rows that has a readable image."""
        if self._images is None:
            return {}
        root = image_root(self._pool) if isinstance(self._images, str) else Path()
        paths = [root / path for path in self._texts(self._images, rows)]
        found = dict(zip(rows.tolist(), parallel_map(_data_url, paths), strict=True))
        if faults := [each for each in found.values() if isinstance(each, OSError)]:
            warnings.warn(
                f"{len(faults)} of {len(found)} example rows have no thumbnail. {faults[0]}",
                stacklevel=4,
            )
        return {row: url for row, url in found.items() if isinstance(url, str)}

    def _texts(self, source: Any, rows: np.ndarray) -> list[str]:
        if source is None or not len(rows):
            return [""] * len(rows)
        if isinstance(source, str):
            column = find_column(self._pool.metadata_names, source)
            values = self._pool[rows].read_metadata([column])[column]
        else:
            values = take_rows(source, rows)
        return [_as_text(value) for value in values]


def _first_of(names: Sequence[str], wanted: Sequence[str]) -> str | None:
    return next(filter(None, (find_column(names, name) for name in wanted)), None)


def _as_text(value: Any) -> str:
    import pandas

    if pandas.isna(value) is True:
        return ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _data_url(path: Path) -> str | OSError:
    try:
        return f"data:image/jpeg;base64,{base64.b64encode(thumbnail(path, _PIXELS)).decode()}"
    except OSError as error:
        return error
