"""Replaces Dask's disk-based shuffles with shuffles that are made of tasks.

In a disk shuffle, *writers* append rows to a partd store, a barrier waits for them, and each
*reader* gets one bucket from the store. The rows do not follow the graph's edges, so a reader would
miss those written in other processes. The replacements have the readers' keys, so their consumers
need no change.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from dask._task_spec import Alias, List, Task, TaskRef, _identity_cast

from mrgraph.runtime.dask.fused import Tasks, dependents_of, key_of, resolve_argument, unfuse
from mrgraph.runtime.dask.hashing import bag_key_hash

# With more pairs of an input and an output partition than this, the shuffle has two stages.
MAX_DIRECT_PAIRS = 1024

# Rows by the number of their output partition. An empty bucket is left out.
_Buckets = dict[int, Any]


class _Kind(NamedTuple):
    """The disk shuffle of one kind of collection."""

    name: str
    # Dask's two functions, and the names of their parameters.
    writer: Any
    writer_parameters: tuple[str, ...]
    reader: Any
    reader_parameters: tuple[str, ...]
    # This takes the writer's arguments, except for the store.
    split: Callable[..., _Buckets]
    concatenate: Callable[[list[Any]], Any]


def without_disk_stores(stores: Sequence[Any], tasks: Tasks) -> Tasks:
    """Returns the graph with the shuffles through these stores replaced.

    The old writers remain, unused. A shuffle of an unfamiliar form is left as it is.
    """
    users = dependents_of(stores, tasks)
    aliases = {key for key in users if isinstance(tasks[key], Alias)}
    parts = unfuse(users, aliases.union(stores), tasks)
    tasks = tasks | parts
    # The readers that wait for the same writers form one shuffle.
    shuffles: dict[tuple[_Kind, Any, Any], dict[Any, int]] = defaultdict(dict)
    for kind in _kinds():
        for key, task in parts.items():
            if call := _arguments(task, kind.reader, kind.reader_parameters):
                store, barrier = key_of(call["store"], tasks), key_of(call["barrier"], tasks)
                if isinstance(call["barrier"], Task):  # It has been fused into its only reader.
                    barrier = ("barrier", key)
                    tasks[barrier] = call["barrier"]
                bucket = resolve_argument(call["bucket"], tasks)
                if store is not None and barrier is not None and not isinstance(bucket, Task):
                    shuffles[kind, store, barrier][key] = bucket
    replacements: Tasks = {}
    for (kind, store, barrier), readers in shuffles.items():
        replacements |= _task_shuffle(kind, store, barrier, readers, tasks)
    return tasks | replacements


def _kinds() -> Iterator[_Kind]:
    """Yields the kinds whose modules are loaded. They are too slow to import for nothing."""
    if bag := sys.modules.get("dask.bag.core"):
        yield _Kind(
            "groupby",
            bag.partition,
            ("grouper", "records", "count", "store", "block_size"),
            bag.collect,
            ("grouper", "bucket", "store", "barrier"),
            _split_records,
            _concatenate_records,
        )
    if frame := sys.modules.get("dask.dataframe.dask_expr._shuffle"):
        yield _Kind(
            "shuffle",
            frame.DiskShuffle._shuffle_group,
            ("frame", "column", "wanted", "store"),
            frame.collect,
            ("store", "bucket", "meta", "barrier"),
            _split_frame,
            _concatenate_frames,
        )


def _arguments(task: Any, function: Any, parameters: Sequence[str]) -> dict[str, Any] | None:
    """Returns a task's arguments by name, if it calls `function` with just these parameters."""
    is_call = isinstance(task, Task) and task.func is function and not task.kwargs
    if is_call and len(task.args) == len(parameters):
        return dict(zip(parameters, task.args, strict=True))
    return None


def _awaited_by(barrier: Any, graph: Tasks) -> Iterator[Any]:
    """Yields the tasks that a barrier waits for, in the order of its arguments."""
    for argument in barrier.args if isinstance(barrier, Task) else ():
        task = resolve_argument(argument, graph)
        if isinstance(task, List) or getattr(task, "func", None) is _identity_cast:
            yield from _awaited_by(task, graph)
        else:
            yield task


