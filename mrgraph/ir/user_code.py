"""Inspects a user's function without calling it: what it refers to, and where it comes from."""

import dis
import functools
import linecache
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

# A longer container is taken to be data, and is not searched.
_MAX_SEARCHED_MEMBERS = 32
MAX_SEARCHED_DEPTH = 6


def calls_hash(function: Any) -> bool:
    """Returns whether a function is the built-in `hash`, or uses it directly or through others."""
    seen: set[int] = set()
    values = [function]
    for _ in range(MAX_SEARCHED_DEPTH):
        if any(value is hash for value in values):
            return True
        new = {id(value): value for value in values if callable(value) and id(value) not in seen}
        seen |= new.keys()
        values = [member for value in new.values() for member in members_of(value)]
    return False


def interactive_lines(code: CodeType) -> list[str]:
    """Later releases of Python 3.13 keep the REPL's input by code object, and not by file name."""
    lookup = getattr(linecache, "_getlines_from_code", None)
    return list(lookup(code)) if lookup else []


def members_of(value: Any) -> Iterable[Any]:
    """Returns the objects that `value` refers to, except for the internals of libraries."""
    cls = type(value)
    if cls in (tuple, list, dict):
        members = value.values() if cls is dict else value
        return members if len(members) <= _MAX_SEARCHED_MEMBERS else ()
    if cls is functools.partial:
        return value.func, *value.args, *value.keywords.values()
    if cls is MethodType:
        return value.__func__, value.__self__
    if cls is FunctionType:
        return _captured_by(value) if is_users_module(value.__module__) else ()
    if issubclass(cls, type):
        return (
            [*vars(value).values(), *value.__bases__] if is_users_module(value.__module__) else ()
        )
    if not is_users_module(cls.__module__):
        return ()
    return [*getattr(value, "__dict__", {}).values(), *vars(cls).values()]


def _captured_by(function: FunctionType) -> Iterator[Any]:
    """Yields a function's defaults, the values in its closure, and the globals that it names.

    The built-in `hash` counts as a global, except in the methods that serve a dict or a set.
    """
    yield function.__defaults__
    yield function.__kwdefaults__
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from map(function.__globals__.get, code.co_names)
        if function.__name__ not in ("__hash__", "__eq__") and _loads_hash(code):
            yield function.__globals__.get("hash", hash)


def _loads_hash(code: CodeType) -> bool:
    """Returns whether code uses a global named `hash`, and not just an attribute of that name."""
    return "hash" in code.co_names and any(
        (instruction.opname, instruction.argval) == ("LOAD_GLOBAL", "hash")
        for instruction in dis.get_instructions(code)
    )


@functools.cache
def is_users_module(module: str | None) -> bool:
    """Returns whether a module is the script or lies beside it, as opposed to being installed."""
    if module == "__main__":
        return True
    path = getattr(sys.modules.get(module or ""), "__file__", None)
    if not path or str(module).partition(".")[0] in ("dask", "mrgraph"):
        return False
    return is_users_file(path)


def is_users_file(path: str) -> bool:
    is_installed = "site-packages" in path or "dist-packages" in path
    return not is_installed and not path.startswith(sysconfig.get_path("stdlib"))
