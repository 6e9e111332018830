"""Emits Python's operators for any types, by passing each to the module for its operands."""

import operator
from collections.abc import Callable
from types import FunctionType, UnionType
from typing import Any

from mrgraph.lowering.python import (
    arithmetic,
    classes,
    formatting,
    function_tables,
    iteration,
    records,
    sequences,
    tables,
    texts,
)
from mrgraph.lowering.python.arithmetic import Operator, is_numpy, kind_of
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.prelude import dicts, iterables, lists
from mrgraph.lowering.python.value_types import (
    BYTES,
    NONE,
    Array,
    Atom,
    Container,
    Lazy,
    Record,
    Static,
    Table,
    Tuple,
    Value,
    tuple_of,
)

IN_PLACE: dict[Operator, Operator] = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor matmul".split()  # noqa: SIM905
}
_SET_METHODS: dict[Operator, str] = {
    operator.and_: "intersection",
    operator.or_: "union",
    operator.sub: "difference",
    operator.xor: "symmetric_difference",
}
_CHANGING_FUNCTIONS: dict[tuple[type, Operator], Callable[..., Any]] = {
    (list, operator.iadd): lists.extend,
    (list, operator.imul): lists.repeat_in_place,
    (dict, operator.ior): dicts.update,
    (set, operator.ior): set.update,
    (set, operator.iand): set.intersection_update,
    (set, operator.isub): set.difference_update,
    (set, operator.ixor): set.symmetric_difference_update,
}


def family(value: Value) -> Any:
    """Returns the class whose operators a value has, or None if the compiler does not know them."""
    type = value.type
    if isinstance(type, Tuple):
        return tuple
    if isinstance(type, Table) and type.cls is frozenset:
        return set
    return "number" if kind_of(value) else type.cls if isinstance(type, Atom | Container) else None


def _has_special(cls: type, *names: str) -> bool:
    return any(classes.class_attribute(cls, name) for name in names)


def truth(e: Emitter, value: Value) -> str:
    def emit(value: Value) -> Value:
        type = value.type
        if kind_of(value):
            return boolean(arithmetic.number_truth(e, value))
        if type is NONE:
            return boolean(False)
        if isinstance(type, Lazy):
            if type.cls not in ("range", "view"):
                return boolean(True)
        elif not _has_special(type.cls, "__bool__", "__len__"):
            return boolean(True)
        elif isinstance(type, Array):
            e.refuse("tests whether an array is true")
        size = texts.size_of(e, value) if texts.is_text(value) else length(e, value).operand
        return boolean(arithmetic.number_truth(e, integer(size)))

    return e.dispatch(value, emit).operand


def length(e: Emitter, value: Value, /) -> Value:
    value = value.items[0] if value.type.cls == "view" else function_tables.as_tuple(e, value)
    if records.is_dict(value):
        type = records.type_of(value)
        return integer(records.size_of_original(e, value) if type.is_borrowed else len(type.names))
    if not (sequences.is_indexable(value) or isinstance(value.type, Table)):
        e.refuse("takes the length or the truth of a {}", value)
    return integer(sequences.length(e, value))


