"""Append rows to a folder of shards, so that a kill at any moment loses only the latest ones."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.files import replacing

SHARD_ROWS = 50_000


class ShardWriter:
    """Writes the layout that `load_pool` reads.

    Each run starts a shard of its own, since a program may have the earlier ones mapped, and
    Windows then refuses to replace them. The open shard is rewritten at each `save` until it is
    full. Its array is replaced before its table, and rows count only once the table has them.
    """

    def __init__(self, folder: Path) -> None:
        self._parquet = require("pyarrow.parquet", extra="images")
        self._folder = folder
        self._lengths: list[int] = []  # of the closed shards
        while (table := self._table_path(len(self._lengths))).exists():
            self._lengths.append(self._parquet.read_metadata(table).num_rows)
        self._rows: list[np.ndarray] = []
        self._records: list[dict[str, Any]] = []
        self._n_saved = 0
        self._undo_killed_save()

    def _undo_killed_save(self) -> None:
        for part in ("img_emb", "metadata"):
            for draft in (self._folder / part).glob(".*.tmp.*"):
                draft.unlink()
        self._array_path(len(self._lengths)).unlink(missing_ok=True)
        if self._lengths:
            path = self._array_path(len(self._lengths) - 1)
            if len(rows := np.load(path)) > self._lengths[-1]:
                with replacing(path) as draft:
                    np.save(draft, rows[: self._lengths[-1]])

    def __len__(self) -> int:
        return sum(self._lengths) + len(self._records)

    def earlier_records(self) -> Iterator[dict[str, Any]]:
        """Yield the metadata of each row in the closed shards."""
        for number in range(len(self._lengths)):
            yield from self._parquet.read_table(self._table_path(number)).to_pylist()

    def append(self, row: np.ndarray, record: dict[str, Any]) -> None:
        if len(self._records) >= SHARD_ROWS:
            self.save()
            closed = [*self._lengths, len(self._records)]
            self._lengths, self._rows, self._records, self._n_saved = closed, [], [], 0
        self._rows.append(row)
        self._records.append(record)

    def save(self) -> None:
        import pyarrow

        if self._n_saved == len(self._records):
            return
        array, table = self._array_path(len(self._lengths)), self._table_path(len(self._lengths))
        array.parent.mkdir(exist_ok=True)
        table.parent.mkdir(exist_ok=True)
        with replacing(array) as draft:
            np.save(draft, np.stack(self._rows[: len(self._records)]))
        with replacing(table) as draft:
            self._parquet.write_table(pyarrow.Table.from_pylist(self._records), draft)
        self._n_saved = len(self._records)

    def _array_path(self, number: int) -> Path:
        return self._folder / "img_emb" / f"img_emb_{number}.npy"

    def _table_path(self, number: int) -> Path:
        return self._folder / "metadata" / f"metadata_{number}.parquet"
