"""Matches a call's arguments to a function's parameters."""

import ast
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import NamedTuple

from mrgraph.lowering.python import iteration, records, sequences
from mrgraph.lowering.python.emitter import Emitter, Keywords
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.value_types import Lazy, Static, Value, tuple_of

# A starred sequence of unknown length is tried at this many lengths. Any other falls back.
_MAX_LENGTHS = 4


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
        bound[parameters.star] = tuple_of(list(extra))
    if parameters.double_star:
        bound[parameters.double_star] = records.new_dict(e, others)
    return bound


def keywords_in(e: Emitter, mapping: Value) -> Keywords:
    """Returns the arguments that `**mapping` gives."""
    if records.is_dict(mapping) and not (type := records.type_of(mapping)).is_borrowed:
        return {name: records.get_field(e, mapping, name, e.fall_back) for name in type.names}
    if mapping.type.cls is dict and not any(type.alternatives for type in mapping.type.children):
        e.require(e.negate(e.truth(mapping)))
        return {}
    e.refuse("passes a {} as keywords", mapping)


def _likely_counts(callee: Value) -> range:
    """Guesses the numbers of positional arguments that a callable takes."""
    type, most, optional = callee.type, None, 0
    if isinstance(type, Lazy) and type.cls == "closure":
        node = type.detail[0].args
        most = None if node.vararg else len(node.posonlyargs + node.args)
        optional = len(node.defaults)
    elif isinstance(type, Lazy) and type.cls == "method":
        counts = _likely_counts(callee.items[0])
        return range(max(counts.start - 1, 0), counts.stop)
    elif isinstance(type, Static):
        function = type.object
        is_class = hasattr(function, "_fields") or dataclasses.is_dataclass(function)
        if is_class and type.cls is object.__class__:
            function = function.__new__ if issubclass(function, tuple) else function.__init__
        if (
            isinstance(function, FunctionType)
            and not function.__code__.co_flags & inspect.CO_VARARGS
        ):
            most, optional = (
                function.__code__.co_argcount - is_class,
                len(function.__defaults__ or ()),
            )
    if most is None:
        return range(1, 1 + 2 * _MAX_LENGTHS)
    return range(most - min(optional, _MAX_LENGTHS - 1), most + 1)


def call_with_sequence(e: Emitter, callee: Value, arguments: Value, keywords: Keywords) -> Value:
    """Emits `callee(*arguments, **keywords)`."""

    def emit(callee: Value, arguments: Value) -> Value:
        if iteration.has_static_items(arguments):
            return e.call_value(callee, iteration.static_items(e, arguments), keywords)
        items = arguments if sequences.is_indexable(arguments) else iteration.to_list(e, arguments)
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
            for count in _likely_counts(callee):
                e.choose(e.compare("eq", length, count), functools.partial(call, count))
            e.fall_back()

        e.run_into(done, try_counts)
        if errors and not done.edges:
            raise errors[0]
        return e.land(done)

    return e.dispatch_all([callee, arguments], emit)
