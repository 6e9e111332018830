"""Typing rules and kernels of comparisons and `isin`. Numbers compare by their exact values."""

import math
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.functions import ordered, times, values
from mrgraph.functions.constants import MAX_DIGITS, constant
from mrgraph.functions.values import (
    Mask,
    Operand,
    Value,
    arrow,
    arrow_result_type,
    from_numpy,
    to_numpy,
    valid_rows,
)

EXACT_IN_FLOAT = 2**53


def compare_type(name: str, left: Operand, right: Operand) -> pa.DataType:
    left, right = _coerce(name, left, right)
    are_numbers = values.is_number(left) and values.is_number(right)
    if are_numbers or times.are_comparable(left.type, right.type):
        return pa.bool_()
    return arrow_result_type(name, left, right)


def compare(name: str, left: Value, right: Value) -> pa.Array:
    """`name` is the name that both NumPy and Arrow have for the comparison, such as "less"."""
    left, right = _coerce(name, left, right)
    if values.is_number(left) and values.is_number(right):
        mask = _compare_numbers(getattr(np, name), to_numpy(left), to_numpy(right))
        return from_numpy(mask, valid_rows(left, right))
    if left.type != right.type and times.are_comparable(left.type, right.type):
        return from_numpy(times.compare(getattr(np, name), left, right), valid_rows(left, right))
    return arrow(name, left, right)


def _coerce(name: str, left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Gives nulls a type, and converts a number that is compared with a decimal to a decimal."""
    if name not in ("equal", "not_equal"):
        left, right = ordered.comparable(left, right)
    left, right = values.coerce_nulls(left, right, pa.int64())
    if values.is_decimal(left) or values.is_decimal(right):
        left, right = as_decimal_if_exact(left), as_decimal_if_exact(right)
        are_decimals = values.is_decimal(left) and values.is_decimal(right)
        if are_decimals and values.common_decimal_digits(left.type, right.type)[0] > MAX_DIGITS:
            left = values.converted(left, pa.decimal256(left.type.precision, left.type.scale))
    return left, right


def _compare_numbers(test: Any, a: NDArray[Any], b: NDArray[Any]) -> Mask:
    """Compares exactly, where NumPy would round an integer to a float first."""
    if (a.dtype.kind == "f") == (b.dtype.kind == "f"):
        return np.asarray(test(a, b))
    if a.dtype.kind == "f":
        return _compare_numbers(lambda integer, real: test(real, integer), b, a)
    rounded, real = a.astype(np.float64), b.astype(np.float64, copy=False)
    result: Mask = test(rounded, real)
    # Rounding preserves order, so only large integers that round to the same float need an
    # exact comparison.
    large = np.abs(real) >= EXACT_IN_FLOAT
    if large.any():
        ambiguous = np.flatnonzero(large & (rounded == real))
        exact = (
            np.broadcast_to(side, result.shape)[ambiguous].astype(object) for side in (a, real)
        )
        result[ambiguous] = test(*exact)
    return result


def as_decimal_if_exact(value: Operand) -> Operand:
    """Converts a float constant as it was written, so that a decimal price can equal 0.05."""
    if values.is_integral(value) or values.is_decimal(value):
        return values.as_decimal(value)
    if values.is_constant(value) and pa.types.is_floating(value.type):
        number = value.as_py()
        if number == 0 or 1e-20 < abs(number) < 1e20:
            return constant(Decimal(repr(number)))[0]
    return value


def isin_type(column: Operand, *constants: Any) -> pa.DataType:
    if not pa.types.is_null(column.type):
        column = _searchable(column)
        members = _members(constants, column.type)
        if not values.is_number(column):
            arrow_result_type("is_in", column, value_set=members)
    return pa.bool_()


def isin(column: pa.Array, *constants: Any) -> pa.Array:
    """Gives the same result as `(column == a) | (column == b) | ...`."""
    column = _searchable(column)
    members = _members(constants, column.type)
    if values.is_number(column):
        found = np.isin(to_numpy(column), to_numpy(members))
    else:
        found = to_numpy(arrow("is_in", column, value_set=members))
    valid = valid_rows(column)
    if None in constants:  # A value that equals no other constant gives null, as in SQL.
        valid = found if valid is None else found & valid
    return from_numpy(found, valid)


def _searchable(column: Operand) -> Operand:
    """Widens the narrow decimals, which Arrow cannot look up."""
    return values.as_decimal(column) if values.is_decimal(column) else column


@lru_cache(maxsize=16)
def _members(constants: tuple[Any, ...], type: pa.DataType) -> pa.Array:
    """Returns the constants that a column of this type can equal, converted to that type."""
    empty = pa.nulls(0, type)
    candidates = [value for value in constants if value is not None]
    # Comparing with one constant of each class raises if the types are not comparable.
    for sample in {value.__class__: value for value in candidates}.values():
        compare_type("equal", values.column_of(type), constant(sample)[0])
    if values.is_number(empty):
        dtype = to_numpy(empty).dtype
        return from_numpy(np.array([n for n in candidates if _can_hold(dtype, n)], dtype))
    if values.is_decimal(empty):
        exact = (
            Decimal(repr(n) if isinstance(n, float) else n) for n in candidates if math.isfinite(n)
        )
        candidates = [n for n in exact if (Fraction(n) * 10**type.scale).denominator == 1]
        candidates = [n for n in candidates if n.copy_abs() < 10 ** (type.precision - type.scale)]
    members = [empty]
    for original in map(constant, candidates):
        member = original.cast(type, safe=False)
        if not pa.types.is_temporal(type) or to_numpy(compare("equal", member, original))[0]:
            members.append(member)
    return pa.concat_arrays(members)


def _can_hold(dtype: np.dtype[Any], number: Any) -> bool:
    """Tests whether the type represents this number exactly."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(float(dtype.type(number)) == number)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= number <= high and number == int(number))
