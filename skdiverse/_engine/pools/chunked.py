"""HDF5 datasets and Zarr arrays, read where they are."""

import math
import threading
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.pools.parts import PartedSource
from skdiverse._engine.pools.sources import Where, count

_FEW_ROWS = 128  # chunks this short are cheap to decode again
_ROWS_PER_CALL = 2048  # h5py's time grows faster than the list of rows that it is given
_BAND_BYTES = 2**27


class ChunkedSource(PartedSource):
    """Reading one row decodes its whole chunk, so each thread keeps its last band of chunks."""

    def __init__(self, array: Any, name: str) -> None:
        self.array, self.name = array, name
        (n_rows, width), height = array.shape, (array.chunks or (1,))[0]
        self._keeps_bands = height > _FEW_ROWS
        if self._keeps_bands:
            bands_per_chunk = math.ceil(height * width * array.dtype.itemsize / _BAND_BYTES)
            height = math.ceil(height / bands_per_chunk)
        else:
            height *= _ROWS_PER_CALL // height
        super().__init__(np.diff([*range(0, n_rows, height), n_rows]).tolist(), width, array.dtype)

    def _open(self) -> threading.local:
        return threading.local()

    def read(self, where: Where) -> np.ndarray:
        if isinstance(where, slice) and count(where) == self.shape[0]:  # nothing is worth keeping
            return self._decode(where)
        return super().read(where)

    def read_part(self, part: int, where: Where) -> np.ndarray:
        start, stop = map(int, self.bounds[part : part + 2])
        if self._keeps_bands:
            kept = self._live
            if getattr(kept, "part", None) != part:
                kept.part = kept.band = None
                kept.band, kept.part = self._decode(slice(start, stop)), part
            return kept.band[where].copy() if isinstance(where, slice) else kept.band[where]
        if isinstance(where, slice):
            return self._decode(slice(start + where.start, start + where.stop))
        if 8 * len(where) > stop - start:
            return self._decode(slice(start, stop))[where]
        ascending, places = np.unique(where, return_inverse=True)
        return self._decode(start + ascending)[places]

    def _decode(self, where: Where) -> np.ndarray:
        try:
            return self.array[where]
        except (OSError, RuntimeError, ValueError) as error:
            raise OSError(f"Cannot read {self.name}: {error}") from error


class Hdf5Source(ChunkedSource):
    """An open dataset does not pickle, so other processes open it by name."""

    def __init__(self, dataset: Any) -> None:
        self._address = Path(dataset.file.filename).resolve(), dataset.name
        super().__init__(dataset, f"{dataset.name} in {dataset.file.filename}")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "array": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        path, name = self._address
        self.array = require("h5py", extra="io").File(path, "r")[name]
