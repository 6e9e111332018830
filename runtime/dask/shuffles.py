"""Replaces Dask's disk-based shuffles with shuffles that are made of tasks.

Dask's default shuffles go through a local disk, which hosts do not share. Each public function
returns tasks to merge into the graph. They replace the shuffle's outputs under the same keys, so
their consumers need no change.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from dask._task_spec import Alias, Task, TaskRef

from mrgraph.runtime.dask.fused import Tasks, calls_of, resolve_argument

# With more pairs of an input and an output partition than this, the shuffle has two stages.
MAX_DIRECT_PAIRS = 1024


def for_dataframes(expression: Any) -> Tasks:
    """Returns the tasks of a `TaskShuffle` for each `DiskShuffle` in a dataframe expression."""
    tasks: Tasks = {}
    if shuffle_module := sys.modules.get("dask.dataframe.dask_expr._shuffle"):
        for disk_shuffle in expression.find_operations(shuffle_module.DiskShuffle):
            task_shuffle = shuffle_module.TaskShuffle(*disk_shuffle.operands)
            tasks |= task_shuffle._layer()
            for old, new in zip(
                disk_shuffle.__dask_keys__(), task_shuffle.__dask_keys__(), strict=True
            ):
                tasks[old] = Alias(old, new)
    return tasks


def for_bags(tasks: Tasks) -> Tasks:
    """Returns replacements for the tasks of each bag `groupby` that shuffles on disk.

    A `groupby` chooses the disk when it is built, so its tasks are reused and given `_Buckets` in
    place of the disk store.
    """
    stores = {key for key in tasks if _is_disk_store(key)}
    dependents = defaultdict(list)
    for key, task in tasks.items() if stores else ():
        for store in stores & task.dependencies:
            dependents[store].append(key)
    replacements: Tasks = {}
    for store, keys in dependents.items():
        replacements |= _task_shuffle(store, keys, tasks)
    return replacements


class _Buckets:
    """Records by output partition, with the two methods that Dask's tasks call on a disk store."""

    def __init__(self) -> None:
        self.records: dict[int, list[Any]] = {}

    def append(self, records: dict[int, list[Any]], **_: Any) -> None:
        for bucket, bucket_records in records.items():
            self.records.setdefault(bucket, []).extend(bucket_records)

    def get(self, bucket: int, **_: Any) -> list[Any]:
        return self.records.get(bucket, [])


def _is_disk_store(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 1 and str(key[0]).startswith("partd-")


def _task_shuffle(store: tuple[str], dependents: Sequence[Any], graph: Tasks) -> Tasks:
    """Returns the tasks that replace one disk store, given the keys that depend on that store.

    Each writer fills its own `_Buckets`, and each reader gets its bucket from every writer. In a
    two-stage shuffle, intermediate tasks first join a group of buckets from a group of writers.
    """
    # dask.bag is slow to import, and only graphs of bags need it.
    from dask.bag.core import collect

    tasks: Tasks = {}
    token = store[0].removeprefix("partd-")

    def add_task(name: str, function: Any, inputs: Sequence[Any]) -> Any:
        key = (f"groupby-{name}-{token}", len(tasks))
        tasks[key] = Task(key, function, *map(TaskRef, inputs))
        return key

    def split_tasks(buckets: Sequence[int], sources: Sequence[Any]) -> list[Any]:
        return [add_task("split", partial(_select, buckets), [source]) for source in sources]

    readers = {
        resolve_argument(call.args[1], scope): key
        for key in dependents
        for call, scope in calls_of(collect, graph[key], graph)
    }
    writers = []
    for key in sorted(set(dependents).difference(readers.values())):
        input_keys = tuple(graph[key].dependencies - {store})
        writers.append(add_task("part", partial(_write, graph[key], store, input_keys), input_keys))
    is_direct = len(writers) * len(readers) <= MAX_DIRECT_PAIRS
    width = len(readers) if is_direct else math.isqrt(len(readers))
    for bucket_group in _chunks(sorted(readers), width):
        sources = writers
        if not is_direct:
            sources = [
                add_task("join", _join, split_tasks(bucket_group, s))
                for s in _chunks(writers, width)
            ]
        for bucket in bucket_group:
            key = readers[bucket]
            pieces = map(TaskRef, split_tasks([bucket], sources))
            tasks[key] = Task(key, partial(_read, graph[key], store), *pieces)
    return tasks


def _chunks(items: Sequence[Any], length: int) -> list[Sequence[Any]]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _write(task: Any, store: Any, keys: Sequence[Any], *values: Any) -> _Buckets:
    """Runs a task that writes to the disk store, and returns what it wrote."""
    buckets = _Buckets()
    task(dict(zip(keys, values, strict=True)) | {store: buckets})
    return buckets


def _select(buckets: Sequence[int], source: _Buckets) -> _Buckets:
    selected = _Buckets()
    selected.records = {bucket: source.get(bucket) for bucket in buckets}
    return selected


def _join(*pieces: _Buckets) -> _Buckets:
    joined = _Buckets()
    for piece in pieces:
        joined.append(piece.records)
    return joined


def _read(task: Any, store: Any, *pieces: _Buckets) -> Any:
    """Runs a task that reads from the disk store, with the joined pieces as the store.

    The task's only other input is a barrier, whose value it ignores.
    """
    return task(dict.fromkeys(task.dependencies) | {store: _join(*pieces)})
