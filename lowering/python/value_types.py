"""The types of compiled values, and how two types are joined.

A value is a few *parts*, each an LLVM register that takes one 64-bit word in memory. A tuple is its
items' parts, and a container is a pointer into the arena. A *borrowed* container is a read-only
copy of a Python object, which is a record or a captured value.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np


class Type:
    """The base class. Two types can be alternatives of one union only if their keys differ."""

    cls: Any = None
    parts: tuple[str, ...] = ()
    key: Hashable

    def __str__(self) -> str:
        return str(getattr(self.cls, "__name__", self.cls))

    @property
    def alternatives(self) -> tuple[Type, ...]:
        return (self,)

    @property
    def children(self) -> tuple[Type, ...]:
        """The types of the values that a value of this type holds or points to."""
        return ()


class Atom(Type):
    """A type that has no parameters."""

    def __init__(self, cls: Any, *parts: str) -> None:
        self.cls, self.key, self.parts = cls, cls, parts


class Number(Atom):
    """A Python or NumPy number. Its kind is "b" for a boolean, "i" for an integer, or "f"."""

    def __init__(self, cls: type, kind: str) -> None:
        super().__init__(cls, {"b": "i1", "i": "i64", "f": "double"}[kind])
        self.kind, self.is_numpy = kind, issubclass(cls, np.generic)


BOOL, INT, FLOAT = Number(bool, "b"), Number(int, "i"), Number(float, "f")
# Text is a pointer to UTF-8, and twice its size plus 1 if it may have multibyte characters.
STR, BYTES = Atom(str, "ptr", "i64"), Atom(bytes, "ptr", "i64")
NONE = Atom(type(None))
# The value of a variable that is unbound, or of a key that a dict lacks.
MISSING = Atom("missing")
# An address that only the compiler's own code uses.
POINTER = Atom("pointer", "ptr")
NUMBERS: dict[type, Number] = {number.cls: number for number in (BOOL, INT, FLOAT)} | {
    np.dtype(code).type: Number(np.dtype(code).type, kind)
    for kind, codes in {"b": "?", "i": "bhilqBHI", "f": "fd"}.items()
    for code in codes
}


class Compound(Type):
    """A type whose parts are those of its items. Types with equal keys are joined item by item."""

    def __init__(self, cls: Any, items: tuple[Type, ...], detail: Any = None) -> None:
        self.cls, self.items, self.detail = cls, items, detail
        self.key = (cls, len(items), detail)
        self.parts = tuple(chain.from_iterable(item.parts for item in items))

    @property
    def children(self) -> tuple[Type, ...]:
        return self.items


class Tuple(Compound):
    """A tuple or a named tuple of known length."""


class Lazy(Compound):
    """A function, an iterator, a range or a view. Only the compiler knows how to use its items."""

    def __init__(self, cls: Any, items: tuple[Type, ...], detail: Any = None) -> None:
        super().__init__(cls, items, detail)
        if cls in ("view", "entries", "cursor", "method"):  # Their items must not become unions.
            self.key = (self.key, *(item.key for item in items))
        elif cls == "map":
            self.key = (self.key, items[1].key)


class Union(Type):
    """One of several types: the number of the one that holds, then the parts of them all."""

    cls = "value of varying type"

    def __init__(self, alternatives: tuple[Type, ...]) -> None:
        self._alternatives = alternatives
        self.parts = ("i64", *chain.from_iterable(type.parts for type in alternatives))

    @property
    def alternatives(self) -> tuple[Type, ...]:
        return self._alternatives

    @property
    def children(self) -> tuple[Type, ...]:
        return self._alternatives


# The type of the items of a container that never gets any.
NEVER = Union(())


class Cell:
    """The type of a container's items or of one field, which widens as values are stored.

    When one variable may hold either of two containers, their cells are merged.
    """

    def __init__(self, type: Type = NEVER, site: Hashable = None) -> None:
        self._type = type
        self._merged_into: Cell | None = None
        # The places that make the containers.
        self.sites = {site}
        # Whether code has been emitted for the present type, and whether that code is outdated.
        self.is_used = self.is_stale = False
        # For the items of a set: whether their order differs from that of plain insertions.
        self.is_unordered = False

    @property
    def root(self) -> Cell:
        return self._merged_into.root if self._merged_into else self

    @property
    def type(self) -> Type:
        root = self.root
        root.is_used = True
        return root._type

    def widen(self, type: Type) -> None:
        widened_type = widened(self.root._type, type)
        root = self.root
        if widened_type is not root._type:
            root._type = widened_type
            root.is_stale |= root.is_used

    def lose_order(self) -> None:
        root = self.root
        root.is_stale |= not root.is_unordered
        root.is_unordered = True

    def merge(self, other: Cell) -> None:
        root, other = self.root, other.root
        if root is not other:
            other._merged_into = root
            root.sites |= other.sites
            root.is_unordered |= other.is_unordered
            root.is_stale = True
            root.widen(other._type)

    @staticmethod
    def reachable(cells: list[Cell], types: list[Type]) -> set[Cell]:
        """Returns the roots of these cells, and of all cells that they or the types lead to."""
        found: set[Cell] = set()
        while cells or types:
            if not cells:
                type = types.pop()
                cells += type.cells if isinstance(type, Container) else ()
                types += () if isinstance(type, Container) else type.children
            elif (root := cells.pop().root) not in found:
                found.add(root)
                types.append(root._type)
        return found


class Container(Type):
    """A pointer to values whose types are in cells."""

    parts = ("ptr",)

    def __init__(self, cls: type, cells: list[Cell], is_borrowed: bool) -> None:
        self.cls, self.cells, self.is_borrowed = cls, cells, is_borrowed
        self.key = id(self) if is_borrowed else (type(self), cls)

    @property
    def children(self) -> tuple[Type, ...]:
        return tuple(cell.type for cell in self.cells)


class Sequence(Container):
    """A list, or a tuple whose length is not known."""


class Table(Container):
    """A dict, with cells for its keys and its values, or a set or a frozenset, with one cell."""


class Record(Container):
    """A dataclass instance, or a dict whose keys are all constant text. Each field has a cell.

    A borrowed record has only the fields that the code has asked for.
    """

    def __init__(
        self, cls: type, names: list[str], cells: list[Cell], borrowed_from: Hashable = None
    ) -> None:
        super().__init__(cls, cells, borrowed_from is not None)
        self.names, self.borrowed_from = names, borrowed_from
        self.key = (self.key, tuple(names))


class Array(Type):
    """A NumPy array: its object, its data, and a size and a stride for each dimension.

    A row of another array has no object.
    """

    cls = np.ndarray

    def __init__(self, dtype: np.dtype[Any], dimensions: int, is_row: bool = False) -> None:
        self.dtype, self.dimensions, self.is_row = dtype, dimensions, is_row
        self.key = (np.ndarray, dtype.char, dimensions, is_row)
        self.parts = ("ptr", "ptr", *("i64", "i64") * dimensions)


class Opaque(Type):
    """An object that compiled code can only pass on."""

    parts = ("ptr",)

    def __init__(self, cls: type) -> None:
        self.cls, self.key = cls, (Opaque, cls)


class Static(Type):
    """A function, class, module or captured instance that is known while compiling."""

    def __init__(self, capture: Any) -> None:
        self.capture, self.object = capture, capture.value
        self.cls, self.key = type(self.object), capture


class Value(NamedTuple):
    """A type, and an LLVM operand for each of its parts."""

    type: Type
    parts: tuple[str, ...] = ()

    @property
    def operand(self) -> str:
        return self.parts[0]

    @property
    def items(self) -> list[Value]:
        """The items of a compound value, or the alternatives of a union."""
        start, values = int(isinstance(self.type, Union)), []
        for type in self.type.children:
            values.append(Value(type, self.parts[start : start + len(type.parts)]))
            start += len(type.parts)
        return values


def _compound(kind: type[Compound], cls: Any, items: Any, detail: Any = None) -> Value:
    type = kind(cls, tuple(item.type for item in items), detail)
    return Value(type, tuple(chain.from_iterable(item.parts for item in items)))


def tuple_of(items: Collection[Value], cls: type = tuple) -> Value:
    return _compound(Tuple, cls, items)


def lazy(kind: str, *items: Value, detail: Any = None) -> Value:
    return _compound(Lazy, kind, items, detail)


def union_of(alternatives: list[Type]) -> Type:
    return alternatives[0] if len(alternatives) == 1 else Union(tuple(alternatives))


def joined(first: Type, second: Type) -> Type:
    """Returns a type that holds the values of both. It is `first` itself if that holds them all."""
    if first is second:
        return first
    merged = {type.key: type for type in first.alternatives}
    for type in second.alternatives:
        known = merged.setdefault(type.key, type)
        if known is type:
            continue
        if isinstance(known, Compound):
            items = tuple(map(joined, known.items, type.children))
            if items != known.items:
                merged[type.key] = known.__class__(known.cls, items, known.detail)
        elif isinstance(known, Container) and isinstance(type, Container):
            for cell, other in zip(known.cells, type.cells, strict=True):
                cell.merge(other)
    alternatives = list(merged.values())
    return first if tuple(alternatives) == first.alternatives else union_of(alternatives)


def widened(first: Type, second: Type) -> Type:
    """Like `joined`, but tuples of many lengths become one sequence, so that loops settle."""
    type = joined(first, second)
    if type is first:
        return first
    tuples = [t for t in type.alternatives if isinstance(t, Tuple) and t.cls is tuple]
    others = [t for t in type.alternatives if t not in tuples]
    sequence = next((t for t in others if t.key == (Sequence, tuple)), None)
    if not sequence and len(tuples) > 2:
        others.append(sequence := Sequence(tuple, [Cell()], is_borrowed=False))
    if not isinstance(sequence, Sequence):
        return type
    for item in chain.from_iterable(t.items for t in tuples):
        sequence.cells[0].widen(item)
    return first if tuple(others) == first.alternatives else union_of(others)


def types_within(type: Type) -> Iterator[Type]:
    """Yields a type, and once each type that its values hold or point to."""
    seen, waiting = {type}, [type]
    while waiting:
        yield (type := waiting.pop())
        for child in type.children:
            if child not in seen:
                seen.add(child)
                waiting.append(child)


def is_data(type: Type) -> bool:
    """Returns whether values of this type have no functions or iterators in them."""
    if isinstance(type, Tuple | Union):
        return all(map(is_data, type.children))
    return not isinstance(type, Lazy | Static)


def is_mutable(type: Type) -> bool:
    """Returns whether compiled code could change a value of this type, or a part of one."""
    return any(
        isinstance(t, Container) and not t.is_borrowed and t.cls not in (tuple, frozenset)
        for t in types_within(type)
    )
