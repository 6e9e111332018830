"""Finds why a function cannot be compiled, as far as that shows without the types of records.

It looks at every branch, so a side effect counts even if no record has yet reached it.
"""

import ast
import functools
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.identity import functions_of
from mrgraph.ir.map import COMPILED_STEPS, Map
from mrgraph.ir.node import Node, Origin, post_order
from mrgraph.ir.sort import Sort
from mrgraph.lowering.python import classes
from mrgraph.lowering.python.captures import OPERATOR_CLASSES, is_passed_as_data
from mrgraph.lowering.python.effects import (
    CHANGING_METHODS,
    evaluated_nodes,
    local_names,
    possible_effects,
)
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.library import handler_for
from mrgraph.lowering.python.naming import is_library, place_of, qualified_name
from mrgraph.lowering.python.operations import IN_PLACE
from mrgraph.lowering.python.source import definition_of
from mrgraph.lowering.python.syntax import first_unsupported
from mrgraph.lowering.python.variables import captured

_UNKNOWN: Any = object()


def first_obstacle(function: Any) -> str | None:
    try:
        _Search().check(function)
    except Unsupported as error:
        return str(error)
    return None


def changes_nothing(function: Any) -> bool:
    """Returns whether a function, with all that it calls, has no syntax for changing an object."""
    search = _Search()
    try:
        search.check(function)
        return not _changes_its_argument(function) and all(
            isinstance(node, ast.Call)
            and (callee := _resolved(owner, local, node.func)) is not _UNKNOWN
            and not _changes_its_argument(callee)
            and callee not in (map, filter, functools.reduce, functools.partial)
            for node, owner, local in search.effects
        )
    except Unsupported:
        return False


def _changes_its_argument(function: Any) -> bool:
    if type(function) is BuiltinMethodType:
        return function in IN_PLACE
    return getattr(function, "__name__", "") in CHANGING_METHODS


def obstacles_in(sinks: Sequence[Node]) -> Iterator[tuple[Origin, Any, str]]:
    """Yields each function that the compiler would be given but cannot take, with the reason."""
    for origin, function in functions_to_compile(sinks):
        if obstacle := first_obstacle(function):
            yield origin, function, obstacle


def functions_to_compile(sinks: Sequence[Node]) -> Iterator[tuple[Origin, Any]]:
    """Yields each function that the compiler would be given, with the call that names it."""
    for node in post_order(sinks):
        found: list[tuple[Origin, Any]] = []
        if isinstance(node, Map):
            found = [(s.origin, s.fn) for s in node.steps if isinstance(s, COMPILED_STEPS)]
        elif isinstance(node, Sort) and node.key:
            found = [(node.origin, node.key)]
        elif isinstance(node, Combine | CombineAll) and not node.tabular:
            partitioner = getattr(node, "partitioner", None)
            found = [(node.origin, f) for f in reversed(functions_of(node)) if f is not partitioner]
        yield from found


class _Search:
    def __init__(self) -> None:
        self._seen: list[FunctionType] = []
        # The syntax that might change an object, with its function and that one's local names.
        self.effects: list[tuple[ast.AST, FunctionType, set[str]]] = []

    def check(self, function: Any) -> None:
        cls = type(function)
        if handler_for(function) or cls in OPERATOR_CLASSES:
            return
        if cls is FunctionType:
            self._check_function(function)
        elif cls in (MethodType, functools.partial):
            self.check(function.__func__ if cls is MethodType else function.func)
        elif (
            cls in (BuiltinMethodType, MethodWrapperType)
            and function.__self__ is not None
            and is_passed_as_data(owner := function.__self__)
        ):
            if function.__name__ in CHANGING_METHODS:
                raise Unsupported(f"changes a {type(owner).__name__} that it has not made")
            self.check(classes.class_attribute(type(owner), function.__name__))
        elif not isinstance(function, type) and isinstance(
            method := classes.class_attribute(cls, "__call__"), FunctionType
        ):
            self.check(method)
        elif not (
            cls is type
            and (classes.is_named_tuple(function) or classes.has_generated_constructor(function))
        ):
            raise Unsupported(f"calls {qualified_name(function)}")

    def _check_function(self, function: FunctionType) -> None:
        if function in self._seen:
            return
        self._seen.append(function)
        line = function.__code__.co_firstlineno
        try:
            definition = definition_of(function)
            if found := first_unsupported(definition):
                action, line = found
                raise Unsupported(action)
            local = local_names(definition)
            nodes = [node for node in evaluated_nodes(definition) if isinstance(node, ast.expr)]
            self.effects += [(node, function, local) for node in possible_effects(definition)]
            for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
                line = node.lineno
                self._check_node(node, function, local)
        except Unsupported as error:
            if is_library(function, self._seen[0]):
                raise Unsupported(f"calls {qualified_name(function)}") from None
            error.place = error.place or place_of(function, line, self._seen[0])
            raise

    def _check_node(self, node: ast.expr, function: FunctionType, local: set[str]) -> None:
        resolved = functools.partial(_resolved, function, local)
        changed = None
        if isinstance(node, ast.Call) and (callee := resolved(node.func)) is not _UNKNOWN:
            self.check(callee)
        elif isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
            owner = resolved(method.value)
            if isinstance(owner, list | dict | set) and method.attr in CHANGING_METHODS:
                changed = method.value
            elif owner is not _UNKNOWN and not isinstance(owner, type):
                member = classes.class_attribute(type(owner), method.attr)
                if callable(member) and not isinstance(member, FunctionType | staticmethod):
                    self.check(member)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed = node.value if resolved(node.value) is not _UNKNOWN else None
        if changed:
            raise Unsupported(f"changes {ast.unparse(changed)}, which is outside the function")


def _resolved(function: FunctionType, local: set[str], node: ast.expr) -> Any:
    """Returns the value of a captured name or of a module's attribute, or else `_UNKNOWN`."""
    if isinstance(node, ast.Name) and node.id not in local:
        try:
            return captured(node.id, function)
        except (KeyError, ValueError):
            raise Unsupported(f"uses {node.id}, which is not defined") from None
    if isinstance(node, ast.Attribute):
        module = _resolved(function, local, node.value)
        return vars(module).get(node.attr, _UNKNOWN) if isinstance(module, ModuleType) else _UNKNOWN
    return _UNKNOWN
