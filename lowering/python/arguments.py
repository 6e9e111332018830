"""Matches a call's arguments to a function's parameters."""

import ast
import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from mrgraph.lowering.python import iteration, records, sequences
from mrgraph.lowering.python.emitter import Emitter, Keywords
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.library import handler_for
from mrgraph.lowering.python.math_functions import hypot_of_items
from mrgraph.lowering.python.value_types import Lazy, Static, Value, lazy, tuple_of

# A starred sequence of unknown length is tried at this many more lengths than one, at the most.
_MAX_LENGTHS = 6


class Parameters(NamedTuple):
    """A function's parameters. The first `positional_only` of `positional` take no keyword."""

    positional: Sequence[str]
    positional_only: int = 0
    keyword_only: Sequence[str] = ()
    star: str | None = None
    double_star: str | None = None

    @staticmethod
    def of(node: ast.arguments) -> "Parameters":
        return Parameters(
            [argument.arg for argument in (*node.posonlyargs, *node.args)],
            len(node.posonlyargs),
            [argument.arg for argument in node.kwonlyargs],
            node.vararg.arg if node.vararg else None,
            node.kwarg.arg if node.kwarg else None,
        )

    @staticmethod
    def of_constructor(code: CodeType) -> "Parameters":
        """Returns the parameters after the first, of a method that Python has generated."""
        names, count = code.co_varnames, code.co_argcount
        return Parameters(names[1:count], 0, names[count : count + code.co_kwonlyargcount])


def bind(
    e: Emitter,
    parameters: Parameters,
    arguments: Sequence[Value],
    keywords: Keywords,
    default: Callable[[str], Value | None],
) -> Keywords:
    """Returns a value for each parameter."""
    bound = dict(zip(parameters.positional, arguments, strict=False))
    extra = arguments[len(bound) :]
    named = (*parameters.positional[parameters.positional_only :], *parameters.keyword_only)
    others = {name: value for name, value in keywords.items() if name not in named}
    if (extra and not parameters.star) or (others and not parameters.double_star):
        raise Unsupported("calls a function with arguments that it does not take")
    for name in (*parameters.positional, *parameters.keyword_only):
        given = keywords.get(name) if name in named else None
        if name in bound and given:
            raise Unsupported(f"passes {name} twice")
        if not (value := bound.get(name) or given or default(name)):
            raise Unsupported(f"calls a function without its argument {name}")
        bound[name] = value
    if parameters.star:
        *first, last = extra or [tuple_of([])]
        if last.type.cls != "rest":
            bound[parameters.star] = tuple_of(extra)
        else:  # This stands for any number of arguments.
            (rest,) = last.items
            bound[parameters.star] = e.apply(operator.add, tuple_of(first), rest) if first else rest
    if parameters.double_star:
        bound[parameters.double_star] = records.new_dict(e, others)
    return bound


def keywords_in(e: Emitter, mapping: Value, callee: Value) -> Keywords:
    """Returns the arguments that `**mapping` gives."""
    if records.is_dict(mapping) and not (record := records.type_of(mapping)).is_borrowed:
        return {name: records.get_field(e, mapping, name, e.fall_back) for name in record.names}
    if records.is_dict(mapping) and _ignores_order_of_keywords(callee):
        names = list(e.inference.samples[records.type_of(mapping)][0])
        if all(type(name) is str for name in names):
            e.require(e.compare("eq", records.size_of_original(e, mapping), len(names)))
            return {name: records.get_field(e, mapping, name, e.fall_back) for name in names}
    if mapping.type.cls is dict and not any(type.alternatives for type in mapping.type.children):
        e.require(e.negate(e.truth(mapping)))
        return {}
    e.refuse("passes a {} as keywords", mapping)


def _ignores_order_of_keywords(callee: Value) -> bool:
    type = (callee.items[0] if callee.type.cls == "method" else callee).type
    function = type.object if isinstance(type, Static) else None
    if isinstance(function, FunctionType):
        return not function.__code__.co_flags & inspect.CO_VARKEYWORDS
    return function is str.format or (inspect.isclass(function) and not handler_for(function))


def _counts(callee: Value) -> tuple[int, int, bool] | None:
    """Returns a callable's positional parameters, its defaults, and whether it has `*args`."""
    type = callee.type
    if isinstance(type, Lazy) and type.cls == "closure":
        node = type.detail[0].args
        return len(node.posonlyargs + node.args), len(node.defaults), bool(node.vararg)
    if isinstance(type, Lazy) and type.cls == "method" and (counts := _counts(callee.items[0])):
        return max(counts[0] - 1, 0), counts[1], counts[2]
    function: Any = (handler_for(type.object) or type.object) if isinstance(type, Static) else None
    is_class = inspect.isclass(function)
    if is_class:
        function = function.__new__ if issubclass(function, tuple) else function.__init__
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    has_star = bool(code.co_flags & inspect.CO_VARARGS)
    return code.co_argcount - is_class, len(function.__defaults__ or ()), has_star


def call_with_sequence(e: Emitter, callee: Value, arguments: Value, keywords: Keywords) -> Value:
    """Emits `callee(*arguments, **keywords)`."""

    def emit(callee: Value, arguments: Value) -> Value:
        if iteration.has_static_items(arguments):
            return e.call_value(callee, iteration.static_items(e, arguments), keywords)
        items = iteration.to_tuple(e, arguments)
        if isinstance(callee.type, Static) and callee.type.object is math.hypot and not keywords:
            return hypot_of_items(e, items)
        most, optional, has_star = _counts(callee) or (_MAX_LENGTHS, _MAX_LENGTHS, False)
        if has_star:
            e.require(e.compare("sge", sequences.length(e, items), most))
            first = [sequences.item_at(e, items, str(position)) for position in range(most)]
            rest = (
                sequences.sliced(e, items, e.constant(most), *[e.constant(None)] * 2)
                if most
                else items
            )
            return e.call_value(callee, [*first, lazy("rest", rest)], keywords)
        counts = range(most - min(optional, _MAX_LENGTHS), most + 1)
        return _call_for_each_count(e, callee, items, keywords, counts)

    return e.dispatch_all([callee, arguments], emit)


def _call_for_each_count(
    e: Emitter, callee: Value, items: Value, keywords: Keywords, counts: range
) -> Value:
    length, done, errors = sequences.length(e, items), e.join(), []

    def call(count: int) -> None:
        values = [sequences.item_at(e, items, str(position)) for position in range(count)]
        try:
            with e.at(count):
                e.jump(done, e.call_value(callee, values, keywords))
        except Unsupported as error:
            errors.append(error)
            e.fall_back()

    def try_counts() -> None:
        for count in counts:
            e.choose(e.compare("eq", length, count), functools.partial(call, count))
        e.fall_back()

    e.run_into(done, try_counts)
    if errors and not done.edges:
        raise errors[-1]
    return e.land(done)
