"""What a pool's metadata says about its images: file, caption, host and crop."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.formats.tables import find_column
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import dense
from skdiverse.curation.image_files import texts

_SPELLINGS = {"path": ("path",), "caption": ("caption", "text"), "url": ("url",)}
_CROP_COLUMNS = ("crop_x", "crop_y", "crop_size")


class Crop(NamedTuple):
    """A square, in pixels from the top left corner of the upright image."""

    x: int
    y: int
    size: int

    @classmethod
    def checked(cls, values: Any) -> "Crop":
        is_valid = isinstance(values, Sequence | np.ndarray) and len(values) == 3
        is_valid = is_valid and all(isinstance(v, int | np.integer) and v >= 0 for v in values)
        if not is_valid or not values[2]:
            raise ValueError(f"A crop is (x, y, size) in whole pixels, not {values!r}.")
        return cls(*map(int, values))


def fitted_crop(crop: Sequence[int] | None, width: int, height: int) -> Crop:
    """The crop, moved inside the image if it juts out; without one, the largest centred square."""
    side = min(width, height)
    x, y, size = ((width - side) // 2, (height - side) // 2, side) if crop is None else crop
    size = min(size, side)
    return Crop(min(x, width - size), min(y, height - size), size)


def column_of(pool: Pool, what: str) -> str | None:
    """The metadata column that holds each image's "path", "caption" or "url"."""
    found = (find_column(pool.metadata_names, name) for name in _SPELLINGS[what])
    return next(filter(None, found), None)


def read_texts(pool: Pool, rows: np.ndarray, what: str) -> list[str]:
    """The "path", "caption" or "url" of each row; empty where there is none."""
    name = column_of(pool, what)
    if name is None or not len(rows):
        return [""] * len(rows)
    return texts(pool[rows], name)


def read_crops(pool: Pool, rows: np.ndarray) -> list[Crop | None]:
    """Each row's crop from the metadata, or None."""
    names = [find_column(pool.metadata_names, name) for name in _CROP_COLUMNS]
    if not any(names) or not len(rows):
        return [None] * len(rows)
    if not all(names):
        missing = _CROP_COLUMNS[names.index(None)]
        raise ValueError(f"The metadata has {next(filter(None, names))}, but no {missing} column.")
    table = pool[rows].read_metadata(names)
    numbers = table.apply(require("pandas", extra="io").to_numeric, errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    is_blank = (table.astype("string").fillna("") == "").all(axis=1).to_numpy(bool)
    # A size of 1 or less is a share of the image, which must not be taken for pixels.
    is_valid = np.isfinite(values).all(axis=1) & (values >= 0).all(axis=1) & (values[:, 2] > 1)
    if len(bad := np.flatnonzero(~is_blank & ~is_valid)):
        raise ValueError(
            f"Row {rows[bad[0]]} of the metadata has the crop {table.iloc[bad[0]].tolist()}. "
            f"{', '.join(_CROP_COLUMNS)} must be three numbers of pixels, or all empty."
        )
    return [
        None if blank else Crop(*map(round, crop))
        for blank, crop in zip(is_blank, values.tolist(), strict=True)
    ]


def host_of(url: str) -> str:
    try:
        return urlsplit(url.strip() if "//" in url else f"//{url.strip()}").hostname or ""
    except ValueError:  # crawled addresses are often malformed
        return ""


def is_from(hosts: Sequence[str], urls: Sequence[str]) -> np.ndarray:
    """Which addresses are on one of the hosts, or on a subdomain of one."""
    endings = tuple(f".{host}" for host in hosts)
    return np.array([f".{host_of(url)}".endswith(endings) for url in urls], bool)


def image_ids(pool: Pool, rows: np.ndarray) -> np.ndarray:
    """A 63-bit name for each image, from its embedding and its file's name.

    Decisions are stored under it, so they follow an image to another row and never pass to
    another image. It is part of the project format.
    """
    if not len(rows):
        return np.empty(0, np.int64)
    paths = read_texts(pool, rows, "path")
    names = np.array([path.replace("\\", "/").rpartition("/")[2] for path in paths], object)
    return np.concatenate(list(pool[rows].map(_hash_block, names)))


def _hash_block(block: Block, names: np.ndarray) -> np.ndarray:
    digests = []
    for tile, rows in block.tiles():
        for row, name in zip(dense(rows).astype("<f4", copy=False), names[tile], strict=True):
            digests.append(hashlib.sha256(row.tobytes() + name.encode()).digest()[:8])
    return np.frombuffer(b"".join(digests), "<i8") & (2**63 - 1)
