"""HDF5 files and Zarr stores. One-dimensional arrays beside the rows are their metadata."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.pools.chunked import ChunkedSource, Hdf5Source
from skdiverse._engine.pools.sources import Source, Where, count
from skdiverse.datasets._choices import choose_array
from skdiverse.datasets._metadata import Columns
from skdiverse.datasets._npy import MappedSource, RawArray

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")

_STRETCH = 2**20  # metadata values read at once


@dataclass(frozen=True)
class _ZarrColumn:
    array: Any

    def __getitem__(self, where: Where) -> np.ndarray:
        values = self.array[where]
        return values.astype(object) if values.dtype.kind == "T" else values


@dataclass(frozen=True)
class _Hdf5Column:
    path: Path
    name: str

    def __getitem__(self, where: Where) -> np.ndarray:
        with require("h5py", extra="io").File(self.path, "r") as file:
            dataset = file[self.name]
            if isinstance(where, slice):
                return dataset[where]
            # h5py takes only ascending lists of positions, and those slowly.
            values = np.empty(count(where), dataset.dtype)
            for stretch in np.unique(where // _STRETCH):
                inside = where // _STRETCH == stretch
                first, last = where[inside].min(), where[inside].max()
                values[inside] = dataset[first : last + 1][where[inside] - first]
            return values


def _grid(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.ceil(size / chunk) for size, chunk in zip(shape, chunks, strict=True))


def _unwritten(problem: str, opener: str) -> ValueError:
    """Both formats read what is not there as a fill value, usually zero."""
    return ValueError(
        f"{problem}, so the pool is unfinished or was copied in part. If those values are meant "
        f"to be the fill value, open the array with {opener} and pass that."
    )


def open_hdf5(path: Path, column: str | None) -> Source:
    h5py, absolute = require("h5py", extra="io"), path.absolute()
    try:
        file = h5py.File(absolute, "r")
    except OSError as error:
        raise ValueError(f"Cannot read {path} as HDF5: {error}") from error
    names: list[str] = []
    file.visit(names.append)
    arrays = {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}
    name, beside = choose_array(arrays, column, path)
    rows = arrays[name]
    if rows.chunks:
        is_written = rows.id.get_num_chunks() >= math.prod(_grid(rows.shape, rows.chunks))
    else:
        is_written = rows.is_virtual or rows.id.get_storage_size()
    if not is_written:
        raise _unwritten(f"Some of {name} in {path} was never written", "h5py")
    source: Source
    is_plain = rows.id.get_storage_size() and rows.id.get_type() == h5py.h5t.py_create(rows.dtype)
    if is_plain and not file.userblock_size and (offset := rows.id.get_offset()) is not None:
        # Values that lie in one piece are mapped, since h5py reads on one thread at a time.
        source = MappedSource([RawArray(absolute, offset, rows.shape, rows.dtype)])
    else:
        source = Hdf5Source(rows)
    source.table = Columns({key: _Hdf5Column(absolute, other) for key, other in beside.items()})
    return source


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def open_zarr(path: Path, column: str | None) -> Source:
    zarr = require("zarr", extra="io")
    try:
        root = zarr.open(path.absolute(), mode="r")
        is_group = isinstance(root, zarr.Group)
        members = root.members(max_depth=None) if is_group else [(path.stem, root)]
    except (ValueError, OSError) as error:
        raise ValueError(f"Cannot read {path} as Zarr: {error}") from error
    arrays = {name: member for name, member in sorted(members) if isinstance(member, zarr.Array)}
    name, beside = choose_array(arrays, column, path)
    rows = arrays[name]
    for place in np.ndindex(_grid(rows.shape, rows.shards or rows.chunks)):
        if not (chunk := path / rows.path / rows.metadata.encode_chunk_key(place)).exists():
            raise _unwritten(f"The chunk {chunk} is missing", "zarr")
    source = ChunkedSource(rows, f"{name} in {path}")
    source.table = Columns({key: _ZarrColumn(arrays[other]) for key, other in beside.items()})
    return source
