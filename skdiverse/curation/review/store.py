"""Every decision that people made in a project, with who made it and when, in SQLite."""

from __future__ import annotations

import getpass
import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

Item = int | str

FILE_NAME = "review.sqlite"
FORMAT_VERSION = 1
CLAIM_SECONDS = 600

# `item` has no declared type, so that integers and text both come back as they went in.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS actions (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL, reviewer TEXT NOT NULL,
    time TEXT NOT NULL, undone TEXT);
CREATE TABLE IF NOT EXISTS decisions (
    action INTEGER NOT NULL REFERENCES actions, task TEXT NOT NULL, item NOT NULL,
    value TEXT NOT NULL, live INTEGER NOT NULL DEFAULT 1, PRIMARY KEY (action, item));
CREATE INDEX IF NOT EXISTS live_decisions ON decisions (task, item, action, value) WHERE live;
CREATE TABLE IF NOT EXISTS claims (
    task TEXT NOT NULL, item NOT NULL, reviewer TEXT NOT NULL, expires REAL NOT NULL,
    PRIMARY KEY (task, item));
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_AMONG = "AND item IN (SELECT value FROM json_each(?))"
_to_json = json.JSONEncoder(sort_keys=True, default=lambda array: array.tolist()).encode


class Decision(NamedTuple):
    """What was decided about one item. Times are ISO 8601, in UTC."""

    item: Item
    value: Any
    reviewer: str
    time: str
    undone: str | None


class ConflictError(ValueError):
    """Another reviewer has already decided an item differently."""


