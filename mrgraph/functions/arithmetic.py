"""Typing rules and kernels of the arithmetic and bitwise operators.

Numbers are computed in 64 bits. An integer overflow raises, and never wraps around.
"""

from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from mrgraph.data import nested
from mrgraph.functions import values, vectors
from mrgraph.functions.constants import MAX_DIGITS, constant
from mrgraph.functions.values import (
    Operand,
    Value,
    arrow,
    arrow_result_type,
    from_numpy,
    to_numpy,
    valid_rows,
)

# The names of Arrow's compute functions that raise on overflow.
_CHECKED = {
    "+": "add_checked",
    "-": "subtract_checked",
    "*": "multiply_checked",
    "**": "power_checked",
}
_UFUNCS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.true_divide,
    "//": np.floor_divide,
    "%": np.remainder,
    "**": np.power,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
}
_UNARY = {"negate": "negate_checked", "abs": "abs_checked", "invert": "bit_wise_not"}
_LOGICAL = {"&": "and_kleene", "|": "or_kleene", "^": "xor"}
_BITWISE = {*_LOGICAL, "<<", ">>"}
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}

_Kind = Literal["vector", "logical", "integer", "float", "decimal", "text", "date", "temporal"]


def _classify(symbol: str, left: Operand, right: Operand) -> tuple[_Kind, Operand, Operand]:
    """Decides which kind of arithmetic applies. Also returns the operands, with nulls typed."""
    left, right = values.coerce_nulls(left, right, pa.bool_() if symbol in _LOGICAL else pa.int64())
    sides = (left, right)
    if any(map(values.is_vector, sides)):
        return "vector", left, right
    if symbol in _LOGICAL and pa.bool_() in (left.type, right.type):
        if left.type != right.type:
            raise TypeError("put each comparison in parentheses, as in (a < 1) & (b > 2)")
        return "logical", left, right
    if all(map(values.is_integral, sides)):
        is_reciprocal = symbol == "**" and values.is_constant(right) and right.as_py() < 0
        return "float" if symbol == "/" or is_reciprocal else "integer", left, right
    if symbol in _BITWISE:
        raise TypeError("expected integers or booleans; put each comparison in parentheses")
    if all(map(values.is_numeric, sides)):
        if symbol in ("/", "**") or any(pa.types.is_floating(side.type) for side in sides):
            return "float", left, right
        if symbol not in _CHECKED:
            raise TypeError("cast decimals to integers or floats first")
        return "decimal", values.as_decimal(left), values.as_decimal(right)
    if symbol == "+" and all(map(values.is_string, sides)):
        return "text", left, right
    if symbol in ("+", "-", "*") and any(pa.types.is_temporal(side.type) for side in sides):
        if symbol == "+" and pa.types.is_date(right.type):
            left, right = right, left
        if not (pa.types.is_date(left.type) and pa.types.is_duration(right.type)):
            return "temporal", left, right
        if symbol != "*":
            return "date", left, right
    raise TypeError("the operator does not support these types")


def binary_type(symbol: str, left: Operand, right: Operand) -> pa.DataType:
    kind, left, right = _classify(symbol, left, right)
    match kind:
        case "vector":
            return vectors.type_by_element(partial(binary_type, symbol), left, right)
        case "logical":
            return pa.bool_()
        case "integer":
            return values.as_integers(left, right)[0].type
        case "float":
            return pa.float64()
        case "decimal":
            precision, scale = _decimal_digits(symbol, left.type, right.type)
            if 256 in (left.type.bit_width, right.type.bit_width):
                return pa.decimal256(precision, scale)
            return pa.decimal128(min(precision, MAX_DIGITS), scale)
        case "text":
            return pa.string()
        case "date":
            return pa.date32()
        case "temporal":
            return arrow_result_type(_CHECKED[symbol], left, right)


def binary(symbol: str, left: Value, right: Value) -> pa.Array:
    kind, left, right = _classify(symbol, left, right)
    match kind:
        case "vector":
            return vectors.by_element(partial(binary, symbol), left, right)
        case "logical":
            if valid_rows(left, right) is None:
                return from_numpy(_UFUNCS[symbol](to_numpy(left), to_numpy(right)))
            return arrow(_LOGICAL[symbol], left, right)
        case "integer":
            return _on_integers(symbol, left, right)
        case "float":
            return _on_floats(symbol, left, right)
        case "decimal":
            return _on_decimals(symbol, left, right)
        case "text":
            parts = (values.converted(part, pa.string()) for part in (left, right, constant("")[0]))
            return arrow("binary_join_element_wise", *parts)
        case "date":
            return _move_dates(symbol, left, right)
        case "temporal":
            return arrow(_CHECKED[symbol], left, right)


