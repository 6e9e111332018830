"""Finds what a task holds that works only within one process.

Dask's optimizers rename, fuse and nest tasks freely, so keys say nothing reliable. This looks at
the functions and objects themselves.
"""

import enum
import functools
import threading
from collections import defaultdict
from types import FunctionType
from typing import Any

from dask._task_spec import Alias, DataNode, Task, TaskRef, _execute_subgraph
from dask.utils import SerializableLock

from mrgraph.ir.user_code import MAX_SEARCHED_DEPTH, members_of
from mrgraph.runtime.dask.fused import Tasks


class Content(enum.Enum):
    # A lock that excludes other threads, but not other processes.
    LOCK = enum.auto()
    # A partd store, or the means to make one. Dask's disk shuffles pass their rows through one.
    DISK_STORE = enum.auto()
    # A step of a shuffle between the workers of dask.distributed.
    P2P = enum.auto()
    # The function with which a bag's task-based `groupby` chooses a partition for each key.
    BAG_HASH = enum.auto()
    # The function with which `dask.array.store` writes a chunk.
    ARRAY_STORE = enum.auto()
    # Python's `hash`, which gives text another value in each process.
    BUILT_IN_HASH = enum.auto()


_NOTHING: frozenset[Content] = frozenset()
_LOCK_TYPES = (SerializableLock, type(threading.Lock()), type(threading.RLock()))
_INERT_TYPES = frozenset([str, bytes, int, float, bool, type(None), slice, Alias, TaskRef])
# Functions and classes, by module and name.
_KNOWN = {
    ("builtins", "hash"): Content.BUILT_IN_HASH,
    ("_thread", "allocate_lock"): Content.LOCK,
    ("_thread", "lock"): Content.LOCK,
    ("threading", "RLock"): Content.LOCK,
    ("dask.utils", "SerializableLock"): Content.LOCK,
    ("dask.dataframe.shuffle", "maybe_buffered_partd"): Content.DISK_STORE,
    ("dask.bag.chunk", "groupby_tasks_group_hash"): Content.BAG_HASH,
    ("dask.array.core", "load_store_chunk"): Content.ARRAY_STORE,
}
# These lock only because the library that they read with is not safe for threads.
_READERS = frozenset(
    [("dask.array.core", name) for name in ("getter", "getter_nofancy", "getter_inline")]
    + [("dask.dataframe.io.hdf", "_read_hdf")]
)


def keys_by_content(tasks: Tasks) -> dict[Content, list[Any]]:
    """Returns the keys of the tasks that hold each kind of content."""
    search, keys = _Search(), defaultdict(list)
    for key, task in tasks.items():
        for content in search.in_task(task):
            keys[content].append(key)
    return keys


def is_lock_source(task: Any) -> bool:
    """Returns whether a task that holds a lock gives that lock as its value, to other tasks."""
    if isinstance(task, Task) and task.func is _execute_subgraph:
        return is_lock_source(task.args[0][task.args[1]])
    return isinstance(task, DataNode) or _KNOWN.get(_name_of(task.func)) is Content.LOCK


class _Search:
    """Searches tasks, and remembers the answer for each object, because tasks share them."""

    def __init__(self) -> None:
        # Each object is kept beside its answer, so that its id is not reused.
        self._known: dict[int, tuple[Any, frozenset[Content]]] = {}

    def in_task(self, task: Any) -> frozenset[Content]:
        if not isinstance(task, Task):
            return self._in_object(task.value if isinstance(task, DataNode) else task, 0)
        parts = task.args
        if task.func is _execute_subgraph:
            parts = (*parts[0].values(), *parts[3:])
        found = self._in_object(task.func, 0)
        for part in (*parts, *task.kwargs.values()):
            if type(part) not in _INERT_TYPES and (contents := self.in_task(part)):
                found |= contents
        return found - {Content.LOCK} if found and _is_reader(task.func) else found

    def _in_object(self, value: Any, depth: int) -> frozenset[Content]:
        if type(value) in _INERT_TYPES or depth > MAX_SEARCHED_DEPTH:
            return _NOTHING
        if id(value) not in self._known:
            self._known[id(value)] = value, _NOTHING  # This ends a cycle of references.
            if content := _content_of(value):
                found = frozenset([content])
            else:
                found = _NOTHING.union(*[self._in_object(m, depth + 1) for m in members_of(value)])
            if found and _is_reader(value):
                found -= {Content.LOCK}
            self._known[id(value)] = value, found
        return self._known[id(value)][1]


def _name_of(value: Any) -> tuple[str, str]:
    """Returns the module and name of a function or a class, or else those of the value's class."""
    is_named = issubclass(type(value), type | FunctionType | type(len))
    named = value if is_named else type(value)
    return str(named.__module__), named.__name__


def _is_reader(function: Any) -> bool:
    while type(function) is functools.partial:
        function = function.func
    return _name_of(function) in _READERS


def _content_of(value: Any) -> Content | None:
    if issubclass(type(value), _LOCK_TYPES):
        return Content.LOCK
    name = _name_of(value)
    if name[0].startswith("partd."):
        return Content.DISK_STORE
    return Content.P2P if name[0].startswith("distributed.shuffle.") else _KNOWN.get(name)
