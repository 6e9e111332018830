"""Finds a function's syntax tree, and checks it against the function's code object.

A candidate is compiled again and must give the same bytecode. So neither an edited file nor two
lambdas on one line can mislead the compiler.
"""

import __future__

import ast
import copy
import functools
import inspect
import itertools
import linecache
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from mrgraph.ir.user_code import interactive_lines
from mrgraph.lowering.python.errors import Unsupported

Definition = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# The flags that say how a function is called. The others only reflect its surroundings.
_CALL_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


class _File(NamedTuple):
    definitions: dict[int, list[Definition]]
    # Python compiles `name.method()` differently if the module imports that name.
    imported: list[str]


def definition_of(function: FunctionType) -> Definition:
    """Returns a function's definition, or raises Unsupported."""
    code, is_found = function.__code__, False
    for text in _source_texts(function):
        is_found |= bool(text)
        if definition := _matching_definition(text, code):
            return definition
    if is_found and code.co_filename != "<string>":
        raise Unsupported(f"the source of {code.co_name} has changed since it was loaded")
    raise Unsupported(f"the source of {code.co_name} cannot be found")


def _source_texts(function: FunctionType) -> Iterator[str]:
    file = function.__code__.co_filename
    if lines := linecache.getlines(file, function.__globals__):
        yield _text_of(lines)
        linecache.checkcache(file)
        yield _text_of(linecache.getlines(file, function.__globals__))
    if lines := interactive_lines(function.__code__):
        yield _text_of(lines)
    if file == "<string>":  # This may be the program of `python -c`.
        pairs = itertools.pairwise(sys.orig_argv)
        yield from (text for flag, text in pairs if flag[:1] == "-" and flag[-1:] == "c")


def _text_of(lines: list[str]) -> str:
    return "".join(line if line.endswith("\n") else line + "\n" for line in lines)


@functools.lru_cache(maxsize=1024)
def _matching_definition(text: str, code: CodeType) -> Definition | None:
    file, wanted = _parse(text), _normalized(code)
    for found in file.definitions.get(code.co_firstlineno, ()):
        definition = _mangled(found, code.co_qualname)
        # A notebook compiles each statement of a cell without the cell's imports.
        for imported in (file.imported, []):
            if _compiled(definition, code, imported) == wanted:
                return definition
    return None


def _mangled(definition: Definition, qualified_name: str) -> Definition:
    """Spells a method's private attributes, such as `self.__size`, as its class stores them."""
    scopes = qualified_name.split(".")
    owners = [name for name, inner in itertools.pairwise(scopes) if "<locals>" not in (name, inner)]
    if not owners:
        return definition
    definition = copy.deepcopy(definition)
    for node in ast.walk(definition):
        if (
            isinstance(node, ast.Attribute)
            and node.attr.startswith("__")
            and node.attr[-2:] != "__"
        ):
            node.attr = f"_{owners[-1].lstrip('_')}{node.attr}"
    return definition


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> _File:
    file = _File(defaultdict(list), [])
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except (SyntaxError, ValueError):
        return file
    has_lambdas = "lambda" in text
    waiting: list[tuple[Any, bool]] = [(module, True)]
    while waiting:
        node, is_global = waiting.pop()
        if isinstance(node, Definition):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            file.definitions[first].append(node)
        elif is_global and isinstance(node, ast.Import | ast.ImportFrom):
            file.imported.extend((a.asname or a.name).partition(".")[0] for a in node.names)
        is_global &= not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        waiting += [
            (child, is_global)
            for child in ast.iter_child_nodes(node)
            if has_lambdas or not isinstance(child, ast.expr)
        ]
    return file


def _compiled(definition: Definition, model: CodeType, imported: list[str]) -> Any:
    """Compiles a definition inside a function that has its free variables, but runs nothing."""
    imports = "".join(f"import {name}\n" for name in imported if name != "*")
    module: Any = ast.parse(f"{imports}def outer({', '.join(model.co_freevars)}): pass")
    bare = copy.copy(definition)
    bare.args = copy.copy(bare.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(bare.args.kwonlyargs)
    if isinstance(bare, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(bare), bare)]
    else:
        bare.decorator_list, bare.name = [], "<function>"
        body = [bare]
    module.body[-1].body = body
    flags = model.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(module, "", "exec", flags, dont_inherit=True)
    except SyntaxError:
        return None
    for _ in range(2):
        code = [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]
    return _normalized(code)


def _normalized(code: CodeType) -> CodeType:
    """Returns code that compares equal to all code that does the same."""
    return code.replace(
        co_consts=tuple(_normalized(c) if isinstance(c, CodeType) else c for c in code.co_consts),
        co_flags=code.co_flags & _CALL_FLAGS,
        co_name="",
        co_qualname="",
        co_firstlineno=1,
        co_linetable=b"",
    )


class Scope(NamedTuple):
    """What the body of a function binds, and whether it yields."""

    names: frozenset[str]
    is_generator: bool


@functools.lru_cache(maxsize=1024)
def scope_of(definition: Definition) -> Scope:
    arguments = definition.args
    names = {node.arg for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)}
    outer: set[str] = set()
    is_generator = False
    body = definition.body
    waiting: list[ast.AST] = [*body] if isinstance(body, list) else [body]
    while waiting:
        match node := waiting.pop():
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                names.add(name)
            case ast.FunctionDef() | ast.Lambda():
                names.update([node.name] if isinstance(node, ast.FunctionDef) else [])
                waiting.append(node.args)
                continue
            case ast.comprehension():
                waiting += [node.iter, *node.ifs]
                continue
            case ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.Import() | ast.ImportFrom():
                names.update((a.asname or a.name).partition(".")[0] for a in node.names)
            case ast.Global() | ast.Nonlocal():
                outer.update(node.names)
            case ast.Yield() | ast.YieldFrom():
                is_generator = True
        waiting += ast.iter_child_nodes(node)
    return Scope(frozenset(names - outer), is_generator)


def targets_of(comprehension: Comprehension) -> frozenset[str]:
    """Returns the variables that belong to a comprehension."""
    return frozenset(
        node.id
        for clause in comprehension.generators
        for node in ast.walk(clause.target)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
