"""Passes over an expression tree: its type, the columns that it reads, and its conjuncts."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa

from mrgraph.functions import ordered, values
from mrgraph.functions.constants import constant
from mrgraph.functions.values import Operand
from mrgraph.functions.windows import WINDOW_FUNCTIONS
from mrgraph.ir.expr import Call, Col, Expr, Lit, call
from mrgraph.ir.node import fold_graph, post_order

T = TypeVar("T")

# Arrow has no exception class for an overflow, and says it in these words.
_OVERFLOW_WORDS = ("overflow", "not in range", "does not fit")
_MAX_DESCRIBED_COLUMNS = 6


def type_of(expr: Expr, schema: pa.Schema) -> pa.DataType:
    """Returns the expression's type over these columns.

    If it has none, this raises a TypeError that names the columns under the call at fault.
    """
    return _operands(expr, schema)[expr].type


def can_raise(expr: Expr, get_schema: Callable[[], pa.Schema | None]) -> bool:
    """Returns whether some values make it raise. The schema is asked for only if it matters."""
    calls = [part for part in post_order([expr]) if isinstance(part, Call)]
    needs_types = any(call.definition.can_raise_on for call in calls)
    schema = get_schema() if needs_types else None
    operands = None if schema is None else _operands(expr, schema)
    return any(
        rule(*(operands[argument].type for argument in call.arguments))
        if (rule := call.definition.can_raise_on) and operands
        else call.definition.can_raise
        for call in calls
    )


def _operands(expr: Expr, schema: pa.Schema) -> dict[Expr, Operand]:
    """Returns the constant, or a field of the right type, for each part of an expression."""

    def visit(part: Expr, *arguments: Operand) -> Operand:
        if isinstance(part, Call):
            try:
                return values.column_of(call_type(part, arguments))
            except TypeError as error:
                raise TypeError(f"{error}{_describe_columns(part, schema)}") from None
        if isinstance(part, Col):
            return schema.field(part.name)
        assert isinstance(part, Lit)
        return constant(part.value)[0]

    return fold_graph([expr], visit)


def check_predicate(expr: Expr, schema: pa.Schema) -> None:
    """Raises TypeError unless the expression is true or false over these columns."""
    type = type_of(expr, schema)
    try:
        values.check_condition(type)
    except TypeError as error:
        raise TypeError(f"cannot test {expr}: {error}{_describe_columns(expr, schema)}") from None


def _describe_columns(expr: Expr, schema: pa.Schema) -> str:
    """Returns the end of an error's message, with the type of each column that is read."""
    names = list(dict.fromkeys(part.name for part in post_order([expr]) if isinstance(part, Col)))
    if len(names) > _MAX_DESCRIBED_COLUMNS:
        # In a long chain of operators, the operand at fault is usually the last.
        names = [names[0], *names[1 - _MAX_DESCRIBED_COLUMNS :]]
    described = ", ".join(f"column {name!r} is {schema.field(name).type}" for name in names)
    return f"; {described}" if names else ""


def call_type(call: Call, arguments: Sequence[Operand]) -> pa.DataType:
    """Applies the typing rule of a call's function."""
    operands = [x if values.is_constant(x) else values.column_of(x.type) for x in arguments]
    if all(map(values.is_constant, operands)):
        operands[0] = values.column_of(operands[0].type)
    return invoke(call.definition.typing_rule, call, operands)


def invoke(function: Callable[..., T], call: Call, arguments: Sequence[Operand]) -> T:
    """Runs a call's typing rule or kernel. Its errors become built-in ones that name the call."""
    try:
        if call.definition.takes_categories:
            return function(*arguments, *call.options)
        return function(*map(ordered.as_values, arguments), *call.options)
    except (TypeError, NotImplementedError) as error:
        types = " and ".join(str(argument.type) for argument in arguments)
        reason = "these types are not supported" if isinstance(error, pa.ArrowException) else error
        on = "" if call.function in WINDOW_FUNCTIONS else f" on {types}"
        raise TypeError(f"cannot compute {call}{on}: {reason}") from None
    except pa.ArrowInvalid as error:
        overflow = any(words in str(error) for words in _OVERFLOW_WORDS)
        raise (OverflowError if overflow else ValueError)(f"{error}, in {call}") from None
    except (ArithmeticError, ValueError) as error:
        raise type(error)(f"{error}, in {call}") from None


def columns_of(expr: Expr) -> frozenset[str]:
    """Returns the names of the columns that the expression reads."""
    return frozenset(part.name for part in post_order([expr]) if isinstance(part, Col))


def substitute(expr: Expr, replacements: Mapping[str, Expr]) -> Expr:
    """Replaces the named columns by other expressions, all at once."""

    def rebuild(part: Expr, *arguments: Expr) -> Expr:
        if isinstance(part, Col):
            return replacements.get(part.name, part)
        if isinstance(part, Call) and any(map(operator.is_not, arguments, part.arguments)):
            return call(part.function, *arguments, options=part.options)
        return part

    return fold_graph([expr], rebuild)[expr]


def conjuncts(expr: Expr) -> list[Expr]:
    """Returns the terms of `a & b & ...` in order. One may raise on rows that others reject."""

    def terms(part: Expr) -> tuple[Expr, ...]:
        return part.arguments if isinstance(part, Call) and part.function == "&" else ()

    return [part for part in post_order([expr], terms) if not terms(part)]
