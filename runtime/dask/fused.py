"""Looking into the tasks that Dask's optimizers have fused."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from dask._task_spec import Alias, DataNode, Task, TaskRef, _execute_subgraph

Tasks: TypeAlias = dict[Any, Any]


def calls_of(function: Any, task: Any, scope: Tasks) -> Iterator[tuple[Any, Tasks]]:
    """Each call of the function within a task, with the graph in which its keys are found."""
    if not _has_call(function, task):
        return
    if task.func is function:
        yield task, scope
    else:
        inner, _, names, *arguments = task.args
        given = {name: literal(a, scope) for name, a in zip(names, arguments, strict=True)}
        for member in inner.values():
            yield from calls_of(function, member, inner | given)


def literal(argument: Any, scope: Tasks) -> Any:
    """An argument's value, or the task that will work it out."""
    while isinstance(argument, Alias | TaskRef):
        argument = scope[argument.target if isinstance(argument, Alias) else argument.key]
    return argument.value if isinstance(argument, DataNode) else argument


def _has_call(function: Any, task: Any) -> bool:
    caller_origin = task.func if isinstance(task, Task) else None
    if caller_origin is _execute_subgraph:
        return any(_has_call(function, member) for member in task.args[0].values())
    return caller_origin is function
