"""Reads what a function's code is, which variables it uses, and which of them it writes to."""

import ast
import dis
from collections import Counter, defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.source import definition_of

_IGNORED_FIELDS = ("annotation", "returns", "decorator_list", "type_comment", "kind", "ctx")
_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "move_to_end"}
    | {"pop", "popitem", "popleft", "remove", "setdefault", "subtract", "update"}
)


class Access(NamedTuple):
    """One step from a value to a part of it. A `key` of `...` stands for any item."""

    is_attribute: bool
    key: Any


ANY_ITEM = Access(False, ...)


class Code(NamedTuple):
    # The code without its layout, comments, docstrings and annotations.
    text: str
    # The names of all the attributes and globals in it, and of the globals alone.
    names: frozenset[str]
    globals: list[str]
    # The modules that it imports when it is called.
    imports: list[str]
    # The globals and closure variables that it assigns to.
    assigned: frozenset[str]
    # Each variable that it writes into, with the way from there to what is written.
    writes: list[tuple[str, list[Access]]]
    # The attributes of each variable that is used for nothing but its attributes.
    attributes: dict[str, set[str]]


def code_of(function: FunctionType) -> Code:
    """Describes a function by its source or, if that cannot be found, by its bytecode."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    instructions = [each for code in codes for each in dis.get_instructions(code)]

    def operands(*operations: str) -> list[str]:
        return sorted({each.argval for each in instructions if each.opname in operations})

    try:
        definition = definition_of(function)
        text, nodes = tree_text(definition), list(ast.walk(definition))
    except Unsupported:
        text = repr([(i.opname, _operand(i.argval)) for i in instructions if i.opname != "NOP"])
        text += repr([(code.co_varnames, code.co_argcount, code.co_flags) for code in codes])
        nodes = []
    assigned_cells = set(operands("STORE_DEREF")).intersection(codes[0].co_freevars)
    return Code(
        text,
        frozenset(name for code in codes for name in code.co_names),
        operands("LOAD_GLOBAL", "LOAD_NAME"),
        operands("IMPORT_NAME"),
        frozenset(operands("STORE_GLOBAL")) | assigned_cells,
        list(_writes(nodes)),
        _attributes(nodes),
    )


def tree_text(tree: ast.AST) -> str:
    """Writes out a syntax tree. Empty fields are left out, as versions of Python add such ones."""
    parts: list[str] = []
    stack: list[Any] = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            members = [member for member in node if not _is_docstring(member)]
            parts.append(str(len(members)))
            stack += members
        elif isinstance(node, ast.AST):
            fields = {
                name: value
                for name, value in ast.iter_fields(node)
                if value not in (None, []) and name not in _IGNORED_FIELDS
            }
            parts.append(f"{type(node).__name__}({','.join(fields)})")
            stack += fields.values()
        else:
            parts.append(ascii(node))
    return " ".join(parts)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _operand(value: Any) -> Any:
    """Leaves out a code object's address, and the order of a set."""
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return value.co_name if isinstance(value, CodeType) else value


def _writes(nodes: list[ast.AST]) -> Iterator[tuple[str, list[Access]]]:
    for node in nodes:
        path: list[Access] = []
        match node:
            case ast.Call(func=ast.Attribute(value=node, attr=method)) if method in _MUTATORS:
                path.append(ANY_ITEM)
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                pass
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                pass
            case _:
                continue
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Attribute):
                path.append(Access(True, node.attr))
            elif isinstance(node.slice, ast.Constant):
                path.append(Access(False, node.slice.value))
            else:
                path.append(ANY_ITEM)
            node = node.value
        if isinstance(node, ast.Name):
            yield node.id, path[::-1]


def _attributes(nodes: list[ast.AST]) -> dict[str, set[str]]:
    other_uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    attributes = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            attributes[node.value.id].add(node.attr)
            other_uses[node.value.id] -= 1
    return {name: used for name, used in attributes.items() if not other_uses[name]}
