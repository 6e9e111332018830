"""Finds the tasks of `dask.array.store`, whose locks and targets may work in one process only."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mrgraph.runtime.dask.fused import Tasks, calls_of, resolve_argument


class Store(NamedTuple):
    """A task that stores one chunk of an array."""

    key: Any
    # The task takes a lock. Dask's locks exclude other threads, but not other processes.
    is_locked: bool
    # The target is a NumPy array, so another process would only fill its own copy.
    is_in_memory: bool


def find_stores(tasks: Tasks) -> Iterator[Store]:
    if array_module := sys.modules.get("dask.array.core"):
        for key, task in tasks.items():
            for call, scope in calls_of(array_module.load_store_chunk, task, tasks):
                lock, target = (
                    resolve_argument(a, scope) for a in (call.kwargs.get("lock"), call.args[1])
                )
                yield Store(key, bool(lock), isinstance(target, np.ndarray))
