"""Looks inside the tasks that Dask's optimizers have fused, and takes them apart.

A fused task either calls `_execute_subgraph` on a graph of the original tasks, or has the original
tasks nested in its arguments.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from dask._task_spec import Alias, DataNode, Task, TaskRef, _execute_subgraph
from dask.utils import key_split

# A task graph, as a dict from key to task.
Tasks: TypeAlias = dict[Any, Any]


def calls_of(function: Any, task: Any, scope: Tasks) -> Iterator[tuple[Any, Tasks]]:
    """Yields each call of `function` in a task, with the graph that resolves the call's keys."""
    if not isinstance(task, Task):
        return
    if task.func is function:
        yield task, scope
    elif task.func is _execute_subgraph:
        subgraph, _, names, *arguments = task.args
        bindings = {
            name: resolve_argument(a, scope) for name, a in zip(names, arguments, strict=True)
        }
        for member in subgraph.values():
            yield from calls_of(function, member, subgraph | bindings)
    for argument in task.args:
        yield from calls_of(function, argument, scope)


def key_of(reference: Any, tasks: Tasks) -> Any:
    """Follows a reference through any aliases to a key. Returns None for any other argument."""
    key = None
    while isinstance(reference, Alias | TaskRef):
        key = reference.target if isinstance(reference, Alias) else reference.key
        reference = tasks[key]
    return key


def resolve_argument(argument: Any, scope: Tasks) -> Any:
    """Follows references, and returns the argument's value or the task that will compute it."""
    if (key := key_of(argument, scope)) is not None:
        argument = scope[key]
    return argument.value if isinstance(argument, DataNode) else argument


def dependents_of(keys: Iterable[Any], tasks: Tasks) -> set[Any]:
    """Returns the keys of the tasks that use any of these keys, directly or through aliases."""
    found: set[Any] = set()
    sources = set(keys)
    while sources:
        users = {key for key, task in tasks.items() if not sources.isdisjoint(task.dependencies)}
        found |= users
        sources = {key for key in users if isinstance(tasks[key], Alias)}
    return found


def replace_parts(task: Any, replace: Callable[[Any], Any]) -> Any:
    """Returns a copy of a task, with `replace` applied to every function and constant in it."""
    if isinstance(task, DataNode):
        return DataNode(task.key, replace(task.value))
    if not isinstance(task, Task):
        return replace(task)
    result = copy.copy(task)
    result.func = replace(task.func)
    result.args = tuple(replace_parts(argument, replace) for argument in task.args)
    if task.func is _execute_subgraph:
        subgraph = {key: replace_parts(member, replace) for key, member in task.args[0].items()}
        result.args = (subgraph, *result.args[1:])
    return result


def unfuse(keys: Iterable[Any], used: set[Any], tasks: Tasks) -> Tasks:
    """Returns replacements for some tasks, in which each call that uses `used` has its own key."""
    result: Tasks = {}
    pending = [(key, tasks[key]) for key in keys]
    while pending:
        key, task = pending.pop()
        if not isinstance(task, Task) or used.isdisjoint(task.dependencies):
            result[key] = task
        elif task.func is _execute_subgraph:
            pending += _members(key, task).items()
        else:
            arguments = list(task.args)
            for position, argument in enumerate(arguments):
                if isinstance(argument, Task) and not used.isdisjoint(argument.dependencies):
                    pending.append((part := _part_key(key, key, position), argument))
                    arguments[position] = TaskRef(part)
            result[key] = Task(key, task.func, *arguments, **task.kwargs)
    return result


def _members(key: Any, task: Any) -> Tasks:
    """Returns the tasks of a fused task's subgraph, under keys that no other task has."""
    subgraph, output, names, *arguments = task.args
    new_keys = {name: _part_key(name, key, n) for n, name in enumerate([*subgraph, *names])}
    result: Tasks = {}
    for name, argument in zip(names, arguments, strict=True):
        if isinstance(argument, Alias | TaskRef):
            new_keys[name] = argument.target if isinstance(argument, Alias) else argument.key
        else:
            is_node = isinstance(argument, Task | DataNode)
            result[new_keys[name]] = argument if is_node else DataNode(None, argument)
    result |= {new_keys[name]: _renamed(member, new_keys) for name, member in subgraph.items()}
    return result | {key: Alias(key, new_keys[output])}


def _renamed(task: Any, new_keys: Mapping[Any, Any]) -> Any:
    if isinstance(task, Alias):
        return Alias(new_keys[task.target])
    return task.substitute(new_keys) if isinstance(task, Task) else task


def _part_key(name: Any, whole: Any, position: int) -> tuple[Any, ...]:
    return key_split(name), whole, position
