"""Emits reading and setting attributes: of values, modules, classes and captured instances."""

import functools
import math
import operator
import string
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from mrgraph.lowering.python import classes, iteration, records, sequences
from mrgraph.lowering.python.captures import Capture
from mrgraph.lowering.python.emitter import Emitter, integer
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.handlers import Native
from mrgraph.lowering.python.library import handler_for
from mrgraph.lowering.python.naming import qualified_name
from mrgraph.lowering.python.value_types import (
    NONE,
    Array,
    Lazy,
    Opaque,
    Record,
    Static,
    Tuple,
    Value,
    lazy,
    tuple_of,
)

_ABSENT: Any = object()
_RANGE_FIELDS = ("start", "stop", "step")


def get_attribute(e: Emitter, owner: Value, name: str) -> Value:
    return e.dispatch(owner, lambda value: _get_attribute(e, value, name))


def _get_attribute(e: Emitter, owner: Value, name: str) -> Value:
    type, cls = owner.type, owner.type.cls
    if isinstance(type, Static):
        value = _of_static(e, owner, type.capture, name)
        e.reads_attributes |= bool(e.capture_of(value))
        return value
    if type is NONE and not hasattr(None, name):
        e.throw(AttributeError)
    if isinstance(type, Array) and name in ("shape", "ndim", "size"):
        shape = tuple_of([integer(size) for size in owner.parts[2::2]])
        if name == "size":
            return e.apply(math.prod, shape)
        return shape if name == "shape" else integer(type.dimensions)
    if sequences.is_range(owner) and name in _RANGE_FIELDS:
        return owner.items[_RANGE_FIELDS.index(name)]
    if isinstance(type, Lazy | Opaque):
        e.refuse(f"uses {name} of a {{}}", owner)
    member = classes.class_attribute(cls, name, _ABSENT)
    if handler_for(member) and issubclass(cls, getattr(member, "__objclass__", ())):
        return lazy("method", e.constant(member), owner)
    if isinstance(type, Tuple) and cls is not tuple:
        if member is vars(cls.__mro__[-3]).get(name) and (
            found := _of_named_tuple(e, owner, name, member)
        ):
            return found
    elif not isinstance(type, Record) or cls is dict:
        e.refuse(f"uses {cls.__name__}.{name}")
    elif (name in cls.__dataclass_fields__ and name in type.names) or (
        type.is_borrowed
        and (
            isinstance(member, MemberDescriptorType)
            or not hasattr(member, "__get__")
            or any(_is_stored(name, sample) for sample in e.inference.samples[type])
        )
    ):
        return records.get_field(e, owner, name, e.fall_back)
    value = _of_class(e, e.captures.of_class(cls), name, owner)
    e.reads_attributes |= bool(e.capture_of(value))
    return value


def _of_named_tuple(e: Emitter, owner: Value, name: str, member: Any) -> Value | None:
    cls = owner.type.cls
    if name in cls._fields:
        return owner.items[int(cls._fields.index(name))]
    if getattr(member, "__module__", None) != "collections" or name not in _NAMED_TUPLE_METHODS:
        return None
    return lazy("method", e.constant(_NAMED_TUPLE_METHODS[name]), owner)


def _replace_fields(e: Emitter, owner: Value, /, **changes: Value) -> Value:
    fields = dict(zip(owner.type.cls._fields, owner.items, strict=True))
    if changes.keys() - fields.keys():
        e.fall_back()
    return tuple_of(list((fields | changes).values()), owner.type.cls)


def _as_dict(e: Emitter, owner: Value, /) -> Value:
    return records.new_dict(e, dict(zip(owner.type.cls._fields, owner.items, strict=True)))


def _make(e: Emitter, cls: Value, iterable: Value, /) -> Value:
    assert isinstance(cls.type, Static)
    with e.without_handlers():
        return tuple_of(
            iteration.unpack(e, iterable, len(cls.type.object._fields)), cls.type.object
        )


_NAMED_TUPLE_METHODS = {"_replace": Native(_replace_fields, False), "_asdict": Native(_as_dict)}
_MAKE = Native(_make)


def _of_class(e: Emitter, cls: Capture, name: str, instance: Value | None) -> Value:
    """Returns an attribute of a user's class, which is read through an instance if one is given."""
    found = e.captures.child(
        cls, ("member", name), lambda c: classes.class_attribute(c, name, _ABSENT)
    )
    member = found.value
    if member is _ABSENT:
        raise Unsupported(f"uses {name}, which {cls.value.__name__} does not have")
    if type(member) is FunctionType or not hasattr(member, "__get__"):
        value = e.value_of(found)
        return (
            lazy("method", value, instance) if instance and type(member) is FunctionType else value
        )
    e.captures.guard(found)
    if type(member) is property and instance:
        return e.call_value(e.read(found, "fget", operator.attrgetter("fget")), [instance], {})
    if type(member) not in (staticmethod, classmethod):
        raise Unsupported(f"uses {cls.value.__name__}.{name}")
    is_make = name == "_make" and member.__func__.__module__ == "collections"
    function = (
        e.constant(_MAKE) if is_make else e.read(found, "func", operator.attrgetter("__func__"))
    )
    return lazy("method", function, e.value_of(cls)) if type(member) is classmethod else function


def special_method(e: Emitter, instance: Value, name: str) -> Value:
    return _of_class(e, e.captures.of_class(instance.type.cls), name, instance)


def _of_static(e: Emitter, owner: Value, capture: Capture, name: str) -> Value:
    target = capture.value
    if type(target) is dict and name == "get":
        return lazy("method", e.constant(dict.get), owner)
    if isinstance(target, ModuleType) and name in vars(target):
        # The constants of these modules may be written into the code.
        is_fixed = target in (math, string) and not callable(vars(target)[name])
        return e.read(
            e.captures.constant(target) if is_fixed else capture, name, lambda m: vars(m)[name]
        )
    if type(target) is type and target.__module__ == "builtins" and hasattr(target, name):
        return e.read(e.captures.constant(target), name, operator.attrgetter(name))
    if type(target) is type:
        if name == "__name__":
            return e.read(capture, name, operator.attrgetter(name))
        return _of_class(e, capture, name, None)
    if isinstance(target, type | ModuleType | FunctionType) or not classes.has_plain_attributes(
        type(target)
    ):
        raise Unsupported(f"uses {name} of {qualified_name(target)}")
    # The guard is on which of the instance and its class has the attribute.
    is_own = e.captures.child(capture, ("is own", name), functools.partial(_is_stored, name))
    e.captures.guard(is_own)
    if is_own.value:
        return e.read(capture, name, operator.attrgetter(name))
    return _of_class(e, e.captures.of_class(type(target)), name, owner)


def _is_stored(name: str, instance: Any) -> bool:
    member = classes.class_attribute(type(instance), name)
    if isinstance(member, MemberDescriptorType):
        return hasattr(instance, name)
    return name in getattr(instance, "__dict__", ()) and not hasattr(member, "__set__")


def set_attribute(e: Emitter, owner: Value, name: str, value: Value) -> None:
    def emit(owner: Value) -> None:
        e.check_changeable(owner)
        cls = owner.type.cls
        if (
            not isinstance(owner.type, Record)
            or cls is dict
            or cls.__setattr__ is not object.__setattr__
        ):
            e.refuse(f"sets {name} of a {{}}", owner)
        records.set_field(e, owner, name, value)

    e.dispatch(owner, emit)