def _task_shuffle(
    kind: _Kind, store: Any, barrier: Any, readers: dict[Any, int], graph: Tasks
) -> Tasks:
    """Returns the tasks that replace one shuffle, given the bucket of each of its readers.

    Each writer returns its buckets, and each reader gets its bucket from every writer, in the order
    of the input partitions. In a two-stage shuffle, intermediate tasks first join a group of
    buckets from a group of writers.
    """
    tasks: Tasks = {}

    def add_task(name: str, function: Any, *arguments: Any) -> Any:
        key = (f"{kind.name}-{name}", barrier, len(tasks))
        tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def select_from(sources: Sequence[Any], buckets: Sequence[int]) -> list[Any]:
        return [add_task("split", partial(_select, buckets), source) for source in sources]

    writers = []
    # `dask.graph_manipulation.bind` delays a shuffle by giving its store a dependency.
    awaited = list(map(TaskRef, graph[store].dependencies))
    for writer in _awaited_by(graph[barrier], graph):
        call = _arguments(writer, kind.writer, kind.writer_parameters)
        if not call or key_of(call.pop("store"), graph) != store:
            return {}
        split = partial(_call_with_first, len(call), kind.split)
        writers.append(add_task("part", split, *call.values(), *awaited))
    if not writers:
        return {}
    is_direct = len(writers) * len(readers) <= MAX_DIRECT_PAIRS
    width = len(readers) if is_direct else math.isqrt(len(readers))
    join = partial(_join, kind.concatenate)
    for keys in _chunks(sorted(readers, key=readers.__getitem__), width):
        sources = writers
        if not is_direct and width > 1:
            buckets = [readers[key] for key in keys]
            sources = [
                add_task("join", join, *select_from(group, buckets))
                for group in _chunks(writers, width)
            ]
        for key in keys:
            joined = Task(None, join, *select_from(sources, [readers[key]]))
            call = _arguments(graph[key], kind.reader, kind.reader_parameters)
            assert call
            call |= {"store": Task(None, _Store, joined), "barrier": None}
            tasks[key] = Task(key, kind.reader, *call.values())
    return tasks


def _chunks(items: Sequence[Any], length: int) -> list[Sequence[Any]]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _call_with_first(count: int, function: Callable[..., _Buckets], *arguments: Any) -> _Buckets:
    return function(*arguments[:count])


class _Store:
    """Buckets, with the method that Dask's readers call on a disk store."""

    def __init__(self, buckets: _Buckets) -> None:
        self._buckets = buckets

    def get(self, bucket: int, **_: Any) -> Any:
        return self._buckets.get(bucket, [])

    def drop(self) -> None:
        """A reader calls this if it fails."""


def _select(buckets: Sequence[int], source: _Buckets) -> _Buckets:
    return {bucket: source[bucket] for bucket in buckets if bucket in source}


def _join(concatenate: Callable[[list[Any]], Any], *sources: _Buckets) -> _Buckets:
    pieces = defaultdict(list)
    for source in sources:
        for bucket, piece in source.items():
            pieces[bucket].append(piece)
    return {bucket: concatenate(found) for bucket, found in pieces.items()}


def _split_records(grouper: Any, records: Any, count: int, block_size: int) -> _Buckets:
    from dask.bag.core import groupby

    buckets: _Buckets = {}
    for key, group in groupby(grouper, records).items():
        buckets.setdefault(bag_key_hash(key) % count, []).extend(group)
    return buckets


def _concatenate_records(pieces: list[list[Any]]) -> list[Any]:
    return [record for piece in pieces for record in piece]


def _split_frame(frame: Any, column: Any, wanted: Any) -> _Buckets:
    """Splits a frame by its column of partition numbers, and keeps the wanted partitions."""
    wanted = set(wanted)
    rows_by_bucket = frame.groupby(column).indices
    return {int(n): frame.take(rows) for n, rows in rows_by_bucket.items() if n in wanted}


def _concatenate_frames(pieces: list[Any]) -> Any:
    from dask.dataframe.core import _concat

    return _concat(pieces)
