"""Typing rules and kernels of the functions that test for nulls or choose between values."""

import numpy as np
import pyarrow as pa

from mrgraph.data import categories, promotion
from mrgraph.functions import ordered, times, values
from mrgraph.functions.constants import MAX_DIGITS
from mrgraph.functions.values import Mask, Operand, Value, arrow, arrow_result_type, from_numpy


def is_null(column: pa.Array) -> pa.Array:
    return from_numpy(~values.present_rows(column))


def fill_null_type(column: Operand, filler: Operand) -> pa.DataType:
    type = arrow_result_type("coalesce", *_coerce(column, filler))
    return _result_type(type, column, filler)


def fill_null(column: Value, filler: Value) -> pa.Array:
    return _as_result(arrow("coalesce", *_coerce(column, filler)), column, filler)


def where_type(condition: Operand, then: Operand, otherwise: Operand) -> pa.DataType:
    values.check_condition(condition.type)
    if values.is_constant(then) and values.is_constant(otherwise):
        then = values.column_of(then.type)
    type = arrow_result_type("if_else", values.column_of(pa.bool_()), *_coerce(then, otherwise))
    return _result_type(type, then, otherwise)


def where(condition: Value, then: Value, otherwise: Value) -> pa.Array:
    rows = values.rows_of(condition, then, otherwise)
    chosen = from_numpy(values.true_rows(values.as_array(condition, rows)))
    if values.is_constant(then) and values.is_constant(otherwise):
        then = values.as_array(then, rows)
    return _as_result(arrow("if_else", chosen, *_coerce(then, otherwise)), then, otherwise)


def _result_type(computed: pa.DataType, left: Operand, right: Operand) -> pa.DataType:
    """Corrects Arrow's type for two alternatives, which widens decimals and has no categories."""
    types = [side.type for side in (left, right) if not pa.types.is_null(side.type)]
    if types and types[0] == types[-1] and not pa.types.is_primitive(types[0]):
        return types[0]
    return ordered.shared_categories(left, right) or computed


def _as_result(chosen: pa.Array, left: Value, right: Value) -> pa.Array:
    type = _result_type(chosen.type, left, right)
    if type == chosen.type:
        return chosen
    # A cast to categories would also check the arbitrary values that lie under nulls.
    is_stored_alike = categories.value_type(type) == chosen.type
    return chosen.view(type) if is_stored_alike else promotion.cast(chosen, type)


def rows_of_branches(condition: pa.Array) -> list[Mask]:
    """Returns the rows that need each branch of a `where`."""
    chosen = values.true_rows(condition)
    return [chosen, ~chosen]


def undecided_rows(deciding_value: bool, left: pa.Array) -> list[Mask]:
    """Returns the rows that need the right side of `&` (decided by False) or `|` (by True)."""
    if not pa.types.is_boolean(left.type):
        return [np.ones(len(left), bool)]
    decided, valid = values.to_numpy(left) == deciding_value, values.valid_rows(left)
    return [~decided if valid is None else ~(decided & valid)]


def _coerce(left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Converts two numeric alternatives to one type. Arrow matches other types by itself."""
    left, right = times.in_one_zone(ordered.as_values(left), ordered.as_values(right))
    left, right = sides = values.coerce_nulls(left, right, pa.null())
    if left.type == right.type or not all(map(values.is_numeric, sides)):
        return sides
    if all(map(values.is_integral, sides)):
        return values.as_integers(left, right)
    if any(pa.types.is_floating(side.type) for side in sides):
        left, right = (values.converted(side, pa.float64(), safe=False) for side in sides)
        return left, right
    left, right = values.as_decimal(left), values.as_decimal(right)
    precision, scale = values.common_decimal_digits(left.type, right.type)
    type = pa.decimal128(min(precision, MAX_DIGITS), scale)
    return values.converted(left, type), values.converted(right, type)
