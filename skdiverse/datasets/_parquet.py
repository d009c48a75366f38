"""Parquet files in which one column holds each row as a list."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.pools.scratch import DecodedSource
from skdiverse._engine.pools.sources import check_layout
from skdiverse.datasets._choices import choose
from skdiverse.datasets._metadata import ParquetTable, parquet_file

_BATCH_VALUES = 2**20


def _value_dtype(kind: Any) -> np.dtype | None:
    """The dtype of a list column's values, if they are numbers."""
    types = require("pyarrow", extra="io").types
    kind = getattr(kind, "storage_type", kind)  # a tensor column is stored as lists
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        values = kind.value_type
        if types.is_floating(values) or types.is_integer(values):
            return np.dtype(values.to_pandas_dtype())
    return None


def list_columns(schema: Any) -> list[str]:
    return [field.name for field in schema if _value_dtype(field.type) is not None]


class ParquetSource(DecodedSource):
    """Each row group is a part. The other columns, but for lists of numbers, are the metadata."""

    def __init__(self, paths: Sequence[Path], column: str | None) -> None:
        self.table = self.files = table = ParquetTable(paths)
        place = paths[0] if len(paths) == 1 else paths[0].parent
        lists = list_columns(table.schema)
        self.column = choose(lists, column, place, "column with a list of numbers in each row")
        table.names = [name for name in table.names if name not in lists]
        dtypes = set()
        for path, schema in table.schemas.items():
            if (dtype := _value_dtype(schema.field(self.column).type)) is not None:
                dtypes.add(dtype)
            elif table.lengths[path]:
                raise ValueError(f"Column {self.column!r} of {path} holds no lists of numbers.")
        self.content = f"the rows of {place}"
        super().__init__(table.group_lengths, self._first_width(), np.result_type(*dtypes))
        check_layout(self.shape, self.dtype, place)

    def _lists(self, part: int, batch_size: int) -> Iterator[Any]:
        path, group = self.files.groups[part]
        with parquet_file(path) as file:
            for batch in file.iter_batches(batch_size, [group], [self.column], use_threads=False):
                yield getattr(batch[0], "storage", batch[0])

    def _first_width(self) -> int:
        for part in np.flatnonzero(self.files.group_lengths).tolist():
            for lists in self._lists(part, 256):
                return int(lists.value_lengths().fill_null(0).to_numpy().max())
        return 0

    def decode(self, part: int) -> Iterator[np.ndarray]:
        (path, group), width = self.files.groups[part], self.shape[1]
        row = self.bounds[part] - self.bounds[part - group]
        for lists in self._lists(part, max(_BATCH_VALUES // width, 1)):
            widths, values = lists.value_lengths().fill_null(0).to_numpy(), lists.flatten()
            if (widths != width).any():
                odd = (widths != width).argmax()
                raise ValueError(
                    f"Row {row + odd} of {path} has {widths[odd]} values in {self.column!r}, "
                    f"where others have {width}."
                )
            if values.null_count:
                odd = values.is_null().index(True).as_py() // width
                raise ValueError(f"Row {row + odd} of {path} lacks a value in {self.column!r}.")
            yield values.to_numpy()
            row += len(lists)