def _on_integers(symbol: str, left: Value, right: Value) -> pa.Array:
    left, right = values.as_integers(left, right)
    if symbol in _CHECKED:
        return arrow(_CHECKED[symbol], left, right)
    a, b = to_numpy(left), to_numpy(right)
    if symbol in ("<<", ">>") and values.any_row(b < 0, left, right):
        raise ValueError("negative shift count")
    result = _apply(symbol, a, b, left, right)
    if symbol == "<<" and values.any_row(result >> b != a, left, right):
        raise OverflowError("overflow")
    # The only quotient that overflows is the lowest int64 divided by -1.
    negates = symbol == "//" and (b == -1).any()
    if negates and values.any_row((b == -1) & (a == np.iinfo(np.int64).min), left, right):
        raise OverflowError("overflow")
    return from_numpy(result, valid_rows(left, right))


def _on_floats(symbol: str, left: Value, right: Value) -> pa.Array:
    result = _apply(symbol, values.to_floats(left), values.to_floats(right), left, right)
    return from_numpy(result, valid_rows(left, right))


def _apply(symbol: str, a: Any, b: Any, *sides: Value) -> Any:
    """Runs an operator's ufunc. `a` and `b` are the NumPy views of the two sides."""
    if symbol in ("//", "%") and values.any_row(b == 0, *sides):
        raise ZeroDivisionError("division by zero")
    with np.errstate(all="ignore"):
        return _UFUNCS[symbol](a, b)


def _decimal_digits(symbol: str, left: pa.DataType, right: pa.DataType) -> tuple[int, int]:
    """Returns the precision and scale that hold the exact result, by Arrow's rules."""
    if min(left.scale, right.scale) < 0:
        raise TypeError("decimals with a negative scale are not supported")
    if symbol == "*":
        return left.precision + right.precision + 1, left.scale + right.scale
    precision, scale = values.common_decimal_digits(left, right)
    return precision + 1, scale


def _on_decimals(symbol: str, left: Value, right: Value) -> pa.Array:
    a, b = left.type, right.type
    precision, scale = _decimal_digits(symbol, a, b)
    if precision <= MAX_DIGITS or 256 in (a.bit_width, b.bit_width):
        return arrow(_CHECKED[symbol], left, right)
    # Arrow refuses types that might overflow, though the values seldom do. So the result is
    # computed in 256 bits, which hold 76 digits, and raises only if it does not fit in 128.
    left = left.cast(pa.decimal256(min(a.precision, 75 - b.precision), a.scale))
    return arrow(_CHECKED[symbol], left, right).cast(pa.decimal128(MAX_DIGITS, scale))


def _move_dates(symbol: str, dates: Value, durations: Value) -> pa.Array:
    """Adds or subtracts durations. As in Python, a date moves by whole days and stays a date."""
    rows, day = values.rows_of(dates, durations), constant(_TICKS_PER_DAY[durations.type.unit])[0]
    days = _on_integers("//", values.as_array(durations, rows).cast(pa.int64()), day)
    moved = _on_integers(symbol, dates.cast(pa.date32()).cast(pa.int32()), days)
    return moved.cast(pa.int32()).cast(pa.date32())


def unary_type(name: str, operand: Operand) -> pa.DataType:
    type = operand.type
    if pa.types.is_null(type) or (name == "invert" and pa.types.is_boolean(type)):
        return type
    if values.is_vector(operand):
        return vectors.type_by_element(partial(unary_type, name), operand)
    if name != "invert" and pa.types.is_floating(type):
        return pa.float64()
    return pa.int64() if values.is_integral(operand) else arrow_result_type(_UNARY[name], operand)


def unary(name: str, operand: pa.Array) -> pa.Array:
    if pa.types.is_null(operand.type):
        return operand
    if values.is_vector(operand):
        return vectors.by_element(partial(unary, name), operand)
    if name == "invert" and pa.types.is_boolean(operand.type):
        return from_numpy(~to_numpy(operand), valid_rows(operand))
    if name != "invert" and pa.types.is_floating(operand.type):
        function = np.abs if name == "abs" else np.negative
        return from_numpy(function(values.to_floats(operand)), valid_rows(operand))
    if values.is_integral(operand):
        operand = values.converted(operand, pa.int64())
    return arrow(_UNARY[name], operand)


def can_raise_on(symbol: str, *types: pa.DataType) -> bool:
    """Returns whether some values of these types make a binary or unary operator raise."""
    if symbol in (*_LOGICAL, "invert"):
        # A uint64 may overflow on its way to an int64.
        return any(nested.contains(type, pa.types.is_uint64) for type in types)
    if not all(values.is_numeric(values.column_of(type)) for type in types):
        return True
    has_float = any(map(pa.types.is_floating, types))
    return not (symbol == "/" or (has_float and symbol not in ("//", "%")))
