"""Opening a pool, whatever it is stored in."""

import glob
import os
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.files import PathLike
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.pools.sources import Source, as_source
from skdiverse.datasets._csv import TEXT_SUFFIXES, CsvSource, read_with_gaps
from skdiverse.datasets._csv_columns import IdColumns
from skdiverse.datasets._folders import find_metadata, find_shards, read_attrs, root_of
from skdiverse.datasets._metadata import PARQUET_SUFFIXES, open_table
from skdiverse.datasets._npy import MappedSource, open_npy, open_npz
from skdiverse.datasets._parquet import ParquetSource
from skdiverse.datasets._shards import check_none_lost, natural_key
from skdiverse.datasets._stores import HDF5_SUFFIXES, is_zarr, open_hdf5, open_zarr


def load_pool(
    source: Any,
    *,
    column: str | None = None,
    id_column: IdColumns = None,
    header: bool | None = None,
    metadata: Any = None,
    scheduler: Any = None,
) -> Pool:
    """Open a pool of any size, without loading it. Nothing is ever unpickled.

    Parameters
    ----------
    source : path, list of paths, or array
        A ``.npy``, ``.npz``, HDF5, Parquet, CSV or TSV file; a Zarr store; a folder, glob
        pattern or list of ``.npy`` or Parquet shards; or a NumPy, sparse, h5py, Zarr or Dask
        array. Folders and patterns are read in natural order, and a list in its own.
    column : str or None, default=None
        The array, list column or series of shards that holds the rows, if there are several.
    id_column : str, int, list of them, or None, default=None
        In CSV and TSV files: the numeric columns that are ids or labels, by name or by position
        from 0. Text columns, and those named like ``id``, need no mention. ``"none"``, alone or
        in the list, says that every other numeric column holds values.
    header : bool or None, default=None
        In CSV and TSV files: whether the first line holds names. None finds out.
    metadata : path, DataFrame or None, default=None
        A Parquet, CSV or TSV table with a line for each row, in place of the source's own.
    scheduler : str, distributed.Client or None, default=None
        A Dask scheduler's address, or a client. Passes over the pool then run on its workers,
        which must see the files at the same paths.

    Returns
    -------
    Pool

    Examples
    --------
    >>> import pathlib, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> path = pathlib.Path(folder.name, "pool.csv")
    >>> _ = path.write_text("word,x,y\\ncat,0.5,1.5\\ndog,0.25,2.5\\n", "utf-8")
    >>> pool = load_pool(path)
    >>> pool, pool.metadata_names
    (<Pool of 2 x 2 float64>, ['word'])
    >>> pool[1]
    array([0.25, 2.5 ])
    >>> folder.cleanup()
    """
    is_list = isinstance(source, list | tuple) and bool(source) and all(map(_is_path, source))
    is_text = _is_path(source) and Path(source).suffix.lower() in TEXT_SUFFIXES
    if not is_text and (id_column is not None or header is not None):
        raise ValueError("id_column and header are for CSV and TSV files only.")
    if is_list or _is_path(source):
        opened = _open(source, column, id_column, header, with_metadata=metadata is None)
    else:
        _refuse_column(column, "The source")
        if isinstance(source, Pool) and metadata is None:
            return as_pool(source) if scheduler is None else source.on(scheduler)
        if isinstance(source, Pool):
            raise ValueError("Pass metadata when the pool is first loaded.")
        opened = as_source(source)
    if metadata is not None:
        name = source if _is_path(source) else "the pool"
        metadata = Path(metadata).expanduser() if _is_path(metadata) else metadata
        opened.table = open_table(metadata, opened.shape[0], name)
        if isinstance(metadata, Path):
            opened.attrs = {**opened.attrs, "image_root": str(metadata.resolve().parent)}
    return Pool(opened if scheduler is None else opened.on(scheduler))


def load_responses(source: PathLike, n_rows: int) -> Any:
    """Responses to a pool's rows, which may be one target, or class labels, or have gaps."""
    path = Path(source).expanduser()
    if path.is_file() and path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, mode="r")
    if path.is_file() and path.suffix.lower() in TEXT_SUFFIXES:
        return read_with_gaps(path, n_rows)
    return load_pool(source)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _refuse_column(column: str | None, name: object) -> None:
    if column is not None:
        raise ValueError(f"{name} holds only one array, but column={column!r} was given.")


def _open(
    given: Any, column: str | None, id_column: IdColumns, header: bool | None, with_metadata: bool
) -> Source:
    paths = _matches(given) if _is_path(given) else [Path(path).expanduser() for path in given]
    if len(set(paths)) < len(paths):
        raise ValueError(f"{max(paths, key=paths.count)} is listed more than once.")
    whole = len(paths) == 1 and paths[0].is_dir() and not is_zarr(paths[0])
    folder = paths[0] if whole else paths[0].parent
    root = root_of(folder)
    # A lone file is no part of whatever pool its folder holds.
    are_shards = whole or len(paths) > 1 or root != folder.absolute()
    attrs = read_attrs(root) if are_shards else {"image_root": os.path.realpath(root)}
    if whole:
        paths, column = find_shards(folder, column)
    check_numbers = are_shards and _is_path(given)  # a list is taken as it is

    source: Source
    suffixes = {path.suffix.lower() for path in paths}
    if suffixes == {".npy"}:
        _refuse_column(column, paths[0])
        source = mapped = MappedSource([open_npy(path) for path in paths])
        lengths = {path: array.shape[0] for path, array in zip(paths, mapped.arrays, strict=True)}
        if check_numbers:
            check_none_lost(lengths, whole)
        if are_shards and with_metadata:
            source.table = find_metadata(lengths, root, whole)
    elif suffixes <= set(PARQUET_SUFFIXES):
        source = parquet = ParquetSource(paths, column)
        if check_numbers:
            check_none_lost(parquet.files.lengths, whole)
    elif len(paths) > 1:
        raise ValueError(
            f"Only .npy files, or only Parquet files, can be joined, but {len(paths)} files "
            f"ending in {', '.join(map(repr, sorted(suffixes)))} were given."
        )
    else:
        source = _open_file(paths[0], column, id_column, header)
    source.attrs = attrs
    return source


def _matches(given: Any) -> list[Path]:
    """The path itself, or else the files that it matches as a pattern."""
    path = Path(given).expanduser()
    if path.exists():
        return [path]
    folder = next(parent for parent in (*path.parents, Path()) if parent.exists())
    pattern = path.relative_to(folder).as_posix()  # so that a folder named "run [1]" is no pattern
    if found := glob.glob(pattern, root_dir=folder, recursive=True):  # noqa: PTH207  (skips hidden files)
        return sorted((folder / name for name in found), key=natural_key)
    raise FileNotFoundError(f"There is no file or folder {given}.")


def _open_file(path: Path, column: str | None, id_column: IdColumns, header: bool | None) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        return open_zarr(path, column)
    if suffix == ".npz":
        return open_npz(path, column)
    if suffix in HDF5_SUFFIXES:
        return open_hdf5(path, column)
    if suffix in TEXT_SUFFIXES:
        return CsvSource(path, column, id_column, header)
    is_pickle = suffix in (".pkl", ".pickle", ".joblib", ".pt", ".pth")
    raise ValueError(
        f"Cannot read {path}: {'pickles are unsafe to load' if is_pickle else 'unknown format'}. "
        "Save the rows as .npy, .npz, .h5, Zarr, .parquet, .csv or .tsv."
    )
