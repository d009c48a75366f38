"""Reading lists of keywords, and tables that give a number for each word."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse


def folded(word: Any) -> str:
    return " ".join(str(word).lower().split())


def occurrences(rows: Iterable[Iterable[str]]) -> tuple[list[str], sparse.csr_array]:
    """The distinct keywords, and which rows have each. A missing row has none."""
    lists: list[Any] = list(rows)
    mentions = list(chain.from_iterable(lists)) if set(map(type, lists)) == {list} else [None]
    if set(map(type, mentions)) != {str}:  # only unusual input is looked at row by row
        lists = [_keywords(row, number) for number, row in enumerate(lists)]
        mentions = list(chain.from_iterable(lists))
    column_of: dict[str, int] = {}
    by_spelling = {
        word: column_of.setdefault(folded(word), len(column_of)) for word in dict.fromkeys(mentions)
    }
    columns = np.fromiter(map(by_spelling.__getitem__, mentions), np.intp, len(mentions))
    ends = np.fromiter(chain([0], map(len, lists)), np.intp).cumsum()
    stored = np.ones(len(columns), bool), columns, ends
    occurs = sparse.csr_array(stored, shape=(len(lists), len(column_of)))
    occurs.sum_duplicates()
    return list(column_of), occurs.astype(int)


def _keywords(row: Any, number: int) -> list[str]:
    is_missing = row is None or (isinstance(row, float) and np.isnan(row))
    words = [] if is_missing else list(row) if isinstance(row, Iterable) else [row]
    if isinstance(row, str) or not all(isinstance(word, str) for word in words):
        raise ValueError(f"Row {number} must be a list of keywords, not {row!r:.60}.")
    return words


def word_table(table: Any, name: str, published: str, merge: Callable) -> dict[str, float]:
    """A number for each folded word. Spellings that fold alike are merged."""
    if hasattr(table, "columns"):
        column_of = {folded(column): column for column in table.columns}
        chosen = [column_of.get("word"), column_of.get(published)]
        chosen = list(table.columns) if None in chosen else chosen
        if len(chosen) != 2:
            raise ValueError(
                f"{name} has the columns {chosen}. Give just two: the word, then the number."
            )
        pairs = zip(table[chosen[0]], table[chosen[1]], strict=True)
    elif hasattr(table, "items"):
        pairs = table.items()
    else:
        raise ValueError(f"{name} must be a dict, Series or DataFrame; see pandas.read_csv.")
    values: dict[str, list[float]] = {}
    for word, value in pairs:
        try:
            number = np.nan if value is None else float(value)
        except (TypeError, ValueError):
            raise ValueError(f"{name} gives {word!r} the value {value!r}, not a number.") from None
        if isinstance(word, str) and not np.isnan(number):
            values.setdefault(folded(word), []).append(number)
    return {word: found[0] if len(found) == 1 else merge(found) for word, found in values.items()}
