"""Converts the graph that Dask passes to a scheduler into numbered calls and a `TaskGraphShape`.

The planner sees only the shape, which has no functions or data. The calls are sent to the ranks
that run them.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from dask._task_spec import Alias, DataNode
from dask.order import order
from dask.utils import key_split

from mrgraph.ir.task_graph import GraphSource, TaskGraphShape
from mrgraph.runtime.dask.fused import Tasks
from mrgraph.runtime.dask.preparing import prepare, tasks_of


class Call(NamedTuple):
    """One task of the graph, ready to be sent to a rank."""

    key: Any
    # The task takes a dict from `input_keys` to their values. The keys are in the order of
    # `TaskGraphShape.inputs`.
    task: Callable[[dict[Any, Any]], Any]
    input_keys: tuple[Any, ...]


def number_tasks(source: GraphSource) -> tuple[list[Call], TaskGraphShape]:
    """Numbers the tasks that the requested keys depend on, in execution order.

    An alias gets the number of its target, and no call of its own.
    """
    tasks, pinned, mutated = prepare(tasks_of(source), source.keys, source.has_copies)
    calls: list[Call] = []
    inputs, layers = [], []
    numbers: dict[Any, int] = {}
    layer_numbers: dict[Any, int] = {}
    for key in _execution_order(tasks):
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
    return calls, TaskGraphShape(
        inputs,
        layers,
        layer_names=list(map(key_split, layer_numbers)),
        literals=frozenset(n for n, call in enumerate(calls) if isinstance(call.task, DataNode)),
        pinned=frozenset(numbers[key] for key in pinned),
        outputs=tuple(numbers[key] for key in source.keys),
        mutated=frozenset(numbers[key] for key in mutated),
    )


def _execution_order(tasks: Tasks) -> list[Any]:
    """Returns the keys in the order that Dask's own schedulers would run them, literals first.

    Tasks run by priority, except that those which the last task made ready come first. With
    priorities alone, a block of `x` in `x + x.T` would stay in memory long after both of its uses
    could have run.
    """
    priority = order(tasks)
    ordered = [key for key, task in tasks.items() if isinstance(task, DataNode)]
    literals = set(ordered)
    consumers, unmet_count, ready = defaultdict(list), {}, []
    for key in sorted(tasks.keys() - literals, key=priority.__getitem__, reverse=True):
        dependencies_to_run = tasks[key].dependencies - literals
        unmet_count[key] = len(dependencies_to_run)
        for source in dependencies_to_run:
            consumers[source].append(key)
        if not dependencies_to_run:
            ready.append(key)
    while ready:
        ordered.append(key := ready.pop())
        for consumer in consumers.pop(key, ()):
            unmet_count[consumer] -= 1
            if not unmet_count[consumer]:
                ready.append(consumer)
    return ordered
