"""NumPy's files: ``.npy``, shards of them, and ``.npz``. Nothing is ever unpickled."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from scipy import sparse

from skdiverse._engine.pools.parts import PartedSource
from skdiverse._engine.pools.scratch import DecodedSource
from skdiverse._engine.pools.sources import ArraySource, Source, Where, check_layout
from skdiverse.datasets._choices import choose_array, is_rows
from skdiverse.datasets._metadata import Columns

_OPEN_MAPS = 128  # each holds a file open, and macOS allows 256


@dataclass(frozen=True)
class RawArray:
    """An array that lies in a file as it would in memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def map(self) -> np.ndarray:
        try:
            mapped = np.memmap(str(self.path), self.dtype, "r", self.offset, self.shape, self.order)
        except ValueError as error:
            raise ValueError(f"{self.path} has changed since it was opened: {error}") from error
        return np.asarray(mapped)


def _header(file: IO[bytes], path: Path) -> RawArray:
    formats = np.lib.format
    try:
        is_short = formats.read_magic(file) == (1, 0)
        read = formats.read_array_header_1_0 if is_short else formats.read_array_header_2_0
        shape, by_column, dtype = read(file)
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as a NumPy array: {error}") from error
    return RawArray(path.absolute(), file.tell(), shape, dtype, "F" if by_column else "C")


def npy_header(path: Path) -> RawArray:
    with path.open("rb") as file:
        return _header(file, path)


def open_npy(path: Path) -> RawArray:
    """Check a file's header against its size. It may have no rows."""
    array, size = npy_header(path), path.stat().st_size
    if array.dtype.hasobject:
        raise ValueError(
            f"{path} holds pickled Python objects, which are unsafe to load. Save a plain array."
        )
    if not is_rows(array) or not array.shape[1]:
        check_layout(array.shape, array.dtype, path)
    if size != array.end:
        problem = "is truncated" if size < array.end else "holds more than one array"
        raise ValueError(
            f"{path} {problem}: it has {size:,} bytes, but {array.shape[0]:,} rows take "
            f"{array.end:,}."
        )
    return array


class MappedSource(PartedSource):
    """Memory-mapped files, end to end."""

    def __init__(self, arrays: Sequence[RawArray]) -> None:
        first, self.arrays = arrays[0], arrays
        for array in arrays:
            if array.shape[1] != first.shape[1]:
                raise ValueError(
                    f"{array.path} has {array.shape[1]} columns, but {first.path.name} has "
                    f"{first.shape[1]}."
                )
        dtype = np.result_type(*{array.dtype for array in arrays}).newbyteorder("=")
        super().__init__([array.shape[0] for array in arrays], first.shape[1], dtype)
        check_layout(self.shape, self.dtype, first.path)

    def _open(self) -> Any:
        return lru_cache(_OPEN_MAPS)(RawArray.map)

    def read_part(self, part: int, where: Where) -> np.ndarray:
        return self._live(self.arrays[part])[where]


class _CompressedSource(DecodedSource):
    def __init__(self, array: RawArray, member: str) -> None:
        self.array, self.member = array, member
        self.content, self.order = f"the rows of {array.path}", array.order
        super().__init__([array.shape[0]], array.shape[1], array.dtype)

    def decode(self, part: int) -> Iterator[np.ndarray]:
        try:
            with zipfile.ZipFile(self.array.path) as archive, archive.open(self.member) as file:
                file.read(self.array.offset)
                while content := file.read(2**22):
                    yield np.frombuffer(content, self.dtype)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{self.array.path} is damaged: {error}") from error


@dataclass(frozen=True)
class _Member:
    """A column of metadata in an ``.npz`` file."""

    path: Path
    name: str

    def __getitem__(self, where: Where) -> np.ndarray:
        with np.load(self.path, allow_pickle=False) as archive:
            return archive[self.name][where]


def open_npz(path: Path, column: str | None) -> Source:
    try:
        with zipfile.ZipFile(path) as archive:
            members, arrays = {}, {}
            for member in archive.infolist():
                if (name := member.filename.removesuffix(".npy")) != member.filename:
                    with archive.open(member) as file:
                        members[name], arrays[name] = member, _header(file, path)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated, or is no .npz file: {error}") from error
    if {"format", "shape", "data"} <= set(arrays) and column is None:
        return ArraySource(sparse.csr_array(sparse.load_npz(path)))
    name, beside = choose_array(arrays, column, path)
    array, member = arrays[name], members[name]
    if member.file_size != array.end:
        raise ValueError(f"{name} in {path} is truncated.")
    source: Source
    if member.compress_type == zipfile.ZIP_STORED:
        with path.open("rb") as file:
            # A member's content follows a 30-byte header that ends with two more lengths.
            file.seek(member.header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            source = MappedSource([replace(array, offset=file.tell() + array.offset)])
    else:
        source = _CompressedSource(array, member.filename)
    safe = {key: other for key, other in beside.items() if not arrays[other].dtype.hasobject}
    source.table = Columns({key: _Member(array.path, other) for key, other in safe.items()})
    return source
