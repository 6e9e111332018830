"""Reads what a function's code is, and which variables and modules it uses."""

import ast
import contextlib
import dis
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.source import definition_of

_IGNORED_FIELDS = ("annotation", "returns", "decorator_list", "type_comment", "kind", "ctx")
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")

# The ways in which a value is used. `x.a.b` is ("a", "b"), and `x` by itself is ().
Uses = set[tuple[str, ...]]


class Import(NamedTuple):
    level: int
    names: tuple[str, ...] | None
    module: str


class Code(NamedTuple):
    """All but `source` is read from the bytecode, so it is the same if the source is lost."""

    # The code without its layout, comments, docstrings and annotations, or else the bytecode.
    source: str
    bytecode: str
    globals: set[str]
    imports: list[Import]
    uses: dict[str, Uses]


def code_of(function: FunctionType) -> Code:
    instructions = _instructions(function.__code__)
    source = bytecode = bytecode_text(function.__code__)
    with contextlib.suppress(Unsupported):
        source = _tree_text(definition_of(function))
    imports = [
        Import(*(each.argval for each in instructions[index - 2 : index + 1]))
        for index, instruction in enumerate(instructions)
        if instruction.opname == "IMPORT_NAME"
    ]
    globals = {each.argval for each in instructions if each.opname in _GLOBAL_LOADS}
    return Code(source, bytecode, globals, imports, _uses(instructions))


def bytecode_text(code: CodeType) -> str:
    signatures = [
        (each.co_varnames, each.co_argcount, each.co_kwonlyargcount, each.co_flags)
        for each in _with_inner(code)
    ]
    handlers = [each.co_exceptiontable for each in _with_inner(code)]
    operations = [(each.opname, _operand(each.argval)) for each in _instructions(code)]
    return repr((signatures, handlers, operations))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    instructions = (each for inner in _with_inner(code) for each in dis.get_instructions(inner))
    return [each for each in instructions if each.opname not in ("NOP", "EXTENDED_ARG")]


def _uses(instructions: list[dis.Instruction]) -> dict[str, Uses]:
    uses = defaultdict(set)
    for index, each in enumerate(instructions):
        if each.opname in _GLOBAL_LOADS or "LOAD_FAST" in each.opname or "DEREF" in each.opname:
            # Since Python 3.13, one instruction may load two variables.
            *others, name = each.argval if isinstance(each.argval, tuple) else [each.argval]
            following = map(instructions.__getitem__, range(index + 1, len(instructions)))
            loads = takewhile(lambda load: load.opname in _ATTRIBUTE_LOADS, following)
            uses[name].add(tuple(load.argval for load in loads))
            for other in others:
                uses[other].add(())
    return uses


def _tree_text(tree: ast.AST) -> str:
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


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Returns the closure variables that have a value."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def defaults_of(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})
