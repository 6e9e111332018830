"""Arithmetic and bitwise operators. Numbers are worked on in 64 bits, and integers never wrap."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.functions import values
from mrgraph.functions.values import Value, arrow, from_numpy, present, to_numpy

_CHECKED = {
    "+": "add_checked",
    "-": "subtract_checked",
    "*": "multiply_checked",
    "**": "power_checked",
}
UFUNCS: dict[str, np.ufunc] = {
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
_LOGICAL = {"&": "and_kleene", "|": "or_kleene", "^": "xor"}
_BITWISE = {*_LOGICAL, "<<", ">>"}
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def binary(symbol: str, left: Value, right: Value) -> pa.Array:
    left, right = values.type_nulls(left, right, pa.bool_() if symbol in _LOGICAL else pa.int64())
    sides = (left, right)
    if any(map(values.is_vector, sides)):
        return _by_element(partial(binary, symbol), left, right)
    if symbol in _LOGICAL and pa.bool_() in (left.type, right.type):
        if left.type != right.type:
            raise TypeError("put each comparison in parentheses, as in (a < 1) & (b > 2)")
        if present(left, right) is None:
            return from_numpy(UFUNCS[symbol](to_numpy(left), to_numpy(right)))
        return arrow(_LOGICAL[symbol], left, right)
    if all(map(values.is_whole, sides)):
        inverts = symbol == "**" and values.is_constant(right) and right.as_py() < 0
        return (_on_floats if symbol == "/" or inverts else _on_integers)(symbol, left, right)
    if symbol in _BITWISE:
        raise TypeError("expected integers or booleans; put each comparison in parentheses")
    if all(values.is_number(side) or values.is_decimal(side) for side in sides):
        exact = symbol not in ("/", "**") and not any(pa.types.is_floating(s.type) for s in sides)
        return (_on_decimals if exact else _on_floats)(symbol, left, right)
    if symbol == "+" and all(side.type in (pa.string(), pa.large_string()) for side in sides):
        parts = (left, right, values.constant("")[0])
        return arrow("binary_join_element_wise", *(values.converted(p, pa.string()) for p in parts))
    if symbol in ("+", "-", "*") and any(pa.types.is_temporal(side.type) for side in sides):
        return _on_times(symbol, left, right)
    raise TypeError("the types do not suit the operator")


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
    negates = symbol == "//" and (b == -1).any()
    if negates and values.any_row((b == -1) & (a == np.iinfo(np.int64).min), left, right):
        raise OverflowError("overflow")
    return from_numpy(result, present(left, right))


def _on_floats(symbol: str, left: Value, right: Value) -> pa.Array:
    result = _apply(symbol, values.to_floats(left), values.to_floats(right), left, right)
    return from_numpy(result, present(left, right))


def _apply(symbol: str, a: Any, b: Any, *sides: Value) -> Any:
    if symbol in ("//", "%") and values.any_row(b == 0, *sides):
        raise ZeroDivisionError("division by zero")
    with np.errstate(all="ignore"):
        return UFUNCS[symbol](a, b)


def _on_decimals(symbol: str, left: Value, right: Value) -> pa.Array:
    if symbol not in _CHECKED:
        raise TypeError("cast decimals to integers or floats first")
    left, right = values.as_decimal(left), values.as_decimal(right)
    a, b = left.type, right.type
    if symbol == "*":
        digits = a.precision + b.precision + 1
    else:
        digits = max(a.precision - a.scale, b.precision - b.scale) + max(a.scale, b.scale) + 1
    if digits <= values.MAX_DIGITS or 256 in (a.bit_width, b.bit_width):
        return arrow(_CHECKED[symbol], left, right)
    # Arrow refuses types that might overflow, though the values seldom do. Its limit is 76 digits.
    left = left.cast(pa.decimal256(min(a.precision, 75 - b.precision), a.scale))
    result = arrow(_CHECKED[symbol], left, right)
    return result.cast(pa.decimal128(values.MAX_DIGITS, result.type.scale))


def _on_times(symbol: str, left: Value, right: Value) -> pa.Array:
    if symbol == "+" and pa.types.is_date(right.type):
        left, right = right, left
    if not (pa.types.is_date(left.type) and pa.types.is_duration(right.type)):
        return arrow(_CHECKED[symbol], left, right)
    if symbol == "*":
        raise TypeError("the types do not suit the operator")
    # As in Python, a date moves by whole days and stays a date.
    rows, day = values.rows_of(left, right), values.constant(_TICKS_PER_DAY[right.type.unit])[0]
    days = _on_integers("//", values.as_array(right, rows).cast(pa.int64()), day)
    moved = _on_integers(symbol, left.cast(pa.date32()).cast(pa.int32()), days)
    return moved.cast(pa.int32()).cast(pa.date32())


def unary(name: str, operand: pa.Array) -> pa.Array:
    if pa.types.is_null(operand.type):
        return operand
    if values.is_vector(operand):
        return _by_element(partial(unary, name), operand)
    if name == "invert" and pa.types.is_boolean(operand.type):
        return from_numpy(~to_numpy(operand), present(operand))
    if name != "invert" and pa.types.is_floating(operand.type):
        function = np.abs if name == "abs" else np.negative
        return from_numpy(function(values.to_floats(operand)), present(operand))
    if values.is_whole(operand):
        operand = values.converted(operand, pa.int64())
    return arrow("bit_wise_not" if name == "invert" else f"{name}_checked", operand)


def _by_element(function: Callable[..., pa.Array], *operands: Value) -> pa.Array:
    """Vectors meet element by element, and a plain value meets each element of its row."""
    widths = {operand.type.list_size for operand in operands if values.is_vector(operand)}
    if len(widths) > 1:
        raise TypeError("the vectors differ in length")
    width, rows, valid = widths.pop(), values.rows_of(*operands), present(*operands)

    def elements(operand: Value) -> Value:
        if not values.is_vector(operand):
            if values.is_constant(operand):
                return operand
            return columns.take(operand, np.arange(rows, dtype=np.uint32).repeat(width))
        operand = values.as_array(operand, rows)
        flat = operand.values.slice(operand.offset * width, rows * width)
        if valid is None:
            return flat
        # What lies under a null vector must not raise.
        places = np.arange(len(flat), dtype=np.uint32)
        return flat.take(from_numpy(places, valid.repeat(width)))

    flat = function(*map(elements, operands))
    type = pa.list_(flat.type, width)
    return pa.Array.from_buffers(type, rows, [values.bitmap(valid)], children=[flat])
