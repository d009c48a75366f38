"""Append rows to a folder of shards, so that a kill at any moment loses only the latest ones."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.files import replacing

SHARD_ROWS = 50_000


class ShardWriter:
    """Writes the layout that `load_pool` reads.

    The last shard is rewritten at each `save` until it is full, so the shards are the same
    however often a run is interrupted. Its array is replaced before its table, and rows count
    only once the table has them.
    """

    def __init__(self, folder: Path) -> None:
        self._parquet = require("pyarrow.parquet", extra="images")
        self._folder = folder
        self._number = 0
        while self._table_path(self._number + 1).exists():
            self._number += 1
        self._rows: list[np.ndarray] = []
        self._records: list[dict[str, Any]] = []
        if self._table_path(self._number).exists():
            self._records = self._parquet.read_table(self._table_path(self._number)).to_pylist()
            self._rows = list(np.load(self._array_path(self._number))[: len(self._records)])
        self._unsaved = False

    def drop_uncounted_rows(self) -> None:
        """Undo what a run that was killed between an array and its table left behind."""
        self._array_path(self._number + 1).unlink(missing_ok=True)
        self._unsaved = True
        self.save()

    def __len__(self) -> int:
        return self._number * SHARD_ROWS + len(self._records)

    def saved_records(self) -> Iterator[dict[str, Any]]:
        """Yield the metadata of every row on disk, as dicts."""
        for number in range(self._number + bool(self._records)):
            yield from self._parquet.read_table(self._table_path(number)).to_pylist()

    def append(self, row: np.ndarray, record: dict[str, Any]) -> None:
        if len(self._records) >= SHARD_ROWS:
            self.save()
            self._number, self._rows, self._records = self._number + 1, [], []
        self._unsaved = True
        self._rows.append(row)
        self._records.append(record)

    def save(self) -> None:
        if not self._unsaved or not self._records:
            return
        import pyarrow

        array, table = self._array_path(self._number), self._table_path(self._number)
        for path in (array, table):
            path.parent.mkdir(exist_ok=True)
            for leftover in path.parent.glob(".*.tmp.*"):  # of a killed run
                leftover.unlink()
        with replacing(array) as draft:
            np.save(draft, np.stack(self._rows[: len(self._records)]))
        with replacing(table) as draft:
            self._parquet.write_table(pyarrow.Table.from_pylist(self._records), draft)
        self._unsaved = False

    def save_attrs(self, attrs: dict[str, Any]) -> None:
        with replacing(self._folder / "pool.json") as draft:
            draft.write_text(json.dumps(attrs, indent=2), encoding="utf-8")

    def _array_path(self, number: int) -> Path:
        return self._folder / "img_emb" / f"img_emb_{number}.npy"

    def _table_path(self, number: int) -> Path:
        return self._folder / "metadata" / f"metadata_{number}.parquet"
