"""Passes on the workers of a Dask cluster.

A task runs a few consecutive blocks. Their states stay in its result, on the worker, and only
their summaries are fetched. Nothing is scattered, so the scheduler can redo any lost task.
"""

import pickle
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from skdiverse._engine.extras import require
from skdiverse._engine.pools.allocator import reusing_memory
from skdiverse._engine.pools.sources import BlockFunction, Source, Where
from skdiverse._engine.threads import threads

if TYPE_CHECKING:
    from skdiverse._engine.pools.pool import Block

_TASKS_PER_THREAD = 3
_MOST_BLOCKS = 8  # in a task
_MOST_INLINE = 2**24  # bytes, over all tasks of a pass

_settings_lock = threading.Lock()  # Dask's settings are global
_opening_lock = threading.Lock()


class Held(NamedTuple):
    """Stands in for the states of a task's blocks."""

    outcome: Any  #: the future of an `Outcome`


class Outcome(NamedTuple):
    states: dict[int, Any]  #: by block number
    summaries: list[Any]
    source: Any  #: whatever the blocks' source keeps for the next sweep


class Task(NamedTuple):
    numbers: list[int]  #: of its blocks
    #: Called on the worker with ``needs`` and the last `Outcome`; gives ``(source, kept)``.
    open: Callable[..., tuple[Source, Any]]
    needs: list[Any]  #: futures or delayed values


def blocks_per_task(client: Any, n_blocks: int) -> int:
    """Few enough to keep every worker busy, and enough to make light work for the scheduler."""
    n_threads = max(sum(client.nthreads().values()), 1)
    return min(max(n_blocks // (_TASKS_PER_THREAD * n_threads), 1), _MOST_BLOCKS)


def earlier_tasks(states: Sequence[Any]) -> list[list[int]]:
    """The blocks of each task of the last sweep, which stay together; none on a first sweep."""
    tasks: dict[int, list[int]] = {}
    if all(isinstance(state, Held) for state in states):
        for number, state in enumerate(states):
            tasks.setdefault(id(state), []).append(number)
    return list(tasks.values())


def _unwrap(value: Any) -> Any:
    return value


@contextmanager
def large_graphs_allowed() -> Iterator[None]:
    """Dask advises scattering large values, but a scattered value is lost with its worker."""
    settings = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
    with _settings_lock, require("dask", extra="dask").config.set(settings):
        yield


class Parcel:
    """A value for many tasks, packed so that the scheduler never opens it."""

    def __init__(self, client: Any, value: Any) -> None:
        self._client, self._future = client, None
        self._packed = require("cloudpickle", extra="dask").dumps(value)

    def for_tasks(self, n_tasks: int) -> Any:
        """The bytes or, if they are many, a future of them, which draws tasks to one worker."""
        if self._future is None and len(self._packed) * n_tasks > _MOST_INLINE:
            with large_graphs_allowed():
                key = f"parcel-{uuid4().hex}"
                self._future = self._client.submit(_unwrap, self._packed, key=key)
        return self._packed if self._future is None else self._future


def run_tasks(
    client: Any,
    function: BlockFunction,
    blocks: Sequence["Block"],
    states: Sequence[Any],
    tasks: Sequence[Task],
) -> Iterator[tuple[Any, Any]]:
    """`Source.run` on a cluster."""
    delayed, token = require("dask", extra="dask").delayed, uuid4().hex
    job = Parcel(client, (function, blocks[0].steps)).for_tasks(len(tasks))
    graph = []
    for i, task in enumerate(tasks):
        first = states[task.numbers[0]]
        last = first.outcome if isinstance(first, Held) else None
        given = {} if last is not None else {number: states[number] for number in task.numbers}
        bare = {n: replace(blocks[n], source=None, steps=()) for n in task.numbers}  # type: ignore[arg-type]
        # In a partial, arguments are hidden from Dask, which would search and rebuild them.
        work = delayed(partial(_work, task.open, bare, given))
        outcome = work(job, last, *task.needs, dask_key_name=(f"blocks-{token}", i))
        graph += [outcome, delayed(_report)(outcome, dask_key_name=(f"summaries-{token}", i))]
    with large_graphs_allowed():
        futures = deque(client.compute(graph))
    del graph
    while futures:
        held, report = Held(futures.popleft()), futures.popleft()
        has_state, summaries = report.result()
        for summary in summaries:
            yield held if has_state else None, summary


def _work(
    open_source: Callable[..., tuple[Source, Any]],
    blocks: dict[int, "Block"],
    states: dict[int, Any],
    job: bytes,
    last: Outcome | None,
    *needs: Any,
) -> Outcome:
    function, steps = pickle.loads(job)
    source, kept = open_source(needs, last)
    new, summaries = {}, []
    with threads(1), reusing_memory():
        for number, block in blocks.items():
            state = (states if last is None else last.states)[number]
            new[number], summary = function(replace(block, source=source, steps=steps), state)
            summaries.append(summary)
    return Outcome(new, summaries, kept)


def _report(outcome: Outcome) -> tuple[bool, list[Any]]:
    return any(state is not None for state in outcome.states.values()), outcome.summaries


@lru_cache(maxsize=2)
def _slot(name: str) -> list[Source]:
    """Where a worker keeps a source, with its maps and decoded rows, from task to task."""
    return []


def _open_files(name: str, needs: tuple[bytes], last: Outcome | None) -> tuple[Source, None]:
    with _opening_lock:
        if not (slot := _slot(name)):
            slot.append(pickle.loads(needs[0]))
    return slot[0], None


def connect(scheduler: Any, owner: object) -> Any:
    """A client as it is, or one for an address, which closes with ``owner``."""
    if not isinstance(scheduler, str):
        if not hasattr(scheduler, "submit"):
            raise ValueError(f"scheduler must be an address or a Dask Client, not {scheduler!r}.")
        return scheduler
    client = require("distributed", extra="dask").Client(scheduler, set_as_default=False)
    weakref.finalize(owner, client.close)
    return client


class ClusterSource(Source):
    """Files that this machine and every worker can open by the same path."""

    def __init__(self, source: Source, scheduler: Any) -> None:
        self.source, self.client = source, connect(scheduler, self)
        self.shape, self.dtype, self.is_sparse = source.shape, source.dtype, source.is_sparse
        self.table, self.attrs = source.table, source.attrs
        self._parcel, self._open = Parcel(self.client, source), partial(_open_files, uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        """A connection does not pickle, so another process reads the files itself."""
        return _unwrap, (self.source,)

    @property
    def is_remote(self) -> bool:
        return True

    @property
    def values_per_row(self) -> int:
        return self.source.values_per_row

    def on(self, scheduler: Any) -> Source:
        return self.source.on(scheduler)

    def read(self, where: Where) -> Any:
        return self.source.read(where)

    def run(
        self, function: BlockFunction, blocks: Sequence["Block"], states: Sequence[Any]
    ) -> Iterator[tuple[Any, Any]]:
        groups = earlier_tasks(states)
        if not groups:
            size, numbers = blocks_per_task(self.client, len(blocks)), list(range(len(blocks)))
            groups = [numbers[start : start + size] for start in numbers[::size]]
        needs = [self._parcel.for_tasks(len(groups))]
        tasks = [Task(group, self._open, needs) for group in groups]
        return run_tasks(self.client, function, blocks, states, tasks)
