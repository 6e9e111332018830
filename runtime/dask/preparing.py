"""Prepares a Dask graph to run in several processes.

Dask builds its graphs for the threads of one process, and some of their tasks share state that no
edge shows. Such tasks are rewritten where their purpose is known, and otherwise pinned to one rank.
What is left is refused.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dask._task_spec import Alias, convert_legacy_graph

from mrgraph.ir.task_graph import GraphSource
from mrgraph.runtime.dask.contents import Content, is_lock_source, keys_by_content
from mrgraph.runtime.dask.fused import Tasks, dependents_of, replace_parts
from mrgraph.runtime.dask.hashing import with_bag_key_hash
from mrgraph.runtime.dask.shuffles import without_disk_stores
from mrgraph.runtime.dask.stores import inspect_stores


class Prepared(NamedTuple):
    """A graph, and the keys for the fields of `TaskGraphShape` that have the same names."""

    tasks: Tasks
    pinned: set[Any]
    mutated: set[Any]


def tasks_of(source: GraphSource) -> Tasks:
    """Returns the tasks that the requested keys depend on, as Dask made them."""
    if source.tasks is None:
        graph = source.graph
        raw_graph = dict(graph if isinstance(graph, Mapping) else graph.__dask_graph__())
        source.tasks = _cull(convert_legacy_graph(raw_graph), source.keys)
    return source.tasks


def prepare(tasks: Tasks, keys: Sequence[Any], has_copies: bool) -> Prepared:
    """Returns a graph that gives the same values for `keys` when it runs on any ranks."""
    holders = keys_by_content(tasks)
    if holders[Content.P2P]:
        raise ValueError(
            "the Dask graph has a p2p shuffle or rechunk, which only the workers of"
            " dask.distributed can run. Choose the method 'tasks' in place of 'p2p', and close"
            " any distributed Client, because one makes p2p the default"
        )
    if stores := holders[Content.DISK_STORE]:
        tasks = _cull(without_disk_stores(stores, tasks), keys)
        holders = keys_by_content(tasks)
    hashing = holders[Content.BAG_HASH]
    tasks = tasks | {key: replace_parts(tasks[key], with_bag_key_hash) for key in hashing}

    array_stores = inspect_stores(holders[Content.ARRAY_STORE], keys, tasks, has_copies=has_copies)
    locks = [key for key in holders[Content.LOCK] if is_lock_source(tasks[key])]
    # A task that writes to a disk store may return the store, so its own consumers stay too.
    store_users = dependents_of(holders[Content.DISK_STORE], tasks)
    pinned = array_stores.pinned.union(
        holders[Content.BUILT_IN_HASH],
        holders[Content.LOCK],
        dependents_of(locks, tasks),
        holders[Content.DISK_STORE],
        store_users,
        dependents_of(store_users, tasks),
    )
    pinned = {key for key in pinned if not isinstance(tasks[key], Alias)}
    return Prepared(tasks | array_stores.replacements, pinned, array_stores.targets)


def is_local_store(value: Any) -> bool:
    """Returns whether a value is a partd store in memory or in a temporary folder.

    `prepare` cannot see a store that a function makes inside itself, so values are checked too.
    """
    partd = sys.modules.get("partd")
    if not partd or not isinstance(value, partd.core.Interface):
        return False
    while hasattr(value, "partd"):
        value = value.partd
    return not getattr(value, "_explicitly_given_path", False)


def _cull(tasks: Tasks, keys: Sequence[Any]) -> Tasks:
    """Returns only the tasks of `keys` and their direct and indirect dependencies."""
    needed, stack = {}, list(keys)
    while stack:
        if (key := stack.pop()) not in needed:
            if key not in tasks:
                raise KeyError(f"the Dask graph has no task {key!r}")
            needed[key] = tasks[key]
            stack += tasks[key].dependencies
    return needed
