"""Pickling what has no importable name: lambdas, and classes defined inside functions.

A copy of a class would break `isinstance` and `==` on the rank that receives it. Every rank runs
the same script, so the receiver has a twin of the class, and that is found by name.
"""

import gc
import io
import os
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle

_Loads = Callable[[bytes], Any]

_copies: weakref.WeakSet[type] = weakref.WeakSet()
# Classes that went to started ranks, where there is no script and so no twin; and the reverse.
_shipped: dict[bytes, type] = {}
_tokens: dict[type, bytes] = {}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type) or value.__module__ == "builtins":
            return super().reducer_override(value)
        if _has_importable_name(value):
            return NotImplemented
        name = (value.__module__, value.__qualname__)
        if value in _tokens:
            return _find_shipped_class, (_tokens[value], name, cloudpickle.dumps(value))
        return _find_local_class, (name, _age(value), cloudpickle.dumps(value))


def dumps(value: Any, buffer_callback: Callable[[Any], bool]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def token_for(cls: type) -> bytes:
    """Names a class that is being sent to started ranks, which `adopt` it."""
    if cls not in _tokens:
        adopt({os.urandom(12): cls})
    return _tokens[cls]


def adopt(classes: dict[bytes, type]) -> None:
    _shipped.update(classes)
    _tokens.update({cls: token for token, cls in classes.items()})


def _find_shipped_class(
    token: bytes, name: tuple[str, str], by_value: bytes, loads: _Loads = pickle.loads
) -> type:
    """A later job, reading a checkpoint, does not know the token."""
    return _shipped.get(token) or _find_local_class(name, 0, by_value, loads)


def _has_importable_name(cls: type) -> bool:
    found: Any = sys.modules.get(cls.__module__)
    for part in cls.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is cls


def _namesakes(name: tuple[str, str]) -> list[type]:
    """The live classes of that name, newest first: a function may have been called twice."""
    found: dict[type, None] = {}
    seen, stack = {id(object)}, [object]
    while stack:
        for cls in reversed(type.__subclasses__(stack.pop())):
            if id(cls) not in seen:
                seen.add(id(cls))
                stack.append(cls)
                if cls.__qualname__ == name[1] and cls.__module__ == name[0]:
                    found[cls] = None
    return [cls for cls in found if cls not in _copies]


def _live_namesakes(name: tuple[str, str]) -> list[type]:
    if len(_namesakes(name)) > 1:
        gc.collect()  # Dead classes linger until a collection, which ranks run at different times.
    return _namesakes(name)


def _age(cls: type) -> int:
    namesakes = _live_namesakes((cls.__module__, cls.__qualname__))
    return namesakes.index(cls) if cls in namesakes else 0


def _find_local_class(
    name: tuple[str, str], age: int, by_value: bytes, loads: _Loads = pickle.loads
) -> type:
    namesakes = _live_namesakes(name)
    if age < len(namesakes):
        return namesakes[age]
    copy: type = loads(by_value)
    _copies.add(copy)
    return copy
