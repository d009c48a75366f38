"""Rows that are slow to decode or compute, kept in a temporary file rather than in memory."""

import errno
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from skdiverse._engine.files import PathLike
from skdiverse._engine.pools.parts import PartedSource, pieces
from skdiverse._engine.pools.sources import Where
from skdiverse._engine.threads import parallel_map


class Scratch:
    """A file with no name, so that the system frees it however the process ends."""

    def __init__(self, content: str, folder: PathLike | None = None) -> None:
        self._content, self._folder = content, folder or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def _failure(self, code: int | None, cause: str | None) -> OSError:
        return OSError(
            code,
            f"Cannot write a temporary file of {self._content} in {self._folder}: {cause}. "
            "Free some space, or set TMPDIR to a folder on a larger disk.",
        )

    def reserve(self, size: int) -> None:
        """Make the file ``size`` bytes long, or refuse at once if they will not fit."""
        free = shutil.disk_usage(self._folder).free
        if free < size:
            cause = f"it takes {size / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free"
            raise self._failure(errno.ENOSPC, cause)
        try:
            self._file.truncate(size)
        except OSError as error:
            raise self._failure(error.errno, error.strerror) from error

    def write(self, offset: int, values: np.ndarray) -> int:
        """Return where the values end. Writing through a map would crash on a full disk."""
        left = np.ravel(values).view(np.uint8)
        try:
            with self._lock:
                self._file.seek(offset)
                while len(left):  # a call may write only some
                    left = left[self._file.write(left.data) :]
        except OSError as error:
            raise self._failure(error.errno, error.strerror) from error
        return offset + values.nbytes

    def map(self, shape: tuple[int, int], dtype: Any, order: Literal["C", "F"] = "C") -> np.ndarray:
        """The file as an array, which keeps it alive. Writing to it would change the pool."""
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, dtype).reshape(shape, order=order)


@dataclass
class _Decoded:
    """What one process has decoded so far."""

    done: np.ndarray
    part_locks: list[threading.Lock]
    process: int = field(default_factory=os.getpid)
    lock: threading.Lock = field(default_factory=threading.Lock)
    scratch: Scratch | None = None
    rows: Any = None


class DecodedSource(PartedSource):
    """A store with no quick way to a given row. Each part is decoded once, when first read."""

    content: str  #: what the temporary file holds, for errors
    folder: PathLike | None = None
    order: Literal["C", "F"] = "C"  #: by columns only if there is one part

    @abstractmethod
    def decode(self, part: int) -> Iterator[np.ndarray]:
        """Yield the part's values in order, a few at a time."""

    def _open(self) -> _Decoded:
        n_parts = len(self.bounds) - 1
        return _Decoded(np.zeros(n_parts, bool), [threading.Lock() for _ in range(n_parts)])

    def _decoded(self) -> _Decoded:
        """A fork shares the file's position, and may inherit a held lock, so it starts anew."""
        live = self._live
        if live.process != os.getpid() and not live.done.all():
            live = self._live = self._open()
        return live

    def fill(self, part: int) -> None:
        self._fill(self._decoded(), part)

    def _fill(self, live: _Decoded, part: int) -> None:
        row_bytes = self.shape[1] * self.dtype.itemsize
        with live.lock:
            if live.scratch is None:
                scratch = Scratch(self.content, self.folder)
                scratch.reserve(self.shape[0] * row_bytes)
                live.scratch, live.rows = scratch, scratch.map(self.shape, self.dtype, self.order)
        with live.part_locks[part]:
            if not live.done[part]:
                offset = int(self.bounds[part]) * row_bytes
                for values in self.decode(part):
                    offset = live.scratch.write(offset, values.astype(self.dtype, copy=False))
                live.done[part] = True

    def read(self, where: Where) -> np.ndarray:
        live = self._decoded()
        if not live.done.all():
            parts = [piece.part for piece in pieces(self.bounds, where)]
            if not parts:
                return np.empty((0, self.shape[1]), self.dtype)
            list(parallel_map(partial(self._fill, live), [p for p in parts if not live.done[p]]))
        return live.rows[where]

    def read_part(self, part: int, where: Where) -> np.ndarray:
        return self.read(slice(*self.bounds[part : part + 2]))[where]
