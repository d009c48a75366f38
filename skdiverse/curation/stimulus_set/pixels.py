"""The stimuli themselves: square crops at one size, in HDF5 and as files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike, replacing
from skdiverse._engine.formats.images import load_image
from skdiverse._engine.parameters import check_count
from skdiverse._engine.progress import progress
from skdiverse._engine.threads import parallel_map
from skdiverse.curation.stimulus_set.descriptions import Crop, fitted_crop

HDF5_FORMAT_VERSION = 1


def export_images(
    files: Sequence[PathLike],
    path: PathLike,
    *,
    crops: Sequence[Sequence[int] | None] | None = None,
    size: int = 1000,
    columns: Mapping[str, Any] | None = None,
) -> None:
    """Crop images to squares, resize them, and write them to one HDF5 file.

    The file holds ``images`` (uint8, of shape (n, size, size, 3), a chunk for each), ``crop``
    (the x, y and size that were used), and the attribute ``format_version``.

    Parameters
    ----------
    files : sequence of paths
    path : path
        It appears whole or not at all.
    crops : sequence, optional
        For each file, ``(x, y, size)`` in pixels of the upright image, or None for the centre.
    size : int, default=1000
    columns : mapping, optional
        Further datasets, each with a number or a text for every image.

    Examples
    --------
    >>> export_images(["heron.jpg"], "stimuli.h5", crops=[(40, 0, 600)])  # doctest: +SKIP
    """
    h5py, lanczos = require("h5py", extra="review"), require("PIL.Image", extra="review").LANCZOS
    shape = (check_count(size, "size"), size, 3)
    crops = [None] * len(files) if crops is None else crops
    jobs = [(f, None if c is None else Crop.checked(c)) for f, c in zip(files, crops, strict=True)]

    def stimulus(job: tuple[PathLike, Crop | None]) -> tuple[np.ndarray, Crop]:
        image = load_image(job[0])
        x, y, side = crop = fitted_crop(job[1], *image.size)
        square = image.crop((x, y, x + side, y + side))
        return np.asarray(square.resize((size, size), lanczos)), crop

    with (
        replacing(path) as draft,
        h5py.File(draft, "w") as out,
        progress(len(jobs), "Cropping", unit="image") as advance,
    ):
        out.attrs["format_version"] = HDF5_FORMAT_VERSION
        for name, column in (columns or {}).items():
            values = np.asarray(column)
            out[name] = values.astype(h5py.string_dtype()) if values.dtype.kind in "OU" else values
        images = out.create_dataset("images", (len(jobs), *shape), np.uint8, chunks=(1, *shape))
        used = np.empty((len(jobs), 3), np.int64)
        for i, result in enumerate(parallel_map(stimulus, jobs)):
            images[i], used[i] = result
            advance(1)
        out["crop"] = used


def write_folders(hdf5: Path, folder: Path, places: Sequence[Sequence[str]]) -> None:
    """Write each image of the HDF5 file as a PNG, at each of its ``places`` in a new folder."""
    h5py, pillow = require("h5py", extra="review"), require("PIL.Image", extra="review")
    with (
        replacing(folder) as draft,
        h5py.File(hdf5) as stimuli,
        progress(len(places), "Writing", unit="image") as advance,
    ):

        def write(i: int) -> None:
            png = io.BytesIO()
            # Higher levels take several times as long, and save little on photographs.
            pillow.fromarray(stimuli["images"][i]).save(png, "PNG", compress_level=1)
            for place in places[i]:
                (draft / place).parent.mkdir(parents=True, exist_ok=True)
                (draft / place).write_bytes(png.getvalue())

        for _ in parallel_map(write, range(len(places))):
            advance(1)
