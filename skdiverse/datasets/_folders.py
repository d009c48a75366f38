"""Folders of shards, with their metadata and ``pool.json``."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from skdiverse._engine.pools.sources import Source, Table
from skdiverse.datasets._choices import check_no_gaps, choose, family, natural_key, shard_numbers
from skdiverse.datasets._metadata import PARQUET_SUFFIXES, ParquetTable, check_length, open_table
from skdiverse.datasets._npy import MappedSource, npy_header, open_npy
from skdiverse.datasets._parquet import list_columns


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """In natural order, without hidden files: drafts, and the ``._`` twins that macOS leaves."""
    paths = folder.iterdir() if folder.is_dir() else ()
    wanted = (p for p in paths if p.suffix.lower() in suffixes and not p.name.startswith("."))
    return sorted(wanted, key=natural_key)


def root_of(folder: Path) -> Path:
    """The pool's own folder, for one that holds shards: ``img_emb`` is inside it."""
    folder = folder.absolute()
    has_siblings = any((folder.parent / name).exists() for name in ("metadata", "pool.json"))
    return folder.parent if has_siblings and folder.name.endswith("emb") else folder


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


def find_shards(folder: Path, column: str | None) -> list[Path]:
    """The one family of ``.npy`` files in the folder, or a level below, that ``column`` names.

    There is none if the rows are in the folder's Parquet files.
    """
    families: dict[str, list[Path]] = {}
    inner = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for place in (folder, *inner):
        found: dict[str, list[Path]] = {}
        for path in files_in(place, ".npy"):
            found.setdefault(family(path), []).append(path)
        for name, paths in found.items():
            if place != folder:
                name = place.name if len(found) == 1 else f"{place.name}/{name}"
            families[name if name not in families else f"{name}/"] = paths
    if column in families:
        return families[column]
    kinds = {family(paths[0]) for paths in families.values()}
    tables = [path for path in files_in(folder, *PARQUET_SUFFIXES) if not _describes(path, kinds)]
    lists = list_columns(ParquetTable(tables[:1]).schema) if tables and families else []
    if len(families) + len(lists) > 1:  # labels and ids are no candidates
        families = {name: paths for name, paths in families.items() if npy_header(paths[0]).is_rows}
    if not families:
        return []
    try:
        return families.get(choose([*families, *lists], column, folder, "set of shards"), [])
    except ValueError as error:
        raise ValueError(f"{error} To join files, give a pattern such as '*.npy'.") from None


def _describes(table: Path, families: Collection[str]) -> bool:
    """Other tables may lie beside the shards, so there a name must say what its file is."""
    return family(table) in ("metadata", "meta") or family(table) in families


def open_shards(paths: Sequence[Path], root: Path | None, check_gaps: bool, whole: bool) -> Source:
    """Open shards with the metadata in ``root``. ``whole`` says that none was left out."""
    arrays = [open_npy(path) for path in paths]
    lengths = [array.shape[0] for array in arrays]
    if check_gaps:
        check_no_gaps(paths, lengths, whole)
    source = MappedSource(arrays)
    if root is not None and len({path.parent for path in paths}) == 1:
        source.table = _find_metadata(paths, lengths, root, whole)
    return source


def _find_metadata(
    shards: Sequence[Path], lengths: list[int], root: Path, whole: bool
) -> Table | None:
    """One table for all the shards, or a Parquet file for each."""
    folder = shards[0].parent
    kinds = set(map(family, shards))
    with_rows = (p for p in files_in(folder, ".npy") if family(p) in kinds or npy_header(p).is_rows)
    if whole or list(shards) == list(with_rows):
        for place in (root, root / "metadata", folder):
            for path in files_in(place, *PARQUET_SUFFIXES, ".csv", ".tsv"):
                if path.stem.lower() == "metadata":
                    return open_table(path, sum(lengths), folder)
    paths = files_in(root / "metadata", *PARQUET_SUFFIXES) or [
        path for path in files_in(folder, *PARQUET_SUFFIXES) if _describes(path, kinds)
    ]
    if not paths or (len(paths) == 1 and paths[0].stem.lower() == "metadata"):
        return None
    table = ParquetTable(_partners(shards, paths, whole))
    for path, shard, n_rows in zip(table.lengths, shards, lengths, strict=True):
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
