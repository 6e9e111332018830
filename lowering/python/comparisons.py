"""Emits comparisons, tests of identity, and sorting."""

import dataclasses
import operator

from mrgraph.lowering.python import (
    arithmetic,
    classes,
    records,
    sequences,
    texts,
)
from mrgraph.lowering.python.arithmetic import Operator, is_numpy, kind_of
from mrgraph.lowering.python.emitter import Emitter, boolean
from mrgraph.lowering.python.operations import family, own_method, static_object, truth
from mrgraph.lowering.python.prelude import dicts, lists, sets
from mrgraph.lowering.python.value_types import (
    BOOL,
    NONE,
    Atom,
    Container,
    Record,
    Sequence,
    Static,
    Tuple,
    Union,
    Value,
    tuple_of,
    types_within,
)


def comparison(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    return e.dispatch_all([left, right], lambda a, b: _comparison(e, function, a, b))


def _comparison(e: Emitter, function: Operator, left: Value, right: Value) -> Value:
    first, second = family(left), family(right)
    is_equality = function in (operator.eq, operator.ne)
    if first == second == "number":
        return arithmetic.comparison(e, function, left, right)
    if first == second and texts.is_text(left) and not is_equality:
        order = texts.order(e, left, right).operand
        return boolean(e.compare(arithmetic.PREDICATES[function][0], order, 0))
    if first == second and first in (list, tuple) and not is_equality:
        return e.apply(lists.compare, e.constant(function), left, right)
    if first is second is set and not is_equality:
        return e.apply(sets.compare, e.constant(function), left, right)
    if result := own_method(e, function, left, right):
        return result
    if first == second and isinstance(left.type, Record) and first is not dict:
        name = "__eq__" if is_equality else f"__{function.__name__}__"
        return _comparison(e, function, *(_compared_fields(e, name, v) for v in (left, right)))
    are_static = isinstance(left.type, Static) and isinstance(right.type, Static)
    if are_static and left.type.cls is right.type.cls is type and is_equality:
        equal = boolean(static_object(left) is static_object(right)).operand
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

    def is_equal() -> Value:
        return boolean(truth(e, _comparison(e, operator.eq, left, right)))

    if not isinstance(left.type, Record) or left.type.cls is dict:
        return is_equal()
    return e.choose(is_identical(e, left, right).operand, lambda: boolean(True), is_equal)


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
