import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skdiverse.curation.review import store as store_module
from skdiverse.curation.review.store import ConflictError, Store

ACTIONS = st.dictionaries(st.sampled_from([1, 2, "1", "'; --"]), st.integers(0, 2), min_size=1)


@given(st.lists(st.none() | ACTIONS, max_size=12))
def test_undo_walks_back_through_the_states(steps):
    store, states = Store(None), [{}]
    for step in steps:
        if step is None:
            assert (store.undo("task", "a") is None) == (len(states) == 1)
            states = states[:-1] or [{}]
        else:
            store.record("task", step, "a")
            if {**states[-1], **step} != states[-1]:
                states.append({**states[-1], **step})
        assert store.values("task") == states[-1]
        assert store.count("task") == len(states[-1])


def test_the_file_keeps_who_and_when_even_of_undone_decisions(tmp_path):
    store = Store(tmp_path)
    store.record("task", {np.int64(3): {"crop": np.array([1, 2])}}, "a")
    store.record("task", {3: None}, "a")
    store.undo("task", "a")
    first, second = Store(tmp_path).history("task")
    assert (first.item, first.value, first.reviewer, first.undone) == (
        3,
        {"crop": [1, 2]},
        "a",
        None,
    )
    assert datetime.now(UTC) - datetime.fromisoformat(first.time) < timedelta(hours=1)
    assert second.undone >= second.time


def test_reviewers_neither_overwrite_nor_undo_each_other():
    store = Store(None)
    store.record("task", {1: True}, "a")
    with pytest.raises(ConflictError, match="a has already"):
        store.record("task", {2: True, 1: False}, "b")
    assert store.undo("task", "b") is None
    assert store.values("task") == {1: True}
    store.record("task", {1: False}, "b", overrule=True)
    assert store.decisions("task", [1, 2])[1].reviewer == "b"


def test_concurrent_reviewers_share_out_the_items(tmp_path):
    def review(name):
        store = Store(tmp_path)
        for _ in range(10):
            with store.transaction():
                [item] = store.claim("task", set(range(99)) - set(store.values("task")), name, 1)
            store.record("task", {item: name}, name)

    store = Store(tmp_path)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(review, "abcd"))
    assert sorted(store.values("task").values()) == sorted("abcd" * 10)


def test_claims_lapse(monkeypatch):
    store = Store(None)
    assert store.claim("task", range(5), "a", 2) == [0, 1]
    monkeypatch.setattr(store_module, "CLAIM_SECONDS", -1)
    assert store.claim("task", range(5), "b", 2) == [2, 3]
    assert store.claim("task", range(5), "c", 2) == [2, 3]


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "review.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="newer"):
        Store(tmp_path)
    (tmp_path / "review.sqlite").write_bytes(b"not a database" * 99)
    with pytest.raises(OSError, match=r"review\.sqlite"):
        Store(tmp_path)
