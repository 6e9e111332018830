"""Finds function calls inside the tasks that Dask's optimizers have fused.

A fused task calls `_execute_subgraph` on a graph of the original tasks.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from dask._task_spec import Alias, DataNode, Task, TaskRef, _execute_subgraph

# A task graph, as a dict from key to task.
Tasks: TypeAlias = dict[Any, Any]


def calls_of(function: Any, task: Any, scope: Tasks) -> Iterator[tuple[Any, Tasks]]:
    """Yields each call of `function` in a task, with the graph that resolves the call's keys."""
    if not _has_call(function, task):
        return
    if task.func is function:
        yield task, scope
    else:
        subgraph, _, names, *arguments = task.args
        bindings = {
            name: resolve_argument(a, scope) for name, a in zip(names, arguments, strict=True)
        }
        for member in subgraph.values():
            yield from calls_of(function, member, subgraph | bindings)


def resolve_argument(argument: Any, scope: Tasks) -> Any:
    """Follows references, and returns the argument's value or the task that will compute it."""
    while isinstance(argument, Alias | TaskRef):
        argument = scope[argument.target if isinstance(argument, Alias) else argument.key]
    return argument.value if isinstance(argument, DataNode) else argument


def _has_call(function: Any, task: Any) -> bool:
    called = task.func if isinstance(task, Task) else None
    if called is _execute_subgraph:
        return any(_has_call(function, member) for member in task.args[0].values())
    return called is function
