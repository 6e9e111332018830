"""From what Dask hands a scheduler, to numbered calls and their shape."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dask._task_spec import Alias, DataNode, convert_legacy_graph
from dask.order import order
from dask.utils import key_split

from mrgraph.logical.task_graph import Shape

# The keys of a disk shuffle's store, for bags and for dataframes.
_DISK_STORES = ("partd-", "zpartd-")


class Call(NamedTuple):
    key: Any
    # Takes a dict with the values of `input_keys`, which are in the order of `Shape.inputs`.
    task: Callable[[dict[Any, Any]], Any]
    input_keys: tuple[Any, ...]


def number_tasks(graph: Any, keys: Sequence[Any]) -> tuple[list[Call], Shape]:
    tasks = _needed(convert_legacy_graph(_materialize(graph)), keys)
    calls: list[Call] = []
    inputs, layers = [], []
    numbers: dict[Any, int] = {}
    layer_numbers: dict[Any, int] = {}
    priority = order(tasks)
    for key in sorted(tasks, key=priority.__getitem__):
        task = tasks[key]
        if isinstance(task, Alias):
            numbers[key] = numbers[task.target]
            continue
        numbers[key] = len(calls)
        input_keys = tuple(task.dependencies)
        calls.append(Call(key, task, input_keys))
        inputs.append(tuple(map(numbers.__getitem__, input_keys)))
        layer = key[0] if isinstance(key, tuple) and key else key_split(key)
        layers.append(layer_numbers.setdefault(layer, len(layer_numbers)))
    stores = {n for n, call in enumerate(calls) if _is_disk_store(call.key)}
    return calls, Shape(
        inputs,
        layers,
        layer_names=list(map(key_split, layer_numbers)),
        literals=frozenset(n for n, call in enumerate(calls) if isinstance(call.task, DataNode)),
        pinned=frozenset(
            stores | {n for n, used in enumerate(inputs) if not stores.isdisjoint(used)}
        ),
        outputs=tuple(numbers[key] for key in keys),
    )


def _materialize(graph: Any) -> dict[Any, Any]:
    """A dataframe's disk shuffles become shuffles by tasks, under the keys that they had."""
    if isinstance(graph, Mapping):
        return dict(graph)
    tasks = dict(graph.__dask_graph__())
    for on_disk in graph.walk():
        if type(on_disk).__name__ == "DiskShuffle":
            from dask.dataframe.dask_expr._shuffle import TaskShuffle

            by_tasks = TaskShuffle(*on_disk.operands)
            tasks |= by_tasks._layer()
            for old, new in zip(on_disk.__dask_keys__(), by_tasks.__dask_keys__(), strict=True):
                tasks[old] = Alias(old, new)
    return tasks


def _needed(tasks: dict[Any, Any], keys: Sequence[Any]) -> dict[Any, Any]:
    needed, stack = {}, list(keys)
    while stack:
        if (key := stack.pop()) not in needed:
            if key not in tasks:
                raise KeyError(f"the Dask graph has no task {key!r}")
            needed[key] = tasks[key]
            stack += tasks[key].dependencies
    return needed


def _is_disk_store(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 1 and str(key[0]).startswith(_DISK_STORES)
