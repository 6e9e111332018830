"""Reads and assigns variables, and makes the frames that hold them."""

import functools
from typing import Any

from mrgraph.lowering.python.captures import Capture
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.frames import Frame
from mrgraph.lowering.python.value_types import MISSING, Value


def new_frame(
    e: Emitter, names: frozenset[str], function: Capture | None, parent: Frame | None
) -> Frame:
    """Returns a frame that the current one calls."""
    e.check_size()
    frame = Frame(next(e.serial_numbers), e.site, e.frame, names)
    frame.function, frame.parent = function, parent
    frame.line = parent.line if parent else 0
    for name in e.hints.maybe_unbound.get(e.site, ()):
        e.variables[frame, name] = Value(MISSING)
    return frame


def captured(name: str, function: Any) -> Any:
    """Returns a variable of a function's closure, or a global. Raises KeyError or ValueError."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        return function.__closure__[free.index(name)].cell_contents
    scope = function.__globals__
    return scope[name] if name in scope else function.__builtins__[name]


def load(e: Emitter, name: str) -> Value:
    owner = e.frame.owner_of(name)
    if owner is None:
        assert e.frame.function
        try:
            capture = e.captures.child(e.frame.function, name, functools.partial(captured, name))
        except (KeyError, ValueError):
            raise Unsupported(f"uses {name}, which is not defined") from None
        return e.value_of(capture)
    if value := e.variables.get((owner, name)):
        if MISSING not in value.type.alternatives:
            return value
        value = e.dispatch(value, lambda found: e.fall_back() if found.type is MISSING else found)
        e.variables[owner, name] = value
        return value
    # A variable that only some paths have bound was dropped where they met.
    names = e.hints.maybe_unbound.setdefault(owner.site, set())
    if name in names and not e.hints.has_changed:
        raise Unsupported(f"uses {name} in a closure that has outlived its function")
    names.add(name)
    e.hints.has_changed = True
    e.fall_back()


def store(e: Emitter, name: str, value: Value) -> None:
    owner = e.frame.owner_of(name)
    if owner is None:
        raise Unsupported(f"assigns to {name}, which is outside the function")
    e.variables[owner, name] = value
