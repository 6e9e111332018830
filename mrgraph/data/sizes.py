"""Estimates the memory that Python objects take.

The kernel knows numbers, strings, bytes, tuples, lists and dicts, and asks `method_of` about any
other type.
"""

import functools
from enum import IntEnum
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from mrgraph._kernels import sizes as kernel

_PROGRAM_TYPES = (type, ModuleType, FunctionType, BuiltinFunctionType, CodeType, FrameType)


class _Method(IntEnum):
    """A way to measure an object. The numbers are those in `kernels/object_sizes.hpp`."""

    # The object is a part of the program, and not data.
    IGNORE = 0
    # The object has a fixed size, to which the objects that it refers to are added.
    MEMBERS = 1
    NUMPY = 2
    # The attribute `nbytes` gives the whole size.
    NBYTES = 3
    # The method `__sizeof__` gives the size, to which the objects that it refers to are added.
    SIZE_OF = 4


@functools.lru_cache(maxsize=256)
def method_of(cls: type) -> int:
    """Returns the way to measure the instances of a class."""
    if issubclass(cls, _PROGRAM_TYPES):
        return _Method.IGNORE
    if issubclass(cls, np.ndarray):
        return _Method.NUMPY
    # pandas takes longer to measure a small frame than to make it.
    if issubclass(cls, np.number | np.bool_) or str(cls.__module__).split(".")[0] == "pandas":
        return _Method.MEMBERS
    # A field of that name, as opposed to a property, need not be the size of its own object.
    if type(getattr(cls, "nbytes", None)).__name__ in ("getset_descriptor", "property"):
        return _Method.NBYTES
    return _Method.MEMBERS if cls.__sizeof__ is object.__sizeof__ else _Method.SIZE_OF


def object_size(value: Any, effort: int = 256) -> int:
    """Estimates the bytes of a value and its members, in bounded time.

    A container with more than `effort` members is sampled.
    """
    return kernel.object_size(value, effort, method_of)


def list_size(values: list[Any]) -> int:
    """Estimates the bytes of a list from all its values, since any one of them may be large."""
    return kernel.list_size(values, method_of)
