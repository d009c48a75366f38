"""Folders of shards, with their metadata and ``pool.json``."""

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from skdiverse._engine.pools.sources import Table
from skdiverse.datasets._choices import choose, is_rows
from skdiverse.datasets._metadata import PARQUET_SUFFIXES, ParquetTable, check_length, open_table
from skdiverse.datasets._npy import npy_header
from skdiverse.datasets._parquet import list_columns
from skdiverse.datasets._shards import by_series, natural_key, series_name, shard_numbers


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """In natural order, without hidden files: drafts, and the ``._`` twins that macOS leaves."""
    names = os.listdir(folder) if folder.is_dir() else ()  # noqa: PTH208  (paths are slow to make)
    wanted = (name for name in names if name.lower().endswith(suffixes) and name[0] != ".")
    return sorted(map(folder.joinpath, wanted), key=natural_key)


def root_of(folder: Path) -> Path:
    """The pool's own folder, for one that holds shards: ``img_emb`` is inside it."""
    folder = folder.absolute()
    siblings = (folder.parent / name for name in ("metadata", "pool.json"))
    is_inside = folder.name.endswith("emb") and any(map(Path.exists, siblings))
    return folder.parent if is_inside else folder


def read_attrs(folder: Path) -> dict[str, Any]:
    path, attrs = folder / "pool.json", {}
    if path.exists():
        try:
            attrs = dict(json.loads(path.read_text("utf-8-sig")))
        except (ValueError, TypeError) as error:
            raise ValueError(f"Cannot read {path} as a JSON object: {error}") from error
    if attrs.get("complete") is False:
        raise ValueError(f"The embedding of {folder} is unfinished: run skdiverse embed again.")
    return {**attrs, "image_root": str((folder / attrs.get("image_root", ".")).resolve())}


def find_shards(folder: Path, column: str | None) -> tuple[list[Path], str | None]:
    """The one series of files that holds the rows, and the ``column`` to read in them."""
    series = _npy_series(folder)
    if column in series:
        return series[column], None
    tables = files_in(folder, *PARQUET_SUFFIXES)
    kinds = {series_name(paths[0]) for paths in series.values()}
    others = [path for path in tables if not _describes(path, kinds)]
    lists = list_columns(ParquetTable(others[:1]).schema) if others and series else []
    if len(series) + len(lists) > 1:  # labels and ids are no candidates
        series = {name: paths for name, paths in series.items() if is_rows(npy_header(paths[0]))}
    if series:
        try:
            name = choose([*series, *lists], column, folder, "series of shards")
        except ValueError as error:
            raise ValueError(f"{error} To join files, give a pattern such as '*.npy'.") from None
        if name in series:
            return series[name], None
    return _parquet_series(folder, by_series(tables), column)


def _npy_series(folder: Path) -> dict[str, list[Path]]:
    """The ``.npy`` files in the folder and a level below, by the name that chooses them."""
    series = by_series(files_in(folder, ".npy"))
    for place in filter(Path.is_dir, files_in(folder, "")):
        found = by_series(files_in(place, ".npy"))
        for kind, paths in found.items():
            name = place.name if len(found) == 1 else f"{place.name}/{kind}"
            series[f"{name}/" if name in series else name] = paths
    return series


def _parquet_series(
    folder: Path, series: dict[str, list[Path]], column: str | None
) -> tuple[list[Path], str | None]:
    if not series:
        raise ValueError(
            f"{folder} holds no .npy or Parquet shards. For images, run skdiverse embed; for "
            "shards in subfolders, name one, or join them all with '**/*.parquet'."
        )
    if len(series) == 1 and column not in series:
        return series.popitem()[1], column
    if column in series:
        is_also_a_column = column in ParquetTable(series[column][:1]).names
        return series[column], column if is_also_a_column else None
    raise ValueError(
        f"{folder} holds several series of Parquet files, and joining them could mix training "
        f"and test rows. Choose with column= (--column): {', '.join(sorted(series))}. Or give a "
        "pattern, such as 'train*.parquet' for one series, or '*.parquet' for all."
    )


def _describes(table: Path, kinds: Collection[str]) -> bool:
    """Other tables may lie beside the shards, so there a name must say what its file is."""
    return series_name(table) in ("metadata", "meta", *kinds)


def find_metadata(lengths: dict[Path, int], root: Path, whole: bool) -> Table | None:
    """One table for all the shards, or a Parquet file for each. ``whole``: none was left out."""
    shards = list(lengths)
    folder = shards[0].parent
    if any(shard.parent != folder for shard in shards):
        return None
    kinds = set(map(series_name, shards))
    with_rows = (
        p for p in files_in(folder, ".npy") if series_name(p) in kinds or is_rows(npy_header(p))
    )
    if whole or shards == list(with_rows):
        for place in (root, root / "metadata", folder):
            for path in files_in(place, *PARQUET_SUFFIXES, ".csv", ".tsv"):
                if path.stem.lower() == "metadata":
                    return open_table(path, sum(lengths.values()), folder)
    paths = files_in(root / "metadata", *PARQUET_SUFFIXES) or [
        path for path in files_in(folder, *PARQUET_SUFFIXES) if _describes(path, kinds)
    ]
    if not paths or (len(paths) == 1 and paths[0].stem.lower() == "metadata"):
        return None
    table = ParquetTable(_partners(shards, paths, whole))
    for path, (shard, n_rows) in zip(table.lengths, lengths.items(), strict=True):
        check_length(path, table.lengths[path], shard, n_rows)
    return table


def _partners(shards: Sequence[Path], tables: Sequence[Path], whole: bool) -> list[Path]:
    """The table that has each shard's number, or else its name."""
    keys: Sequence[Any] | None = shard_numbers(shards)
    table_keys: Sequence[Any] | None = shard_numbers(tables)
    if keys is None or table_keys is None:
        keys, table_keys = ([path.stem for path in paths] for paths in (shards, tables))
    table_of = dict(zip(table_keys, tables, strict=True))
    for key, shard in zip(keys, shards, strict=True):
        if key not in table_of:
            raise ValueError(f"{shard} has no metadata in {tables[0].parent}, though others do.")
    if whole and (extra := set(table_of) - set(keys)):
        raise ValueError(
            f"Shard {min(extra)} is missing, though {table_of[min(extra)]} is there. "
            f"If that is intended, give the pattern '{shards[0].parent / '*.npy'}'."
        )
    return [table_of[key] for key in keys]
