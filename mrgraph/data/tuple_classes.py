"""The classes of a Table's rows, and names by which another process finds a class of tuples."""

import functools
import importlib
import json
import sys
from collections import namedtuple
from typing import Any

_column_names: dict[type, tuple[str, ...]] = {}


@functools.cache
def row_class(names: tuple[str, ...]) -> Any:
    """Returns the named tuple class for these columns.

    Its instances are unpickled as instances of the receiving process's class for the same columns.
    """
    cls: Any = namedtuple("Row", names, rename=True)  # type: ignore[misc]
    setattr(cls, "__reduce__", lambda self: (_make_row, (names, tuple(self))))  # noqa: B010
    # A column name that is not an identifier cannot name a field, but `_asdict` preserves it.
    setattr(cls, "_asdict", lambda self: dict(zip(names, self, strict=True)))  # noqa: B010
    _column_names[cls] = names
    return cls


def _make_row(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return tuple.__new__(row_class(names), values)


# Pickles stored in checkpoints name this function, in the module that passes it on.
_make_row.__module__ = "mrgraph.data.rows"


def name_of(cls: type) -> str | None:
    """Returns the name that `named` takes, or None for a class that cannot be imported."""
    if cls in _column_names:
        return json.dumps(_column_names[cls])
    is_global = getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls
    return f"{cls.__module__}:{cls.__qualname__}" if is_global else None


def named(name: str) -> Any:
    if name.startswith("["):
        return row_class(tuple(json.loads(name)))
    module, _, qualified = name.partition(":")
    return getattr(sys.modules.get(module) or importlib.import_module(module), qualified)
