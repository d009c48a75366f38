"""Dask arrays: on a cluster's workers if there is a client, and on our threads if not.

Blocks do not follow the array's chunks. So a task is given its *home* chunk, which holds most of
its rows and draws it to that chunk's worker, and only the rows that it needs of any other.
"""

import sys
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import dask
import numpy as np

from skdiverse._engine.pools import cluster
from skdiverse._engine.pools.parts import PartedSource, bounds_of, pieces
from skdiverse._engine.pools.sources import BlockFunction, Source, Where, count
from skdiverse._engine.threads import threads

if TYPE_CHECKING:
    from skdiverse._engine.pools.pool import Block

#: Ascending positions in each of some chunks, or None for all of one.
Needs = dict[int, Where | None]

_WINDOW_BYTES = 2**28  # computed at once, without a cluster


class _Fetched(PartedSource):
    """The few rows of a Dask array that are at hand."""

    def __init__(self, layout: tuple, needs: Needs, values: Sequence[np.ndarray]) -> None:
        super().__init__(*layout)
        self._needs, self._values = needs, dict(zip(needs, values, strict=True))

    def read_part(self, part: int, where: Where) -> np.ndarray:
        held, values = self._needs[part], self._values[part]
        if held is None:
            return values[where]
        if isinstance(held, np.ndarray):
            return values[held.searchsorted(np.r_[where])]
        if isinstance(where, np.ndarray):
            return values[where - held.start]
        return values[where.start - held.start : where.stop - held.start]


def _open(
    layout: tuple, needs: Needs, keep: bool, given: tuple, last: cluster.Outcome | None
) -> tuple[Source, Any]:
    """The home chunk comes first. With ``keep``, the other rows travel on the first sweep only."""
    home, *others = given
    if keep and last is not None:
        others = last.source
    return _Fetched(layout, needs, [home, *others]), others if keep else None


def _take(where: Where, chunk: np.ndarray) -> np.ndarray:
    return chunk[where]


class DaskSource(Source):
    def __init__(self, array: Any) -> None:
        self.array = array if array.numblocks[1] == 1 else array.rechunk({1: -1})
        self.shape, self.dtype = (int(array.shape[0]), int(array.shape[1])), array.dtype
        self._layout = self.array.chunks[0], self.shape[1], self.dtype
        self._bounds = bounds_of(self.array.chunks[0])
        self._chunks: list[Any] = []
        self._given_client = self._chunks_client = None
        self._is_persisted = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_given_client": None, "_chunks": [], "_chunks_client": None}

    def on(self, scheduler: Any) -> Source:
        source = copy(self)
        source._given_client = cluster.connect(scheduler, source)
        return source

    @property
    def client(self) -> Any:
        if self._given_client is not None or "distributed" not in sys.modules:
            return self._given_client
        try:
            return sys.modules["distributed"].default_client()
        except ValueError:
            return None

    @property
    def is_remote(self) -> bool:
        return self.client is not None

    def _prepare(self) -> Any:
        """List the chunks, as futures if the workers hold them, and return the client."""
        client = self.client
        if not self._chunks or client is not self._chunks_client:
            array, futures = self.array, {}
            if client is not None:
                # Values inside the graph would be sent again with every pass.
                if any(isinstance(value, np.ndarray) for value in array.dask.values()):
                    with cluster.large_graphs_allowed():
                        array = client.persist(array)
                futures = {f.key: f for f in sys.modules["distributed"].futures_of(array)}
            keys = [key for (key,) in array.__dask_keys__()]
            self._is_persisted = all(key in futures for key in keys)
            chunks = map(futures.get, keys) if self._is_persisted else array.to_delayed().ravel()
            self._chunks, self._chunks_client = list(chunks), client
        return client

    def _lazy_rows(self, part: int, where: Where | None) -> Any:
        chunk = self._chunks[part]
        return chunk if where is None else dask.delayed(partial(_take, where))(chunk)

    def _compute(self, client: Any, lazy: list[Any]) -> Sequence[np.ndarray]:
        if client is not None:
            return client.compute(lazy, sync=True)
        with threads() as n_threads:
            return dask.compute(*lazy, scheduler="threads", num_workers=n_threads)

    def read(self, where: Where) -> np.ndarray:
        out = np.empty((count(where), self.shape[1]), self.dtype)
        if wanted := pieces(self._bounds, where):
            client = self._prepare()
            lazy = [self._lazy_rows(piece.part, piece.rows) for piece in wanted]
            for piece, rows in zip(wanted, self._compute(client, lazy), strict=True):
                out[piece.place] = rows
        return out

    def _needs(self, blocks: Sequence["Block"]) -> tuple[Needs, list[int]]:
        """The rows of consecutive blocks by chunk, and how many they are, most first."""
        first, last = blocks[0].where, blocks[-1].where
        if isinstance(first, slice) and isinstance(last, slice):
            where: Where = slice(first.start, last.stop)
        else:
            where = np.sort(np.concatenate([block.where for block in blocks]))
        wanted = sorted(pieces(self._bounds, where), key=lambda piece: -count(piece.rows))
        return {piece.part: piece.rows for piece in wanted}, [count(p.rows) for p in wanted]

    def run(
        self, function: BlockFunction, blocks: Sequence["Block"], states: Sequence[Any]
    ) -> Iterator[tuple[Any, Any]]:
        client = self._prepare()
        if client is None:
            return self._run_here(function, blocks, states)
        groups = cluster.earlier_tasks(states)
        is_first = not groups
        if is_first:
            size = cluster.blocks_per_task(client, len(blocks))
            homes = [next(iter(self._needs([block])[0])) for block in blocks]
            runs = [list(run) for _, run in groupby(range(len(blocks)), homes.__getitem__)]
            groups = [
                run[start : start + size] for run in runs for start in range(0, len(run), size)
            ]
        tasks = [self._task(group, blocks, is_first) for group in groups]
        return cluster.run_tasks(client, function, blocks, states, tasks)

    def _task(self, numbers: list[int], blocks: Sequence["Block"], is_first: bool) -> cluster.Task:
        needs, sizes = self._needs([blocks[number] for number in numbers])
        home = next(iter(needs))
        needs[home] = None
        keep = self._is_persisted and sum(sizes[1:]) <= sizes[0]
        sent = [home] if keep and not is_first else list(needs)
        lazy = [self._lazy_rows(part, needs[part]) for part in sent]
        return cluster.Task(numbers, partial(_open, self._layout, needs, keep), lazy)

    def _run_here(
        self, function: BlockFunction, blocks: Sequence["Block"], states: Sequence[Any]
    ) -> Iterator[tuple[Any, Any]]:
        block_bytes = len(blocks[0]) * self.shape[1] * self.dtype.itemsize
        with threads() as n_threads:
            size = max(_WINDOW_BYTES // block_bytes, n_threads)
        for start in range(0, len(blocks), size):
            window = blocks[start : start + size]
            needs = self._needs(window)[0]
            lazy = [self._lazy_rows(*need) for need in needs.items()]
            source = _Fetched(self._layout, needs, self._compute(None, lazy))
            at_hand = [replace(block, source=source) for block in window]
            yield from source.run(function, at_hand, states[start : start + size])
            del source, at_hand
