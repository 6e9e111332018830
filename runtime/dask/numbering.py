"""From what Dask hands a scheduler, to numbered calls and their shape."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dask._task_spec import Alias, DataNode, convert_legacy_graph
from dask.order import order
from dask.utils import key_split

from mrgraph.ir.task_graph import Shape
from mrgraph.runtime.dask import shuffles, stores
from mrgraph.runtime.dask.fused import Tasks


class Call(NamedTuple):
    key: Any
    # Takes a dict with the values of `input_keys`, which are in the order of `Shape.inputs`.
    task: Callable[[dict[Any, Any]], Any]
    input_keys: tuple[Any, ...]


def number_tasks(graph: Any, keys: Sequence[Any]) -> tuple[list[Call], Shape]:
    tasks = _tasks(graph, keys)
    calls: list[Call] = []
    inputs, layers = [], []
    numbers: dict[Any, int] = {}
    layer_numbers: dict[Any, int] = {}
    for key in _running_order(tasks):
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
    found = list(stores.find(tasks))
    return calls, Shape(
        inputs,
        layers,
        layer_names=list(map(key_split, layer_numbers)),
        literals=frozenset(n for n, call in enumerate(calls) if isinstance(call.task, DataNode)),
        pinned=frozenset(numbers[store.key] for store in found if store.is_locked),
        outputs=tuple(numbers[key] for key in keys),
        fills_an_array=any(store.is_in_memory for store in found),
    )


def _tasks(graph: Any, keys: Sequence[Any]) -> Tasks:
    if isinstance(graph, Mapping):
        given = dict(graph)
    else:
        given = dict(graph.__dask_graph__()) | shuffles.for_dataframes(graph)
    tasks = _needed(convert_legacy_graph(given), keys)
    if replacements := shuffles.for_bags(tasks):
        return _needed(tasks | replacements, keys)
    return tasks


def _needed(tasks: Tasks, keys: Sequence[Any]) -> Tasks:
    needed, stack = {}, list(keys)
    while stack:
        if (key := stack.pop()) not in needed:
            if key not in tasks:
                raise KeyError(f"the Dask graph has no task {key!r}")
            needed[key] = tasks[key]
            stack += tasks[key].dependencies
    return needed


def _running_order(tasks: Tasks) -> list[Any]:
    """As Dask's own schedulers go: by priority, but first whatever the last task made ready.

    Priorities alone would hold a block of `x` in `x + x.T` long after both its uses could run.
    """
    priority = order(tasks)
    ordered = [key for key, task in tasks.items() if isinstance(task, DataNode)]
    literals = set(ordered)
    consumers, missing, ready = defaultdict(list), {}, []
    for key in sorted(tasks.keys() - literals, key=priority.__getitem__, reverse=True):
        needs = tasks[key].dependencies - literals
        missing[key] = len(needs)
        for source in needs:
            consumers[source].append(key)
        if not needs:
            ready.append(key)
    while ready:
        ordered.append(key := ready.pop())
        for consumer in consumers.pop(key, ()):
            missing[consumer] -= 1
            if not missing[consumer]:
                ready.append(consumer)
    return ordered
