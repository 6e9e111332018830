"""Dask's default shuffles go through a local disk, which hosts do not share. These use tasks.

Each function returns tasks to lay over the graph, under the keys that their consumers know.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from dask._task_spec import Alias, Task, TaskRef

from mrgraph.runtime.dask.fused import Tasks, calls_of, literal

# Past this many pairs of an input and an output partition, records travel in two stages.
DIRECT_PAIRS = 1024


def for_dataframes(expression: Any) -> Tasks:
    tasks: Tasks = {}
    if kinds := sys.modules.get("dask.dataframe.dask_expr._shuffle"):
        for on_disk in expression.find_operations(kinds.DiskShuffle):
            by_tasks = kinds.TaskShuffle(*on_disk.operands)
            tasks |= by_tasks._layer()
            for old, new in zip(on_disk.__dask_keys__(), by_tasks.__dask_keys__(), strict=True):
                tasks[old] = Alias(old, new)
    return tasks


def for_bags(tasks: Tasks) -> Tasks:
    """A bag's `groupby` chose the disk when it was built. Its tasks get `_Buckets` instead."""
    stores = {key for key in tasks if _is_disk_store(key)}
    users = defaultdict(list)
    for key, task in tasks.items() if stores else ():
        for store in stores & task.dependencies:
            users[store].append(key)
    replacements: Tasks = {}
    for store, keys in users.items():
        replacements |= _without_disk(store, keys, tasks)
    return replacements


class _Buckets:
    """Records by output partition, with the two methods of the disk store that tasks call."""

    def __init__(self) -> None:
        self.records: dict[int, list[Any]] = {}

    def append(self, records: dict[int, list[Any]], **_: Any) -> None:
        for bucket, more in records.items():
            self.records.setdefault(bucket, []).extend(more)

    def get(self, bucket: int, **_: Any) -> list[Any]:
        return self.records.get(bucket, [])


def _is_disk_store(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 1 and str(key[0]).startswith("partd-")


def _without_disk(store: tuple[str], users: Sequence[Any], graph: Tasks) -> Tasks:
    from dask.bag.core import collect

    tasks: Tasks = {}
    token = store[0].removeprefix("partd-")

    def add(name: str, function: Any, inputs: Sequence[Any]) -> Any:
        key = (f"groupby-{name}-{token}", len(tasks))
        tasks[key] = Task(key, function, *map(TaskRef, inputs))
        return key

    def gathered(buckets: Sequence[int], sources: Sequence[Any]) -> list[Any]:
        return [add("split", partial(_pick, buckets), [source]) for source in sources]

    readers = {
        literal(call.args[1], scope): key
        for key in users
        for call, scope in calls_of(collect, graph[key], graph)
    }
    written = []
    for key in sorted(set(users).difference(readers.values())):
        needs = tuple(graph[key].dependencies - {store})
        written.append(add("part", partial(_write, graph[key], store, needs), needs))
    is_direct = len(written) * len(readers) <= DIRECT_PAIRS
    width = len(readers) if is_direct else math.isqrt(len(readers))
    for band in _stretches(sorted(readers), width):
        sources = written
        if not is_direct:
            sources = [add("join", _join, gathered(band, s)) for s in _stretches(written, width)]
        for bucket in band:
            key = readers[bucket]
            pieces = map(TaskRef, gathered([bucket], sources))
            tasks[key] = Task(key, partial(_read, graph[key], store), *pieces)
    return tasks


def _stretches(items: Sequence[Any], length: int) -> list[Sequence[Any]]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _write(task: Any, store: Any, keys: Sequence[Any], *values: Any) -> _Buckets:
    buckets = _Buckets()
    task(dict(zip(keys, values, strict=True)) | {store: buckets})
    return buckets


def _pick(wanted: Sequence[int], source: _Buckets) -> _Buckets:
    picked = _Buckets()
    picked.records = {bucket: source.get(bucket) for bucket in wanted}
    return picked


def _join(*pieces: _Buckets) -> _Buckets:
    joined = _Buckets()
    for piece in pieces:
        joined.append(piece.records)
    return joined


def _read(task: Any, store: Any, *pieces: _Buckets) -> Any:
    """The task's only other input is a barrier, whose value it ignores."""
    return task(dict.fromkeys(task.dependencies) | {store: _join(*pieces)})
