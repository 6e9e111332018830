"""Emits Python's operators for any types, by passing each to the module for its operands."""

import dataclasses
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from mrgraph.lowering.python import (
    arithmetic,
    classes,
    formatting,
    iteration,
    records,
    sequences,
    tables,
    texts,
)
from mrgraph.lowering.python.arithmetic import Operator, is_numpy, kind_of
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.prelude import dicts, iterables, lists, sets
from mrgraph.lowering.python.value_types import (
    BOOL,
    BYTES,
    NONE,
    Array,
    Atom,
    Container,
    Lazy,
    Record,
    Sequence,
    Static,
    Table,
    Tuple,
    Union,
    Value,
    tuple_of,
    types_within,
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
    if value.type.cls == "view":
        value = value.items[0]
    if records.is_dict(value):
        type = records.type_of(value)
        return e.make_dynamic(type) if type.is_borrowed else integer(len(type.names))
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
        if result := _own_method(e, candidate, left, right):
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
        return e.constant(_class_of(e, left) | _class_of(e, right))
    e.refuse(f"applies {function.__name__.rstrip('_')} to a {{}} and a {{}}", left, right)


def _is_class_or_none(value: Value) -> bool:
    return value.type is NONE or value.type.cls in (type, type(int | str))


def _class_of(e: Emitter, value: Value) -> Any:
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


def comparison(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    return e.dispatch_all([left, right], lambda a, b: _comparison(e, function, a, b))


def _comparison(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    first, second = family(left), family(right)
    is_equality = function in (operator.eq, operator.ne)
    if first == second == "number":
        return arithmetic.comparison(e, function, left, right)
    if first == second and texts.is_text(left) and not is_equality:
        (order,) = e.call("text_compare", *left.parts, *right.parts)
        return boolean(e.compare(arithmetic.PREDICATES[function][0], order, 0))
    if first == second and first in (list, tuple) and not is_equality:
        return e.apply(lists.compare, e.constant(function), left, right)
    if first is second is set and not is_equality:
        return e.apply(sets.compare, e.constant(function), left, right)
    if result := _own_method(e, function, left, right):
        return result
    if first == second and isinstance(left.type, Record) and first is not dict:
        name = "__eq__" if is_equality else f"__{function.__name__}__"
        return _comparison(e, function, *(_compared_fields(e, name, v) for v in (left, right)))
    if left.type.cls is right.type.cls is type and is_equality:
        equal = boolean(_class_of(e, left) is _class_of(e, right)).operand
    elif not is_equality or not all(map(_has_plain_equality, (left, right))):
        e.refuse("compares a {} with a {}", left, right)
    elif first != second or left.type is NONE:
        equal = boolean(first == second).operand
    elif texts.is_text(left):
        equal = texts.equal(e, left, right)
    else:
        equal = e.apply(
            {dict: dicts.equal, set: sets.equal}.get(first, lists.equal), left, right
        ).operand
    return boolean(equal if function is operator.eq else e.negate(equal))


def _has_plain_equality(value: Value) -> bool:
    """Returns whether a value is unequal to any value of another family."""
    if isinstance(value.type, Record) and value.type.cls is not dict:
        return classes.is_generated(value.type.cls.__eq__)
    return family(value) is not None and not is_numpy(value)


def _own_method(e: Emitter, function: Operator, left: Value, right: Value) -> Value | None:
    """Calls an operator that a user's dataclass defines, unless the right side could override it."""
    cls, name = left.type.cls, f"__{function.__name__.rstrip('_')}__"
    method = classes.class_attribute(cls, name) if isinstance(left.type, Record) else None
    is_plain = right.type.cls is cls or isinstance(right.type, Atom)
    if not (isinstance(method, FunctionType) and is_plain) or classes.is_generated(method):
        return None
    found = e.read(e.captures.of_class(cls), name, lambda c: classes.class_attribute(c, name))
    return e.call_value(found, [left, right], {})


def _compared_fields(e: Emitter, name: str, instance: Value) -> Value:
    """Returns the tuple that a dataclass's generated method of this name compares."""
    cls = instance.type.cls
    owner = next(base for base in cls.__mro__ if name in vars(base))
    if not classes.is_generated(vars(owner)[name]) or cls.__ne__ is not object.__ne__:
        e.refuse("compares a {} by the class's own rule", instance)
    names = [field.name for field in dataclasses.fields(owner) if field.compare]
    fields = tuple_of([records.get_field(e, instance, name, e.fall_back) for name in names])
    if any(is_numpy(Value(type)) for type in types_within(fields.type)):
        e.refuse("compares a {} that holds NumPy numbers", instance)
    return fields


def sort_by(e: Emitter, items: Value, keys: Value, reverse: Value) -> None:
    """Sorts a list by another one. An instance of an ordered dataclass counts as its fields."""
    (type,) = keys.type.children
    if isinstance(type, Record):
        fields = sequences.new_list(e)
        e.iterate(keys, lambda key: sequences.append(e, fields, _compared_fields(e, "__lt__", key)))
        keys = fields
    for inner in types_within(keys.type):
        if not isinstance(inner, Atom | Tuple | Sequence | Union):
            e.refuse(f"sorts by a {inner}")
    sequences.sort_by(e, items, keys, reverse)


def is_same(e: Emitter, left: Value, right: Value) -> Value:
    """Compares two items as containers do. They take an object, even NaN, to equal itself."""
    if kind_of(left) == "f":
        e.require(e.op(f"fcmp ord double {left.operand}, 0.0"))
    return boolean(truth(e, _comparison(e, operator.eq, left, right)))


def is_identical(e: Emitter, left: Value, right: Value) -> Value:
    def emit(left: Value, right: Value) -> Value:
        first, second = left.type, right.type
        if first.cls != second.cls or first is NONE:
            return boolean(first is second)
        if first is BOOL and second is BOOL:
            return _comparison(e, operator.eq, left, right)
        if isinstance(first, Static) and isinstance(second, Static):
            if first.cls in (type, object) or first.capture is second.capture:
                return boolean(first.object is second.object)
        elif (
            isinstance(first, Container)
            and isinstance(second, Container)
            and first.cls not in (tuple, frozenset)
        ):
            if not (first.is_borrowed or second.is_borrowed):
                return boolean(e.op(f"icmp eq ptr {left.operand}, {right.operand}"))
            at = 0 if isinstance(first, Record) else sequences.ORIGINAL
            if first.is_borrowed != second.is_borrowed:
                return boolean(False)
            if first.__class__ is second.__class__:
                return boolean(
                    e.compare("eq", *(e.load_word(v.operand, at) for v in (left, right)))
                )
        e.refuse("tests whether a {} is a {}", left, right)

    return e.dispatch_all([left, right], emit)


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
        if family(container) is dict:
            return lookup(e, container, key, lambda: e.throw(KeyError))
        if not sequences.is_indexable(container):
            e.refuse("indexes a {}", container)
        return e.dispatch(key, lambda index: sequences.get_item(e, container, index))

    return e.dispatch(container, emit)


def lookup(e: Emitter, mapping: Value, key: Value, if_missing: Callable[[], Value]) -> Value:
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
