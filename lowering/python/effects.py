"""Finds the syntax that could change an object, whatever the types turn out to be.

Compiled code is proved free of side effects only on the paths that its types can take. A record
that falls back may take another, and so may any function that has not been compiled.
"""

import ast
import functools
from collections.abc import Iterator

from mrgraph.lowering.python.source import Definition

CHANGING_METHODS = frozenset(
    {
        *("add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove"),
        *("reverse", "setdefault", "sort", "update", "difference_update", "intersection_update"),
        "symmetric_difference_update",
    }
)
_READING_METHODS = {
    name
    for cls in (str, bytes, int, float, tuple, list, dict, set)
    for name in vars(cls)
    if not name.startswith("_") and name not in CHANGING_METHODS
}
_READING_FUNCTIONS = {"abs", "bool", "float", "int", "len", "max", "min", "range", "round", "str"}


def evaluated_nodes(definition: Definition) -> Iterator[ast.AST]:
    """Yields the nodes of a body, except those that only make an exception."""
    body = definition.body
    waiting: list[ast.AST] = [*body] if isinstance(body, list) else [body]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.Assert):
            waiting.append(node.test)
        elif not isinstance(node, ast.Raise | ast.arg):
            waiting += ast.iter_child_nodes(node)


def local_names(definition: Definition) -> set[str]:
    """Returns the names that the function, or anything nested in it, binds."""
    names = set()
    for node in ast.walk(definition):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.ExceptHandler(name=str(name)):
                names.update([name] * (node is not definition))
    return names


@functools.lru_cache(maxsize=1024)
def possible_effects(definition: Definition) -> tuple[ast.AST, ...]:
    """Returns the stores, the augmented assignments, and the calls that may do more than read."""
    found: list[ast.AST] = []
    for node in evaluated_nodes(definition):
        match node:
            case ast.Call(func=ast.Attribute(attr=name)) if name in _READING_METHODS:
                pass
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _READING_FUNCTIONS:
                pass
            case ast.Call() | ast.AugAssign():
                found.append(node)
            case ast.Assign() | ast.AnnAssign() | ast.Delete() if any(
                map(_is_store, ast.walk(node))
            ):
                found.append(node)
    return tuple(found)


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
