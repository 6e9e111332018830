"""The constructors and methods of sets.

CPython's order of a set's items depends on how the set was made. A set that was made by adding
items can be made again when its order is needed. If the order of any other is needed, the hint
`keeps_set_order` gives every set a twin in CPython, on which each change is made too.
"""

import functools
from collections.abc import Callable
from typing import Any

from mrgraph.lowering.python import iteration, records, tables
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.handlers import Handler, Native
from mrgraph.lowering.python.prelude import sets
from mrgraph.lowering.python.value_types import NEVER, Cell, Sequence, Table, Value

_OPERATIONS = ("union", "intersection", "difference", "symmetric_difference")


def _by_python(
    e: Emitter, function: Callable[..., Any], cls: type, cell: Cell, *operands: Value
) -> Value:
    """Lets CPython make a set from the operands' items, and returns a copy that is its twin."""
    values = []
    for position, operand in enumerate(operands):
        if records.is_dict(operand):
            e.make_dynamic(records.type_of(operand))
        if not isinstance(operand.type, Table | Sequence):
            if position:
                _check_not_resumable(e, operand)
            with e.at(position), e.without_handlers():
                operand = iteration.to_list(e, operand)
        cell.widen(operand.type.children[0])
        values.append(operand)
    tables.check_key(e, cell.type)
    return e.call_python(function, Table(cls, [cell], is_borrowed=False), *values)


def new_set(cls: type, e: Emitter, iterable: Value | None = None, /) -> Value:
    if iterable and iterable.type.cls is cls is frozenset:
        return iterable
    if e.hints.keeps_set_order:
        return _by_python(e, cls, cls, e.cell("member"), *filter(None, [iterable]))
    items = e.apply(sets.collected, iterable) if iterable else tables.new_table(e, set)
    return tables.as_frozenset(e, items) if cls is frozenset else items


def _apply(e: Emitter, name: str, position: int, items: Value, other: Value) -> Value:
    """CPython may change the set, or stop reading, before an iterator ends or raises."""
    if name.startswith("intersection"):
        _check_not_resumable(e, other)
    with e.at(position), e.without_handlers():
        return e.apply(getattr(sets, name), items, other)


def _check_not_resumable(e: Emitter, operand: Value) -> None:
    if iteration.is_resumable(operand):
        e.refuse("combines a set with an iterator: make that a list")


def _combined(cls: type, name: str, e: Emitter, items: Value, /, *others: Value) -> Value:
    """Emits a method that makes a new set."""
    if e.hints.keeps_set_order:
        if name == "difference":
            others = tuple(map(_in_any_order, others))
        return _by_python(e, getattr(cls, name), cls, e.cell("member"), items, *others)
    result = items if others else e.apply(sets.collected, items)
    for position, other in enumerate(others):
        result = _apply(e, name, position, result, other)
    return tables.as_frozenset(e, result) if cls is frozenset else result


def _in_any_order(operand: Value) -> Value:
    """Marks a set of constants as one whose order does not matter to the result."""
    type = operand.type
    if not isinstance(type, Table) or not type.cells[0].root.is_unordered:
        return operand
    return Value(Table(type.cls, [Cell(type.cells[0].type)], is_borrowed=False), operand.parts)


def _changed_by(name: str, items: set[Any], *others: Any) -> set[Any]:
    getattr(items, name)(*others)
    return items


def _update(name: str, e: Emitter, items: Value, /, *others: Value) -> None:
    """Emits a method that changes a set by the items of other collections."""
    e.check_changeable(items)
    if e.hints.keeps_set_order:
        change, (cell,) = functools.partial(_changed_by, name), tables.type_of(items).cells
        tables.overwrite(e, items, _by_python(e, change, set, cell, items, *others))
        return
    for position, other in enumerate(others):
        _apply(e, name, position, items, other)


def _pop(e: Emitter, items: Value, /) -> Value:
    e.check_changeable(items)
    tables.lose_order(e, items)
    e.throw_unless(e.truth(items), KeyError)
    (type,) = items.type.children
    item = e.fall_back() if type is NEVER else e.call_python(set.pop, type, items)
    tables.discard(e, items, item)
    return item


SET_METHODS: dict[Any, Handler] = {
    **{cls: Native(functools.partial(new_set, cls)) for cls in (set, frozenset)},
    **{
        getattr(cls, name): Native(functools.partial(_combined, cls, name))
        for cls in (set, frozenset)
        for name in _OPERATIONS
    },
    **{
        getattr(cls, name): getattr(sets, name)
        for cls in (set, frozenset)
        for name in ("issubset", "issuperset", "isdisjoint")
    },
    **{
        getattr(set, name): Native(functools.partial(_update, name))
        for name in ("update", *(f"{operation}_update" for operation in _OPERATIONS[1:]))
    },
    set.add: Native(lambda e, items, item, /: tables.put(e, items, item), splits_unions=False),
    set.clear: Native(tables.clear),
    set.copy: Native(lambda e, items, /: new_set(set, e, items)),
    frozenset.copy: Native(lambda e, items, /: items),
    set.discard: sets.discard_item,
    set.pop: Native(_pop),
    set.remove: sets.remove,
}
