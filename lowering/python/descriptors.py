"""Describes types to the C++ library, which converts values to and from Python objects."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from mrgraph.lowering.python import value_types as types
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.value_types import Type

# The numbers are those in `kernels/jit_types.hpp`.
Kind = IntEnum(
    "Kind",
    "NONE MISSING BOOLEAN INTEGER REAL TEXT BYTES TUPLE CHOICE SEQUENCE TABLE RECORD ARRAY OBJECT",
    start=0,
)
_ATOM_KINDS: dict[Type, Kind] = {
    types.NONE: Kind.NONE,
    types.MISSING: Kind.MISSING,
    types.STR: Kind.TEXT,
    types.BYTES: Kind.BYTES,
}
_NUMBER_KINDS = {"b": Kind.BOOLEAN, "i": Kind.INTEGER, "f": Kind.REAL}
_CLASS_KINDS: dict[type, Kind] = {
    types.Tuple: Kind.TUPLE,
    types.Union: Kind.CHOICE,
    types.Sequence: Kind.SEQUENCE,
    types.Table: Kind.TABLE,
    types.Record: Kind.RECORD,
    types.Array: Kind.ARRAY,
    types.Opaque: Kind.OBJECT,
}
_MAX_DEPTH = 32


class Descriptor(NamedTuple):
    """The fields of `Type` in `kernels/jit_types.hpp`. Children are given by their numbers."""

    kind: int
    width: int
    cls: Any
    detail: Any
    children: tuple[int, ...]


class TypeNumbers:
    """Numbers types. They are described last, since a borrowed record gains fields until then."""

    def __init__(self) -> None:
        self.numbers: dict[Type, int] = {}

    def number(self, type: Type) -> int:
        if type not in self.numbers:
            _check_depth(type, 0)
        return self.numbers.setdefault(type, len(self.numbers))

    def descriptors(self) -> list[Descriptor]:
        described: list[Descriptor] = []
        while len(described) < len(self.numbers):
            described += map(self._describe, list(self.numbers)[len(described) :])
        return described

    def _describe(self, type: Type) -> Descriptor:
        cls: Any = type.cls
        detail: Any = None
        if isinstance(type, types.Number):
            kind, cls = _NUMBER_KINDS[type.kind], cls if type.is_numpy else None
        else:
            kind = _ATOM_KINDS[type] if type in _ATOM_KINDS else _CLASS_KINDS[type.__class__]
        if isinstance(type, types.Record):
            detail = tuple(type.names)
        elif isinstance(type, types.Array):
            detail = memoryview(np.empty(1, type.dtype).data).format.encode()
        return Descriptor(
            kind, len(type.parts), cls, detail, tuple(map(self.number, type.children))
        )


def _check_depth(type: Type, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise Unsupported("nests containers to any depth")
    for child in type.children:
        _check_depth(child, depth + 1)
