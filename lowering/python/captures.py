"""Tracks what compiled code reads from outside its arguments, so that a later run can reuse it.

Each *capture* says how to read one object from its parent, starting at the compiled functions. A
number, text or container is passed to the code as data. Anything else has shaped the code, and has
a *guard*: the later run's object must have the same fingerprint.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, MethodType, ModuleType, UnionType
from typing import Any, NamedTuple

import numpy as np

from mrgraph.lowering.python import classes
from mrgraph.lowering.python.value_types import NUMBERS, Type

_DATA_CLASSES = {*NUMBERS, str, bytes, type(None), list, dict, set, frozenset, np.ndarray}
_MAX_FUNCTIONS = 32
OPERATOR_CLASSES = (operator.itemgetter, operator.attrgetter, operator.methodcaller)


def _holds_functions(value: Any, depth: int) -> bool:
    """Tests for a short tuple, list or dict with functions in it, which may be nested."""
    cls = type(value)
    if cls not in (tuple, list, dict) or len(value) > _MAX_FUNCTIONS or depth > 2:
        return callable(value)
    if cls is dict and not all(type(key) in (str, int) for key in value):
        return False
    return any(_holds_functions(v, depth + 1) for v in (value.values() if cls is dict else value))


def is_passed_as_data(value: Any) -> bool:
    cls = type(value)
    if cls in (tuple, list, dict):
        return not _holds_functions(value, depth=0)
    if classes.is_plain_dataclass(cls):
        return not any(map(callable, [value, *getattr(value, "__dict__", {}).values()]))
    return cls in _DATA_CLASSES or (classes.is_named_tuple(cls) and not cls.__dictoffset__)


def fingerprint(value: Any) -> object:
    """Returns all that compiled code assumes of an object, apart from its further captures."""
    cls = type(value)
    if cls in (bool, int, str, bytes, float):
        return cls, value.hex() if cls is float else value
    if cls is FunctionType:
        return value.__code__, len(value.__defaults__ or ()), tuple(value.__kwdefaults__ or ())
    if cls is functools.partial:
        return cls, len(value.args), tuple(value.keywords)
    if cls in (tuple, list, dict):
        return cls, tuple(value) if cls is dict else len(value)
    if cls is UnionType:
        return cls, value.__args__
    if cls in OPERATOR_CLASSES:
        return cls, repr(value)
    if cls is MethodType or not (
        isinstance(value, type | ModuleType) or cls.__module__ in ("builtins", "numpy")
    ):
        return cls
    owner = getattr(value, "__self__", None)
    if cls is range or (owner is not None and is_passed_as_data(owner)):
        return cls, type(owner), getattr(value, "__name__", None)
    return _Identity(value)


def _members_of(cls: type) -> str:
    bases = (vars(base) for base in cls.__mro__ if base.__module__ != "builtins")
    members = ((name, type(member)) for base in bases for name, member in base.items())
    return repr([(name, kind) for name, kind in members if hasattr(kind, "__get__")])


class _Identity:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value


class Capture:
    """One object, with its value in the run that is being compiled."""

    def __init__(self, value: Any, number: int | None = None, is_constant: bool = False) -> None:
        self.value = value
        # The position among the steps of `Bindings`, if it is read in each run.
        self.number = number
        # Whether the object, and all that it refers to, is the same in every run.
        self.is_constant = is_constant
        self.children: dict[Hashable, Capture] = {}
        # For data, the type and the position of its first word.
        self.layout: tuple[Type, int] | None = None


class Bindings(NamedTuple):
    """Reads the captured values of a run. It refers to none of the values of any earlier run."""

    # The number of a parent, or None for the run's functions, and how to read a child from it.
    steps: tuple[tuple[int | None, Callable[[Any], Any]], ...]
    guards: tuple[tuple[int, object], ...]
    # Pairs of steps that must give the very same object.
    identical: tuple[tuple[int, int], ...]
    # The numbers of the steps that give data, in the order of their words.
    data: tuple[int, ...]

    def read(self, functions: Sequence[Any]) -> list[Any] | None:
        """Returns the data for these functions, or None if the code does not fit them."""
        values: list[Any] = []
        guards = dict(self.guards)
        for number, (parent, read) in enumerate(self.steps):
            try:
                values.append(read(functions if parent is None else values[parent]))
            except (LookupError, AttributeError, ValueError, TypeError):
                return None
            if number in guards and fingerprint(values[-1]) != guards[number]:
                return None
        if any(values[first] is not values[second] for first, second in self.identical):
            return None
        return [values[number] for number in self.data]


class Captures:
    """The captures of one compilation."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._steps: list[tuple[int | None, Callable[[Any], Any]]] = []
        self._guards: dict[int, object] = {}
        self._fixed: dict[tuple[int, bool], Capture] = {}
        self._identical: set[tuple[int, int]] = set()
        self._root = Capture(functions)
        self.data: list[Capture] = []
        self._words = 0

    def function(self, position: int) -> Capture:
        return self.child(self._root, position, operator.itemgetter(position))

    def constant(self, value: Any) -> Capture:
        """Returns a capture of an object that never changes."""
        return self._fixed.setdefault((id(value), True), Capture(value, is_constant=True))

    def of_class(self, cls: type) -> Capture:
        """Returns a capture of the class of a value. Its attributes are read again in each run."""
        return self._fixed.setdefault((id(cls), False), Capture(cls))

    def child(self, parent: Capture, key: Hashable, read: Callable[[Any], Any]) -> Capture:
        """Returns the capture of `read(parent.value)`. `read` must not refer to users' objects."""
        if key not in parent.children and parent.is_constant:
            parent.children[key] = self.constant(read(parent.value))
        elif key not in parent.children:
            value = read(parent.value)
            number = None if parent is self._root else self._number(parent)
            parent.children[key] = Capture(value, len(self._steps))
            self._steps.append((number, read))
        return parent.children[key]

    def guard(self, capture: Capture) -> None:
        if capture.number is not None and capture.number not in self._guards:
            self._guards[capture.number] = fingerprint(capture.value)

    def guard_class(self, cls: type) -> None:
        """Guards which attributes a user's class has, and of what kinds they are."""
        self.guard(self.child(self.of_class(cls), "members", _members_of))

    def guard_identical(self, first: Capture, second: Capture) -> None:
        self._identical.add((self._number(first), self._number(second)))

    def add_data(self, capture: Capture, type: Type) -> None:
        self._number(capture)
        capture.layout = type, self._words
        self._words += len(type.parts)
        self.data.append(capture)

    def bindings(self) -> Bindings:
        data = tuple(map(self._number, self.data))
        return Bindings(
            tuple(self._steps), tuple(self._guards.items()), tuple(self._identical), data
        )

    def _number(self, capture: Capture) -> int:
        if capture.number is None:
            capture.number, value = len(self._steps), capture.value
            self._steps.append((None, lambda _: value))
        return capture.number
