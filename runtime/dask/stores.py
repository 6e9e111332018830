"""Makes the tasks of `dask.array.store` safe on ranks, or refuses them.

A task writes into its own process's copy of the target. That is right if the target stands for a
file, and loses the chunk if the target keeps its data in memory.
"""

import io
import pickle
import sys
import zlib
from collections.abc import Sequence
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from dask._task_spec import Alias, Task, TaskRef

from mrgraph.runtime.dask.fused import (
    Tasks,
    calls_of,
    dependents_of,
    key_of,
    replace_parts,
    resolve_argument,
)

_ADVICE = (
    "of which each rank would fill a copy: assign the result of compute() to it, or store into"
    " files"
)


class Stores(NamedTuple):
    """What the stores of a graph need."""

    # Tasks that take the place of the graph's own.
    replacements: Tasks
    # The tasks that must run in one process.
    pinned: set[Any]
    # The tasks that compute a target which other tasks read after it has been filled.
    targets: set[Any]


def inspect_stores(
    keys: Sequence[Any], outputs: Sequence[Any], tasks: Tasks, *, has_copies: bool
) -> Stores:
    """Inspects the tasks that store chunks.

    `has_copies` says whether tasks may run outside the process that built the graph.
    """
    stores = Stores({}, set(), set())
    if not keys:
        return stores
    store_chunk = sys.modules["dask.array.core"].load_store_chunk
    store_keys = set(keys)
    output_keys = {key_of(TaskRef(key), tasks) for key in outputs}
    is_read: dict[Any, bool] = {}

    def is_read_later(target: Any) -> bool:
        if target not in is_read:
            users = dependents_of([target], tasks)
            readers = [user for user in users - store_keys if not isinstance(tasks[user], Alias)]
            is_read[target] = bool(readers) or target in output_keys
            if is_read[target]:
                stores.targets.add(target)
                stores.pinned.update([target, *users])
        return is_read[target]

    def with_check(part: Any) -> Any:
        return partial(_store_and_check, part) if part is store_chunk else part

    for key in keys:
        for call, scope in calls_of(store_chunk, tasks[key], tasks):
            if resolve_argument(call.kwargs.get("lock"), scope):
                stores.pinned.add(key)
            target = resolve_argument(call.args[1], scope)
            if isinstance(target, Task):
                inputs = (key_of(TaskRef(source), tasks) for source in tasks[key].dependencies)
                source = next((source for source in inputs if tasks[source] is target), None)
                # With `return_stored`, each chunk is read back from the copy that it was put in.
                if source is None or is_read_later(source) or call.kwargs.get("return_stored"):
                    continue
            if has_copies:
                if isinstance(target, np.ndarray):
                    raise ValueError(f"the Dask graph stores into a NumPy array, {_ADVICE}")
                stores.replacements[key] = replace_parts(tasks[key], with_check)
    return stores


def _store_and_check(
    store_chunk: Any, chunk: Any, target: Any, index: Any, *arguments: Any, **options: Any
) -> Any:
    """Stores a chunk, and raises if it went into this process's memory."""
    before = _Snapshot(target)
    result = store_chunk(chunk, target, index, *arguments, **options)
    after = _Snapshot(target)
    if before.data and after.data and before.data != after.data:
        # A target in a file may change too, if it counts its writes or opens its file lazily. But
        # then its earlier state reads the new chunk as well.
        region = options.get("region")
        try:
            old, new = (np.asarray(_read(t, region, index)) for t in (before.load(), target))
            is_in_memory = old.tobytes() != new.tobytes()
        except Exception:  # The target cannot be read.
            growth = len(after.data) - len(before.data)
            is_in_memory = before.checksums != after.checksums or growth >= np.size(chunk)
        if is_in_memory:
            name = type(target).__name__
            raise ValueError(f"the Dask graph stores into a {name} in memory, {_ADVICE}")
    return result


def _read(target: Any, region: Any, index: Any) -> Any:
    from dask.array.slicing import fuse_slice

    return target[fuse_slice(region, index) if region else index]


class _Snapshot(pickle.Pickler):
    """The state of an object, as a pickle. `data` is empty if the object cannot be pickled."""

    def __init__(self, value: Any) -> None:
        file = io.BytesIO()
        super().__init__(file, protocol=5)
        self._references: list[Any] = []
        # The checksums of the NumPy arrays in the object.
        self.checksums: list[int] = []
        try:
            self.dump(value)
            self.data = file.getvalue()
        except Exception:
            self.data = b""

    def persistent_id(self, value: Any) -> int | None:
        """Keeps code and mapped files out of the pickle, by reference."""
        is_mapped = isinstance(value, np.memmap) and value.filename and value.mode != "c"
        if is_mapped or isinstance(value, type | FunctionType | ModuleType):
            self._references.append(value)
            return len(self._references) - 1
        if isinstance(value, np.ndarray):
            self.checksums.append(zlib.crc32(value.tobytes()))
        return None

    def load(self) -> Any:
        references = self._references

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, position: int) -> Any:
                return references[position]

        return Unpickler(io.BytesIO(self.data)).load()