def binary(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    if (
        texts.is_text(left)
        and IN_PLACE.get(function, function) is operator.mod
        and not is_numpy(right)
    ):
        return formatting.percent(e, left, right)
    return e.dispatch_all([left, right], lambda a, b: _binary(e, function, a, b))


def _binary(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    first, second = family(left), family(right)
    changing = _CHANGING_FUNCTIONS.get((left.type.cls, function))
    if (
        changing
        and (first is not set or second is set)
        and not (is_numpy(right) or isinstance(right.type, Array))
    ):
        e.apply(changing, left, right)
        return left
    for candidate in dict.fromkeys([function, IN_PLACE.get(function, function)]):
        if result := own_method(e, candidate, left, right):
            return result
    function = IN_PLACE.get(function, function)
    if first == second == "number":
        return arithmetic.binary(e, function, left, right)
    if function is operator.mod and texts.is_text(left):
        return formatting.percent(e, left, right)
    if function is operator.mul and "number" in (first, second) and not changing:
        return _repeated(e, *((right, left) if first == "number" else (left, right)))
    if function is operator.add and first == second:
        if texts.is_text(left):
            return texts.concatenated(e, [left, right], left.type)
        if isinstance(left.type, Tuple) and isinstance(right.type, Tuple):
            return tuple_of(left.items + right.items)
        if first in (list, tuple):
            items = e.apply(lists.concatenated, left, right)
            return items if first is list else sequences.as_tuple(e, items)
    if first is second is set and function in _SET_METHODS:
        return e.apply(getattr(left.type.cls, _SET_METHODS[function]), left, right)
    if first is second is dict and function is operator.or_:
        return e.apply(dicts.merged, left, right)
    if function is operator.or_ and all(_is_class_or_none(value) for value in (left, right)):
        return e.constant(static_object(left) | static_object(right))
    e.refuse(f"applies {function.__name__.rstrip('_')} to a {{}} and a {{}}", left, right)


def _is_class_or_none(value: Value) -> bool:
    is_static = isinstance(value.type, Static)
    return value.type is NONE or (is_static and value.type.cls in (type, UnionType))


def static_object(value: Value) -> Any:
    return value.type.object if isinstance(value.type, Static) else None


def _repeated(e: Emitter, value: Value, times: Value) -> Value:
    if is_numpy(times) or family(value) not in (str, bytes, list, tuple):
        e.refuse("multiplies a {} by a {}", value, times)
    count = arithmetic.to_index(e, times)
    if texts.is_text(value):
        return Value(value.type, e.call("text_repeat", *value.parts, count))
    if isinstance(value.type, Tuple) and count[0] != "%" and len(value.items) * int(count) <= 32:
        return tuple_of(value.items * int(count))
    items = e.apply(lists.repeated, value, integer(count))
    return items if value.type.cls is list else sequences.as_tuple(e, items)


def own_method(e: Emitter, function: Operator, left: Value, right: Value) -> Value | None:
    """Calls an operator of a user's dataclass, unless the right side could override it."""
    cls, name = left.type.cls, f"__{function.__name__.rstrip('_')}__"
    method = classes.class_attribute(cls, name) if isinstance(left.type, Record) else None
    is_plain = right.type.cls is cls or isinstance(right.type, Atom)
    if not (isinstance(method, FunctionType) and is_plain) or classes.is_generated(method):
        return None
    found = e.read(e.captures.of_class(cls), name, lambda c: classes.class_attribute(c, name))
    return e.call_value(found, [left, right], {})


def contains(e: Emitter, container: Value, item: Value) -> Value:
    def emit(container: Value) -> Value:
        type = container.type
        if isinstance(type, Lazy) and (type.cls, type.detail) == ("view", "keys"):
            container = container.items[0]
        if isinstance(container.type, Table):
            return boolean(tables.contains(e, container, item))
        if records.is_dict(container):
            return boolean(records.has_field(e, container, records.key_name(e, container, item)))
        if texts.is_text(container):
            return e.dispatch(item, lambda part: _text_contains(e, container, part))
        if isinstance(type, Array) or (isinstance(type, Lazy) and type.detail == "items"):
            e.refuse("searches a {}", container)
        if sequences.is_range(container):
            return e.apply(lists.range_contains, *container.items, item)
        return e.apply(iterables.contains, iteration.started(e, container), item)

    return e.dispatch(container, emit)


def _text_contains(e: Emitter, text: Value, part: Value) -> Value:
    if part.type is text.type:
        return boolean(texts.contains(e, text, part))
    if text.type is not BYTES or kind_of(part) != "i":
        e.refuse("searches a {} for a {}", text, part)
    e.require(e.compare("ult", part.operand, 256))
    return e.apply(iterables.contains, text, part)


def get_item(e: Emitter, container: Value, key: Value) -> Value:
    def emit(container: Value) -> Value:
        container = function_tables.as_tuple(e, container)
        if family(container) is dict or function_tables.is_dict(container):
            return lookup(e, container, key, lambda: e.throw(KeyError))
        if not sequences.is_indexable(container):
            e.refuse("indexes a {}", container)
        return e.dispatch(key, lambda index: sequences.get_item(e, container, index))

    return e.dispatch(container, emit)


def lookup(e: Emitter, mapping: Value, key: Value, if_missing: Callable[[], Value]) -> Value:
    if function_tables.is_dict(mapping):
        return function_tables.lookup(e, mapping, key, if_missing)
    if isinstance(mapping.type, Table):
        return tables.get(e, mapping, key, if_missing)
    return records.get_field(e, mapping, records.key_name(e, mapping, key), if_missing)


def set_item(e: Emitter, container: Value, key: Value, value: Value) -> None:
    def emit(container: Value) -> None:
        e.check_changeable(container)
        if records.is_dict(container):
            records.set_field(e, container, records.key_name(e, container, key), value)
        elif container.type.cls is dict:
            tables.put(e, container, key, value)
        elif container.type.cls is list:
            sequences.set_item(e, container, key, value)
        else:
            e.refuse("assigns to an item of a {}", container)

    e.dispatch(container, emit)


def delete_item(e: Emitter, container: Value, key: Value) -> None:
    def emit(container: Value) -> None:
        e.check_changeable(container)
        if container.type.cls not in (list, dict):
            e.refuse("deletes an item of a {}", container)
        e.apply(lists.pop if container.type.cls is list else dicts.pop, container, key)

    e.dispatch(container, emit)
