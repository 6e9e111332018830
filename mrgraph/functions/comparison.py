"""Comparisons and `isin`. Numbers compare by value, whatever their types."""

import math
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.functions import values
from mrgraph.functions.values import Mask, Value, arrow, from_numpy, present, to_numpy

# NumPy and Arrow use the same names.
NAMES = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_EXACT_IN_FLOAT = 2**53


def compare(name: str, left: Value, right: Value) -> pa.Array:
    left, right = values.type_nulls(left, right, pa.int64())
    if values.is_number(left) and values.is_number(right):
        flags = _compare_numbers(getattr(np, name), to_numpy(left), to_numpy(right))
        return from_numpy(flags, present(left, right))
    if values.is_decimal(left) or values.is_decimal(right):
        left, right = _beside_decimal(left), _beside_decimal(right)
        if values.is_decimal(left) and values.is_decimal(right):
            a, b = left.type, right.type
            digits = max(a.precision - a.scale, b.precision - b.scale) + max(a.scale, b.scale)
            if digits > values.MAX_DIGITS:
                left = left.cast(pa.decimal256(a.precision, a.scale))
    return arrow(name, left, right)


def _compare_numbers(test: Any, a: NDArray[Any], b: NDArray[Any]) -> Mask:
    if (a.dtype.kind == "f") == (b.dtype.kind == "f"):
        return np.asarray(test(a, b))
    if a.dtype.kind == "f":
        return _compare_numbers(lambda whole, real: test(real, whole), b, a)
    rounded, real = a.astype(np.float64), b.astype(np.float64, copy=False)
    flags: Mask = test(rounded, real)
    # Rounding keeps order, so only large integers that round to the float itself are in doubt.
    large = np.abs(real) >= _EXACT_IN_FLOAT
    if large.any():
        doubtful = np.flatnonzero(large & (rounded == real))
        exact = (np.broadcast_to(side, flags.shape)[doubtful].astype(object) for side in (a, real))
        flags[doubtful] = test(*exact)
    return flags


def _beside_decimal(value: Value) -> Value:
    """A float constant counts as it was written, so that a price can equal 0.05."""
    if values.is_whole(value) or values.is_decimal(value):
        return values.as_decimal(value)
    if values.is_constant(value) and pa.types.is_floating(value.type):
        number = value.as_py()
        if number == 0 or 1e-20 < abs(number) < 1e20:
            return values.constant(Decimal(repr(number)))[0]
    return value


def isin(column: pa.Array, *constants: Any) -> pa.Array:
    """As `(column == a) | (column == b) | ...`."""
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), pa.bool_())
    wanted = _members(constants, column.type)
    if values.is_number(column):
        found = np.isin(to_numpy(column), to_numpy(wanted))
    else:
        found = to_numpy(arrow("is_in", column, value_set=wanted))
    return from_numpy(found, found if None in constants else present(column))


@lru_cache(maxsize=16)
def _members(constants: tuple[Any, ...], type: pa.DataType) -> pa.Array:
    """Those constants that a column of this type can equal, in that type."""
    empty = pa.nulls(0, type)
    given = [constant for constant in constants if constant is not None]
    for sample in {constant.__class__: constant for constant in given}.values():
        compare("equal", empty, values.constant(sample)[0])  # raises if the types do not suit
    if values.is_number(empty):
        dtype = to_numpy(empty).dtype
        return from_numpy(np.array([n for n in given if _holds(dtype, n)], dtype))
    if values.is_decimal(empty):
        exact = (Decimal(repr(n) if isinstance(n, float) else n) for n in given if math.isfinite(n))
        given = [n for n in exact if (Fraction(n) * 10**type.scale).denominator == 1]
        given = [n for n in given if abs(n) < 10 ** (type.precision - type.scale)]
    members = [empty]
    for original in map(values.constant, given):
        member = original.cast(type, safe=False)
        if not pa.types.is_temporal(type) or to_numpy(compare("equal", member, original))[0]:
            members.append(member)
    return pa.concat_arrays(members)


def _holds(dtype: np.dtype[Any], number: Any) -> bool:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(float(dtype.type(number)) == number)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= number <= high and number == int(number))
