"""Pickles objects that have no importable name, such as lambdas and local classes.

A local class is one that is defined inside a function. Unpickling a copy of it would break
`isinstance` and `==` on the receiving rank. But every rank runs the same script, so the receiver
normally has its own definition of the class, which is looked up by name. A copy is the fallback.

The ranks that `Context(ranks=)` starts do not run the script. A class that is shipped to them is
identified by a random token instead. It also keeps its name, for a later job that finds it in a
checkpoint.
"""

import gc
import io
import os
import pickle
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cloudpickle

_Loads = Callable[[bytes], Any]

# The classes that were unpickled by value, each with the `_definition_index` of its original. They
# do not count as this process's own definitions.
_copied_classes: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
_copies_by_pickle: weakref.WeakValueDictionary[bytes, type] = weakref.WeakValueDictionary()
# The classes that were shipped to started ranks, and their tokens.
_classes_by_token: dict[bytes, type] = {}
_tokens_by_class: dict[type, bytes] = {}
# On a started rank, the classes of the latest request, by name and definition index.
_shipped_definitions: dict[tuple[tuple[str, str], int], type] = {}


class ShippedClass(NamedTuple):
    """A class for the started ranks, with what identifies it in the script's process."""

    cls: type
    token: bytes
    qualified_name: str
    definition_index: int


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a class by reference if it is importable, and otherwise as a call that finds it."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type) or value.__module__ == "builtins":
            return super().reducer_override(value)
        if _has_importable_name(value):
            return NotImplemented
        name = (value.__module__, value.__qualname__)
        index, by_value = _definition_index(value), cloudpickle.dumps(value)
        if value in _tokens_by_class:
            return _find_shipped_class, (_tokens_by_class[value], name, by_value, index)
        return _find_local_class, (name, index, by_value)


def dumps(value: Any, buffer_callback: Callable[[Any], bool]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def for_shipping(cls: type) -> ShippedClass:
    """Describes a class that is being shipped to started ranks, which `adopt` it."""
    if cls not in _tokens_by_class:
        _register(cls, os.urandom(12))
    index = _definition_index(cls) if "<locals>" in cls.__qualname__ else 0
    return ShippedClass(cls, _tokens_by_class[cls], cls.__qualname__, index)


def adopt(classes: Iterable[ShippedClass]) -> None:
    """Registers the classes that have been shipped to this rank with a request."""
    _shipped_definitions.clear()
    for cls, token, qualified_name, index in classes:
        _register(cls, token)
        _mark_as_copy(cls, qualified_name, index)
        _shipped_definitions[(cls.__module__, qualified_name), index] = cls


def _register(cls: type, token: bytes) -> None:
    _classes_by_token[token], _tokens_by_class[cls] = cls, token


def _mark_as_copy(cls: type, qualified_name: str, index: int) -> None:
    # cloudpickle keeps only the last part of a class's qualified name.
    if cls.__qualname__ != qualified_name:
        cls.__qualname__ = qualified_name
    _copied_classes[cls] = index


# Pickles stored in checkpoints name this function, so it must keep its name and its module.
def _find_shipped_class(
    token: bytes,
    name: tuple[str, str],
    by_value: bytes,
    index: int = 0,
    *,
    loads: _Loads = pickle.loads,
) -> type:
    """Returns the class that has this token, or else falls back to `_find_local_class`.

    The fallback is for a later job that reads a checkpoint, and does not know the token.
    """
    return _classes_by_token.get(token) or _find_local_class(name, index, by_value, loads)


def _has_importable_name(cls: type) -> bool:
    target: Any = sys.modules.get(cls.__module__)
    for part in cls.__qualname__.split("."):
        target = getattr(target, part, None)
    return target is cls


def _classes_named(name: tuple[str, str]) -> list[type]:
    """Returns this process's own classes with this module and qualified name, newest first.

    There are several if the function that defines the class was called more than once.
    """
    matches: dict[type, None] = {}
    seen, stack = {id(object)}, [object]
    while stack:
        for cls in reversed(type.__subclasses__(stack.pop())):
            if id(cls) not in seen:
                seen.add(id(cls))
                stack.append(cls)
                if cls.__qualname__ == name[1] and cls.__module__ == name[0]:
                    matches[cls] = None
    return [cls for cls in matches if cls not in _copied_classes]


def _live_classes_named(name: tuple[str, str]) -> list[type]:
    """Returns the result of `_classes_named`, after collecting garbage if it is ambiguous."""
    if len(_classes_named(name)) > 1:
        # An unreachable class remains until a garbage collection, and ranks collect at different
        # times.
        gc.collect()
    return _classes_named(name)


def _definition_index(cls: type) -> int:
    """Returns the position of a class among the live classes of its name. The newest is 0."""
    if cls in _copied_classes:
        return _copied_classes[cls]
    candidates = _live_classes_named((cls.__module__, cls.__qualname__))
    return candidates.index(cls) if cls in candidates else 0


# Pickles stored in checkpoints name this function, so it must keep its name and its module.
def _find_local_class(
    name: tuple[str, str], index: int, by_value: bytes, loads: _Loads = pickle.loads
) -> type:
    """Returns this process's own definition of a class, or else a copy loaded from `by_value`.

    `index` is the sender's `_definition_index` of the class.
    """
    if (name, index) in _shipped_definitions:
        return _shipped_definitions[name, index]
    candidates = _live_classes_named(name)
    if index < len(candidates):
        return candidates[index]
    copy = _copies_by_pickle.get(by_value)
    if copy is None:
        copy = _copies_by_pickle[by_value] = loads(by_value)
        _mark_as_copy(copy, name[1], index)
        # For a class that it has loaded before, cloudpickle makes an empty class and discards it.
        # A later lookup by name must not take that one for this process's own definition.
        gc.collect()
    return copy
