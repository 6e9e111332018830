"""Emits a call of any callable, and completes the emitter."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from mrgraph.lowering.python import (
    arguments,
    attributes,
    classes,
    inlining,
    iteration,
    operations,
    records,
    sequences,
)
from mrgraph.lowering.python.arguments import Parameters
from mrgraph.lowering.python.captures import OPERATOR_CLASSES, Capture, is_passed_as_data
from mrgraph.lowering.python.emitter import Emitter, Keywords
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.frames import Consumer
from mrgraph.lowering.python.handlers import Native
from mrgraph.lowering.python.library import handler_for
from mrgraph.lowering.python.naming import qualified_name
from mrgraph.lowering.python.value_types import (
    MISSING,
    Lazy,
    Opaque,
    Static,
    Type,
    Value,
    lazy,
    tuple_of,
)


class FunctionEmitter(Emitter):
    """An emitter that can emit anything in the subset."""

    def call_value(self, callee: Value, arguments: Sequence[Value], keywords: Keywords) -> Value:
        return self.dispatch(callee, lambda found: _call(self, found, arguments, keywords))

    def iterate(self, iterable: Value, consume: Consumer) -> None:
        frame = self.frame

        def in_consumers_frame(item: Value) -> None:
            with self.at("item", frame):
                consume(item)

        iteration.iterate(self, iterable, in_consumers_frame, inlining.resume)

    def as_sequence(self, value: Value, type: Type) -> Value:
        return sequences.new_list(self, value.items, type)

    def truth(self, value: Value) -> str:
        return operations.truth(self, value)


def _call(e: Emitter, callee: Value, values: Sequence[Value], keywords: Keywords) -> Value:
    type = callee.type
    if isinstance(type, Static):
        return _call_object(e, callee, type.capture, values, keywords)
    if type.cls == "closure":
        return inlining.call_closure(e, callee, values, keywords)
    if isinstance(type, Lazy) and type.cls in ("method", "partial"):
        function, *given = callee.items
        names = type.detail or ()
        named = dict(zip(names, given[len(given) - len(names) :], strict=True))
        return e.call_value(
            function, [*given[: len(given) - len(names)], *values], named | keywords
        )
    if (
        type.cls in ("itemgetter", "attrgetter", "methodcaller")
        and len(values) == 1
        and not keywords
    ):
        return _call_getter(e, type.cls, callee.items, values[0])
    e.refuse("calls a {}", callee)


def _call_getter(e: Emitter, kind: str, keys: list[Value], target: Value) -> Value:
    def get(key: Value) -> Value:
        if kind == "itemgetter":
            return operations.get_item(e, target, key)
        if not isinstance(path := e.specialize(key), str):
            e.refuse(f"calls {kind} with a name that varies")
        names = path.split(".") if kind == "attrgetter" else [path]
        return functools.reduce(functools.partial(attributes.get_attribute, e), names, target)

    if kind == "methodcaller":
        return e.call_value(get(keys[0]), keys[1:], {})
    return tuple_of(list(map(get, keys))) if len(keys) > 1 else get(keys[0])


def _call_object(
    e: Emitter, callee: Value, capture: Capture, values: Sequence[Value], keywords: Keywords
) -> Value:
    function, cls = capture.value, type(capture.value)

    def read(name: str) -> Value:
        return e.read(capture, name, operator.attrgetter(name))

    if cls is Native or handler_for(function):
        return _call_library(e, function, values, keywords)
    if cls is FunctionType:
        return inlining.call_function(e, capture, values, keywords)
    if cls is MethodType:
        return e.call_value(read("__func__"), [read("__self__"), *values], keywords)
    if (
        cls in (BuiltinMethodType, MethodWrapperType)
        and function.__self__ is not None
        and is_passed_as_data(function.__self__)
    ):
        return e.call_value(
            attributes.get_attribute(e, read("__self__"), function.__name__), values, keywords
        )
    if cls is functools.partial:
        given = [
            e.read(capture, n, functools.partial(_argument, n)) for n in range(len(function.args))
        ]
        named = {
            n: e.read(capture, ("keyword", n), functools.partial(_argument, n))
            for n in function.keywords
        }
        return e.call_value(read("func"), [*given, *values], named | keywords)
    if cls in OPERATOR_CLASSES and function.__reduce__()[0] is cls:
        keys = function.__reduce__()[1]
        if all(map(e.literal, keys)):
            return _call(e, lazy(cls.__name__, *map(e.constant, keys)), values, keywords)
    if cls is type and classes.is_named_tuple(function):
        return tuple_of(list(_fields(e, capture, "__new__", values, keywords).values()), function)
    if classes.has_generated_constructor(function):
        return _new_instance(e, capture, values, keywords)
    if not isinstance(function, type) and isinstance(
        classes.class_attribute(cls, "__call__"), FunctionType
    ):
        return e.call_value(attributes.special_method(e, callee, "__call__"), values, keywords)
    raise Unsupported(f"calls {qualified_name(function)}")


def _argument(key: int | str, function: Any) -> Any:
    return function.args[key] if isinstance(key, int) else function.keywords[key]


def _call_library(e: Emitter, function: Any, values: Sequence[Value], keywords: Keywords) -> Value:
    handler = function if isinstance(function, Native) else handler_for(function)
    name = qualified_name(function)

    def emit(*values: Value) -> Value:
        if isinstance(handler, Native):
            return handler.call(e, name, values, keywords)
        return inlining.call_function(e, e.captures.constant(handler), values, keywords)

    if not (owner := getattr(function, "__objclass__", None)):
        return emit(*values)

    def emit_method(receiver: Value) -> Value:
        cls = None if isinstance(receiver.type, Opaque) else receiver.type.cls
        is_table = function is dict.get or not isinstance(receiver.type, Static)
        if not (isinstance(cls, type) and issubclass(cls, owner) and is_table):
            e.refuse(f"calls {name} on a {{}}", receiver)
        return emit(receiver, *values[1:])

    return e.dispatch(values[0], emit_method) if values else e.fall_back()


def _fields(
    e: Emitter, cls: Capture, method: str, values: Sequence[Value], keywords: Keywords
) -> Keywords:
    """Returns the arguments of a generated constructor, in the order of its parameters."""
    e.captures.guard_class(cls.value)
    constructor = e.captures.child(cls, method, operator.attrgetter(method))
    e.captures.guard(constructor)
    parameters = Parameters.of_constructor(constructor.value.__code__)

    def default(name: str) -> Value | None:
        field = getattr(cls.value, "__dataclass_fields__", {}).get(name)
        if field and field.default_factory is not dataclasses.MISSING:
            return _from_factory(e, cls, name)
        return inlining.default_of(e, constructor, parameters, name)

    return arguments.bind(e, parameters, values, keywords, default)


def _from_factory(e: Emitter, cls: Capture, name: str) -> Value:
    factory = e.read(cls, ("factory", name), lambda c: c.__dataclass_fields__[name].default_factory)
    with e.at(name):
        return e.call_value(factory, [], {})


def _new_instance(
    e: Emitter, capture: Capture, values: Sequence[Value], keywords: Keywords
) -> Value:
    cls, fields = capture.value, {}
    given = _fields(e, capture, "__init__", values, keywords)
    for field in dataclasses.fields(cls):
        if field.name in given:
            fields[field.name] = given.pop(field.name)
        elif field.default_factory is not dataclasses.MISSING:
            fields[field.name] = _from_factory(e, capture, field.name)
        elif field.default is dataclasses.MISSING:
            fields[field.name] = Value(MISSING)
    if given or len(fields) < len(dataclasses.fields(cls)):
        raise Unsupported(f"makes a {cls.__name__}, whose fields are not its arguments")
    instance = records.new_record(e, cls, fields)
    if "__post_init__" in cls.__init__.__code__.co_names:
        e.call_value(attributes.get_attribute(e, instance, "__post_init__"), [], {})
    return instance
