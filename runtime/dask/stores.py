"""`dask.array.store` has effects that hold only within one process."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mrgraph.runtime.dask.fused import Tasks, calls_of, literal


class Store(NamedTuple):
    key: Any
    # Dask's locks keep out other threads, but not other processes.
    is_locked: bool
    # Another process would fill a copy.
    is_in_memory: bool


def find(tasks: Tasks) -> Iterator[Store]:
    if arrays := sys.modules.get("dask.array.core"):
        for key, task in tasks.items():
            for call, scope in calls_of(arrays.load_store_chunk, task, tasks):
                lock, target = (literal(a, scope) for a in (call.kwargs.get("lock"), call.args[1]))
                yield Store(key, bool(lock), isinstance(target, np.ndarray))
