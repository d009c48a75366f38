"""Tables with a line for each row of a pool, read only where they are asked for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.formats.cells import typed
from skdiverse._engine.formats.tables import read_table
from skdiverse._engine.pools.parts import bounds_of, pieces
from skdiverse._engine.pools.sources import Table, Where

PARQUET_SUFFIXES = (".parquet", ".pq")


class Columns:
    """Columns in memory, or one-dimensional arrays in a file."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns, self.names = columns, list(columns)

    def __len__(self) -> int:
        return len(self.columns[self.names[0]]) if self.names else 0

    def read(self, where: Where, names: list[str]) -> Any:
        pandas = require("pandas", extra="io")
        return pandas.DataFrame({name: _decoded(self.columns[name][where]) for name in names})


def _decoded(values: Any) -> Any:
    if isinstance(values, np.ndarray) and len(values) and isinstance(values[0], bytes):
        return [value.decode(errors="backslashreplace") for value in values]
    return values


@contextmanager
def parquet_file(path: Path) -> Iterator[Any]:
    parquet, arrow = require("pyarrow.parquet", extra="io"), require("pyarrow", extra="io")
    try:
        # With a buffer, a large row group is read a page at a time.
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except FileNotFoundError:
        raise
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error


class ParquetTable:
    """Parquet files, end to end. Only the row groups and columns that are needed are read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.groups: list[tuple[Path, int]] = []
        self.group_lengths: list[int] = []
        self.lengths, self.schemas = {}, {}
        for path in paths:
            with parquet_file(path) as file:
                self.lengths[path], self.schemas[path] = file.metadata.num_rows, file.schema_arrow
                absolute = path.absolute()
                for group in range(file.num_row_groups):
                    self.groups.append((absolute, group))
                    self.group_lengths.append(file.metadata.row_group(group).num_rows)
            if odd := set(self.schemas[path].names) ^ set(self.schemas[paths[0]].names):
                raise ValueError(f"{path} and {paths[0]} differ in the column {min(odd)!r}.")
        self.schema = self.schemas[paths[0]]
        self.names: list[str] = list(self.schema.names)
        self._bounds = bounds_of(self.group_lengths)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def read(self, where: Where, names: list[str]) -> Any:
        require("pandas", extra="io")
        arrow = require("pyarrow", extra="io")
        wanted, tables = pieces(self._bounds, where), []
        for piece in wanted:
            path, group = self.groups[piece.part]
            with parquet_file(path) as file:
                table = file.read_row_group(group, names, use_threads=False).select(names)
                is_cut = isinstance(piece.rows, slice)
                tables.append(table[piece.rows] if is_cut else table.take(piece.rows))
        if not tables:
            tables = [self.schema.empty_table().select(names)]
        table = arrow.concat_tables(tables, promote_options="permissive")
        if wanted and isinstance(wanted[0].place, np.ndarray):
            table = table.take(np.argsort(np.concatenate([piece.place for piece in wanted])))
        # Integer ids with gaps would lose digits as floats.
        return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def open_table(metadata: Any, n_rows: int, pool_name: object) -> Table:
    """A file or DataFrame with a line for each row."""
    table: Columns | ParquetTable
    if isinstance(metadata, Path) and metadata.suffix.lower() in PARQUET_SUFFIXES:
        table = ParquetTable([metadata])
    elif isinstance(metadata, Path):
        table = Columns(typed(read_table(metadata), metadata))
    elif hasattr(metadata, "iloc") and hasattr(metadata, "columns"):
        levels = [name for name in metadata.index.names if name not in (None, *metadata.columns)]
        frame = metadata.reset_index(levels) if levels else metadata
        # As NumPy arrays, integer ids with gaps would lose digits.
        table = Columns({str(name): values.array for name, values in frame.items()})
    elif hasattr(metadata, "columns"):
        table = Columns({str(name): metadata[name].to_numpy() for name in metadata.columns})
    else:
        raise ValueError(f"metadata must be a path or a DataFrame, not {type(metadata).__name__}.")
    check_length(
        metadata if isinstance(metadata, Path) else "metadata", len(table), pool_name, n_rows
    )
    return table


def check_length(name: object, n_lines: int, pool_name: object, n_rows: int) -> None:
    if n_lines != n_rows:
        raise ValueError(f"{name} describes {n_lines:,} rows, but {pool_name} has {n_rows:,}.")
