"""Finds the type of Python objects: sampled records, or captured values."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import chain
from typing import Any

import numpy as np

from mrgraph.lowering.python import classes
from mrgraph.lowering.python.value_types import (
    BYTES,
    MISSING,
    NEVER,
    NONE,
    NUMBERS,
    STR,
    Array,
    Cell,
    Opaque,
    Record,
    Sequence,
    Table,
    Tuple,
    Type,
    union_of,
)

_ATOMS: dict[type, Type] = {**NUMBERS, str: STR, bytes: BYTES, type(None): NONE}
_MAX_DEPTH = 8
# A longer tuple is a sequence, which is not held in registers.
_MAX_TUPLE_LENGTH = 32


class Inference:
    """Infers types. A *place* says where a value lies within a record or a captured value.

    A dict is a `Record`, unless its place is in `dynamic_dicts`.
    """

    def __init__(self, dynamic_dicts: set[Hashable]) -> None:
        self._dynamic_dicts = dynamic_dicts
        # The objects that each record type came from. A field's type is found when it is needed.
        self.samples: dict[Record, list[Any]] = {}

    def type_of(self, objects: list[Any], place: tuple[Hashable, ...]) -> Type:
        """Returns a type that holds all the objects, except for integers past 64 bits."""
        by_class: dict[type, list[Any]] = defaultdict(list)
        if len(present := set(map(type, objects))) == 1:
            by_class[present.pop()] = objects
        else:
            for value in objects:
                by_class[type(value)].append(value)
        # A fixed order of alternatives lets other samples give the very same code.
        ordered = sorted(by_class, key=lambda cls: cls.__name__)
        found = [t for cls in ordered for t in self._types(cls, by_class[cls], (*place, cls))]
        return union_of(found) if found else NEVER

    def field(self, record: Record, name: str) -> int:
        """Returns the position of a borrowed record's field, which is added if it is new."""
        if name not in record.names:
            objects = self.samples[record]
            place: Any = record.borrowed_from
            if record.cls is dict:
                values = [value[name] for value in objects if name in value]
            else:
                values = [getattr(value, name) for value in objects if hasattr(value, name)]
            found = self.type_of(values, (*place, name)).alternatives
            record.names.append(name)
            record.cells.append(Cell(union_of([*found, MISSING])))
        return record.names.index(name)

    def _types(self, cls: type, objects: list[Any], place: tuple[Hashable, ...]) -> list[Type]:
        def cell(items: Any, name: Hashable) -> Cell:
            return Cell(self.type_of(list(chain.from_iterable(items)), (*place, name)))

        if cls in _ATOMS:
            return [_ATOMS[cls]]
        if len(place) > 2 * _MAX_DEPTH:
            return [Opaque(cls)]
        if cls is tuple or (classes.is_named_tuple(cls) and not cls.__dictoffset__):
            lengths = set(map(len, objects))
            if len(lengths) == 1 and (cls is not tuple or max(lengths) <= _MAX_TUPLE_LENGTH):
                columns = ([value[n] for value in objects] for n in range(max(lengths)))
                items = (self.type_of(column, (*place, n)) for n, column in enumerate(columns))
                return [Tuple(cls, tuple(items))]
        if cls in (tuple, list):
            return [Sequence(cls, [cell(objects, "item")], is_borrowed=True)]
        if cls in (set, frozenset):
            return [Table(cls, [cell(objects, "key")], is_borrowed=True)]
        if cls is dict and place in self._dynamic_dicts:
            cells = [cell(objects, "key"), cell(map(dict.values, objects), "value")]
            return [Table(cls, cells, is_borrowed=True)]
        if cls is dict or classes.is_plain_dataclass(cls):
            record = Record(cls, [], [], borrowed_from=place)
            self.samples[record] = objects
            return [record]
        if cls is np.ndarray:
            shapes = dict.fromkeys((array.dtype, array.ndim) for array in objects)
            if all(dtype.type in NUMBERS and dtype.isnative and n for dtype, n in shapes):
                return [Array(dtype, dimensions) for dtype, dimensions in shapes]
        return [Opaque(cls)]