class Store:
    """An append-only log of decisions, shared by threads and processes.

    A *task* is a kind of question, an *item* the thing asked about, and a value anything that
    JSON holds. An *action* is the decisions of one `record` call, which `undo` takes back
    together. Nothing is deleted: an item's value is its latest decision that still stands.

    Parameters
    ----------
    project : path or None
        An existing folder, which gets the file ``review.sqlite``. None keeps it in memory.

    Examples
    --------
    >>> store = Store(None)
    >>> store.record("sharp", {7: True, 8: False}, "first reviewer")
    >>> store.record("sharp", {8: True}, "first reviewer")
    >>> store.undo("sharp", "first reviewer")
    ('sharp', {8: True})
    >>> store.values("sharp")
    {7: True, 8: False}
    """

    def __init__(self, project: str | os.PathLike[str] | None) -> None:
        path = ":memory:" if project is None else Path(project) / FILE_NAME
        self._lock = threading.RLock()
        try:
            self._db = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            self.close = weakref.finalize(self, self._db.close)
            [(version,)] = self._query("PRAGMA user_version")
            if version > FORMAT_VERSION:
                raise ValueError(f"{path} is from a newer skdiverse (format {version}).")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")  # a commit survives a power cut
            if version == 0:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise OSError(f"Cannot open {path}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the calls inside the block one step, which is on disk when the block ends."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def record(
        self, task: str, values: Mapping[Any, Any], reviewer: str, *, overrule: bool = False
    ) -> None:
        """Save ``{item: value}`` as one action. Saving the same again changes nothing.

        If another reviewer decided one of the items differently, `ConflictError` is raised
        and nothing is saved, unless `overrule` is set.
        """
        if not reviewer.strip():
            raise ValueError("A decision needs the name of its reviewer.")
        texts = {_plain(item): _to_json(value) for item, value in values.items()}
        with self.transaction():
            for item, earlier in self.decisions(task, texts).items():
                if _to_json(earlier.value) == texts[item]:
                    del texts[item]
                elif earlier.reviewer != reviewer and not overrule:
                    raise ConflictError(
                        f"{earlier.reviewer} has already decided {task} {item} differently."
                    )
            if not texts:
                return
            action = self._db.execute(
                "INSERT INTO actions (task, reviewer, time) VALUES (?, ?, ?)",
                (task, reviewer, _now()),
            ).lastrowid
            self._db.executemany(
                "INSERT INTO decisions (action, task, item, value) VALUES (?, ?, ?, ?)",
                [(action, task, item, text) for item, text in texts.items()],
            )

    def undo(self, tasks: str | Iterable[str], reviewer: str) -> tuple[str, dict[Any, Any]] | None:
        """Take back the reviewer's last action in `tasks`; return its task and its values."""
        with self.transaction():
            last = self._query(
                "SELECT id, task FROM actions WHERE reviewer = ? AND undone IS NULL "
                "AND task IN (SELECT value FROM json_each(?)) ORDER BY id DESC LIMIT 1",
                reviewer,
                _to_json([tasks] if isinstance(tasks, str) else list(tasks)),
            )
            if not last:
                return None
            [(action, task)] = last
            self._query("UPDATE actions SET undone = ? WHERE id = ?", _now(), action)
            self._query("UPDATE decisions SET live = 0 WHERE action = ?", action)
            found = self._query("SELECT item, value FROM decisions WHERE action = ?", action)
        return task, {item: json.loads(text) for item, text in found}

    def values(self, task: str, items: Iterable[Any] | None = None) -> dict[Any, Any]:
        """Return ``{item: value}`` for the decided ``items``, or all, in the order of deciding."""
        among = () if items is None else (_to_json(list(map(_plain, items))),)
        found = self._query(
            "SELECT item, value, max(action) AS latest FROM decisions WHERE task = ? AND live "
            f"{_AMONG if among else ''} GROUP BY item ORDER BY latest, item",
            task,
            *among,
        )
        return dict(zip([row[0] for row in found], _parsed_values(found), strict=True))

    def decisions(self, task: str, items: Iterable[Any]) -> dict[Any, Decision]:
        """Return the standing decision about each of `items` that has one."""
        found = self._query(
            "SELECT item, value, reviewer, time FROM decisions AS d JOIN actions ON action = id "
            f"WHERE d.task = ? AND live {_AMONG} ORDER BY action",
            task,
            _to_json(list(items)),
        )
        return {
            item: Decision(item, value, reviewer, when, None)
            for (item, _, reviewer, when), value in zip(found, _parsed_values(found), strict=True)
        }

    def count(self, task: str) -> int:
        """Return the number of decided items."""
        sql = "SELECT count(DISTINCT item) FROM decisions WHERE task = ? AND live"
        return int(self._query(sql, task)[0][0])

    def history(self, task: str) -> list[Decision]:
        """Return every decision, oldest first, with those that were changed or undone."""
        found = self._query(
            "SELECT item, value, reviewer, time, undone FROM decisions AS d "
            "JOIN actions ON action = id WHERE d.task = ? ORDER BY action, item",
            task,
        )
        return [Decision(item, json.loads(text), *rest) for item, text, *rest in found]

    def claim(self, task: str, items: Iterable[Any], reviewer: str, n: int) -> list[Any]:
        """Reserve the first `n` of `items` that no other reviewer holds, and return them.

        This replaces the reviewer's earlier claims in the task. Claims lapse after ten
        minutes, so that a closed tab holds nothing back.
        """
        now = time.time()
        with self.transaction():
            self._query(
                "DELETE FROM claims WHERE task = ? AND (reviewer = ? OR expires < ?)",
                task,
                reviewer,
                now,
            )
            held = {row[0] for row in self._query("SELECT item FROM claims WHERE task = ?", task)}
            free = list(islice((item for item in map(_plain, items) if item not in held), n))
            self._db.executemany(
                "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)",
                [(task, item, reviewer, now + CLAIM_SECONDS) for item in free],
            )
        return free

    def setting(self, name: str) -> Any:
        """Return what `save_setting` saved under `name`, or None."""
        found = self._query("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(found[0][0]) if found else None

    def save_setting(self, name: str, value: Any) -> None:
        """Save a piece of a task's state that is no decision."""
        self._query("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, _to_json(value))

    def _query(self, sql: str, *parameters: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()


def login_name() -> str:
    """The default name of a reviewer."""
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # a container's user may have no name
        return "unknown"


def _plain(item: Any) -> Item:
    """SQLite would store a numpy integer as a blob."""
    return item if isinstance(item, str) else item.__index__()


def _parsed_values(found: list[Any]) -> list[Any]:
    """The second column of a query's rows, in one parse rather than thousands."""
    return list(json.loads(f"[{','.join([row[1] for row in found])}]"))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
