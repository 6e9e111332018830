"""Finds the state that a job's functions keep, such as caches and counters.

Its value depends on which records this process has seen, so it is no part of a job's identity.
"""

import contextlib
import inspect
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from mrgraph.driver.job_identity.function_code import ANY_ITEM, Access, Code

# The id of an object, and the name of an attribute or the key of an item. `...` is all its items.
Place = tuple[int, Any]

_CONTAINERS = (list, dict, set, deque, bytearray, np.ndarray)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__setstate__", "__init_subclass__")


class StateFinder:
    """Collects the user's functions and objects that a job refers to."""

    def __init__(self) -> None:
        self.functions: dict[FunctionType, Code] = {}
        # The class and the name of each function that was found in a class.
        self.methods: dict[FunctionType, tuple[type, str]] = {}
        # The names of the methods that were found bound to an object.
        self.bound_names: set[str] = set()
        self.instances: dict[type, list[Any]] = defaultdict(list)

    def written_places(self) -> frozenset[Place]:
        return frozenset(place for f in self._called() for place in self._written_by(f))

    def _called(self) -> list[FunctionType]:
        """Leaves out the methods that the job cannot call. They may well set its parameters."""
        names = set(self.bound_names)
        called: list[FunctionType] = []

        def may_be_called(function: FunctionType) -> bool:
            name = self.methods[function][1] if function in self.methods else "__call__"
            return name not in _CONSTRUCTORS and (name in names or name.startswith("__"))

        while found := [f for f in self.functions if f not in called and may_be_called(f)]:
            called += found
            names.update(*(self.functions[function].names for function in found))
        return called

    def _written_by(self, function: FunctionType) -> Iterator[Place]:
        code, cells = self.functions[function], cells_of(function)
        for name in code.assigned:
            yield (id(cells[name]), ...) if name in cells else (id(function.__globals__), name)
        variables = {name: function.__globals__.get(name) for name in code.globals}
        variables |= defaults_of(function) | closure_of(function)
        for name, path in code.writes:
            roots = [variables[name]] if name in variables else []
            if function in self.methods and (name,) == function.__code__.co_varnames[:1]:
                owner = self.methods[function][0]
                classes = [cls for cls in self.instances if owner in cls.__mro__]
                roots = [owner, *(each for cls in classes for each in self.instances[cls])]
            for root in roots:
                yield from _place(root, path)


def _place(value: Any, path: Sequence[Access]) -> Iterator[Place]:
    """Follows a path as far as it is known before the call, without running any of the code."""
    access, *rest = path
    if access.is_attribute and not rest:
        yield id(vars(value) if isinstance(value, ModuleType) else value), access.key
    elif access.is_attribute:
        member = inspect.getattr_static(value, access.key, None)
        if isinstance(member, MemberDescriptorType):
            member = getattr(value, access.key, None)
        yield from _place(member, rest)
    elif isinstance(value, dict) and access != ANY_ITEM:
        yield id(value), access.key
    elif isinstance(value, _CONTAINERS):
        yield id(value), ...


def cells_of(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Returns the closure variables that have a value."""
    values = {}
    for name, cell in cells_of(function).items():
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def defaults_of(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})
