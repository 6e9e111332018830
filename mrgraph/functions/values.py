"""Helpers for kernels and typing rules: tests of types, coercions, and NumPy views of arrays.

The coercions take a column either as an array or as a field that stands for it. A typing rule and
its kernel can therefore share them, and cannot disagree on how the arguments are converted.
"""

import functools
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import decimals
from mrgraph.data import columns, encoded
from mrgraph.data.narrow import NarrowDecimals
from mrgraph.functions.constants import constant

# A kernel's argument: a column, or a constant.
Value: TypeAlias = "pa.Array | pa.Scalar"
# A kernel's or a typing rule's argument. A field stands for a column of its type.
Operand: TypeAlias = "pa.Array | pa.Scalar | pa.Field"
Mask: TypeAlias = NDArray[np.bool_]

# The highest power of ten that a float holds exactly.
_MAX_EXACT_POWER = 22
_arrow_type = functools.cache(pa.from_numpy_dtype)


def arrow(function: str, *values: Value, **options: Any) -> Any:
    """Calls one of Arrow's compute functions, which are slow to import."""
    import pyarrow.compute

    return getattr(pyarrow.compute, function)(*values, **options)


def arrow_result_type(function: str, *operands: Operand, **options: Any) -> pa.DataType:
    """Asks Arrow for the result type of a compute function, by calling it on a row of nulls.

    An empty array would not do, because Arrow skips some of its type checks when there are no rows.
    """
    values = (pa.nulls(1, x.type) if isinstance(x, pa.Field) else x for x in operands)
    return arrow(function, *values, **options).type


def column_of(type: pa.DataType) -> pa.Field:
    """Returns the operand that stands for a column of this type in a typing rule."""
    return pa.field("", type)


def is_constant(operand: Operand) -> bool:
    return isinstance(operand, pa.Scalar)


def as_array(value: Value, rows: int) -> pa.Array:
    """Repeats a constant for each row, and returns a column as it is."""
    # Arrow cannot repeat a vector zero times.
    return pa.repeat(value, rows or 1)[:rows] if is_constant(value) else value


def rows_of(*values: Value) -> int:
    """Returns the length of the first value that is a column."""
    return next(len(value) for value in values if not is_constant(value))


def is_integral(operand: Operand) -> bool:
    """Booleans count as integers, as they do in Python."""
    return bool(pa.types.is_integer(operand.type) or pa.types.is_boolean(operand.type))


def is_number(operand: Operand) -> bool:
    """Tests for the numbers that NumPy can hold, which decimals are not among."""
    return bool(is_integral(operand) or pa.types.is_floating(operand.type))


def is_decimal(operand: Operand) -> bool:
    return bool(pa.types.is_decimal(operand.type))


def is_numeric(operand: Operand) -> bool:
    return is_number(operand) or is_decimal(operand)


def is_time_type(type: pa.DataType) -> bool:
    """Tests for dates, times, timestamps and durations, which are each stored as one integer."""
    return bool(pa.types.is_temporal(type) and not pa.types.is_interval(type))


def is_string(operand: Operand) -> bool:
    return operand.type in (pa.string(), pa.large_string())


def is_string_or_binary(operand: Operand) -> bool:
    return is_string(operand) or operand.type in (pa.binary(), pa.large_binary())


def is_vector(operand: Operand) -> bool:
    return bool(pa.types.is_fixed_size_list(operand.type))


def to_numpy(value: Value) -> NDArray[Any]:
    """Returns numbers or booleans, with one element for a constant. A null has any value."""
    array = as_array(value, 1)
    return _bits(array, 1) if pa.types.is_boolean(array.type) else columns.numpy_view(array)


def to_floats(value: Value) -> NDArray[np.float64]:
    if is_decimal(value):
        value = converted(as_array(value, 1), pa.float64())
    elif not is_number(value):
        raise TypeError(f"expected numbers, not {value.type}")
    return to_numpy(value).astype(np.float64, copy=False)


def decimal_words(array: pa.Array) -> NDArray[np.int64]:
    """Returns the low and then the high word of each 128-bit decimal. A null has any value."""
    words = array.buffers()[1] or b""
    return np.frombuffer(words, np.int64, 2 * len(array), 16 * array.offset if words else 0)


def _bits(array: pa.Array, buffer: int) -> Mask:
    """Unpacks one of an array's bitmaps: buffer 0 is its validity, and 1 its booleans."""
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def valid_rows(*values: Value) -> Mask | None:
    """Returns the rows in which none of the values is null, or None if that is every row."""
    mask = None
    for value in values:
        if not is_constant(value) and value.null_count:
            valid = _bits(value, 0)
            mask = valid if mask is None else mask & valid
    return mask


def present_rows(column: pa.Array) -> Mask:
    """Returns the rows that are not null, in a column of any type."""
    if pa.types.is_union(column.type):  # Its nulls are in its children, where Arrow 21 misses them.
        return np.array([scalar.is_valid for scalar in columns.readable(column)], bool)
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return _bits(column, 0)


def check_condition(type: pa.DataType) -> None:
    if not (pa.types.is_boolean(type) or pa.types.is_null(type)):
        raise TypeError(f"a condition must be true or false, not {type}")


def true_rows(condition: pa.Array) -> Mask:
    """Returns the rows in which a condition is true, and so not null."""
    check_condition(condition.type)
    if pa.types.is_null(condition.type):
        return np.zeros(len(condition), bool)
    valid = valid_rows(condition)
    return to_numpy(condition) if valid is None else to_numpy(condition) & valid


def bitmap(mask: Mask | None) -> pa.Buffer | None:
    """Packs a mask into Arrow's bitmap format."""
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def from_numpy(numbers: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Wraps numbers or booleans as an array, with a null wherever `valid` is false."""
    data = bitmap(numbers) if numbers.dtype == bool else pa.py_buffer(numbers)
    type = _arrow_type(numbers.dtype)
    return pa.Array.from_buffers(type, len(numbers), [bitmap(valid), data])


def any_row(mask: Mask, *values: Value) -> bool:
    """Tests whether the mask is set in any row in which none of the values is null."""
    if not (rows_of(*values) and mask.any()):
        return False
    valid = valid_rows(*values)
    return valid is None or bool((mask & valid).any())


def coerce_nulls(left: Operand, right: Operand, default: pa.DataType) -> tuple[Operand, Operand]:
    """Gives a side of Arrow's null type the other side's type, or `default` if both are null."""
    types = [side.type for side in (left, right) if not pa.types.is_null(side.type)]
    if len(types) == 2:
        return left, right
    type = types[0] if types else default
    is_typing = isinstance(left, pa.Field) or isinstance(right, pa.Field)
    nulls = column_of(type) if is_typing else pa.nulls(rows_of(left, right), type)
    left, right = (nulls if pa.types.is_null(side.type) else side for side in (left, right))
    return left, right


def as_integers(left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Converts both sides to int64, or to uint64 if one is that and neither can be negative."""

    def never_negative(operand: Operand) -> bool:
        signed = pa.types.is_signed_integer(operand.type)
        return not signed or (is_constant(operand) and operand.as_py() >= 0)

    unsigned = pa.uint64() in (left.type, right.type) and all(map(never_negative, (left, right)))
    type = pa.uint64() if unsigned else pa.int64()
    return converted(left, type), converted(right, type)


def as_decimal(operand: Operand) -> Operand:
    """Converts an integer or a decimal to a decimal of 128 bits or more, with no spare digits."""
    if is_decimal(operand):
        type = operand.type
        is_narrow = type.bit_width < 128
        return converted(operand, pa.decimal128(type.precision, type.scale) if is_narrow else type)
    if is_constant(operand):
        return constant(Decimal(operand.as_py()))[0]
    return converted(as_integers(operand, operand)[0], pa.decimal128(20, 0))


def common_decimal_digits(left: pa.DataType, right: pa.DataType) -> tuple[int, int]:
    """Returns the precision and scale that can hold the values of both decimal types."""
    scale = max(left.scale, right.scale)
    return max(left.precision - left.scale, right.precision - right.scale) + scale, scale


def converted(operand: Operand, type: pa.DataType, *, safe: bool = True) -> Operand:
    """Casts an operand, unless it has the type already."""
    if operand.type == type:
        return operand
    if isinstance(operand, pa.Field):
        return column_of(type)
    if type == pa.float64() and pa.types.is_decimal(operand.type):
        return _decimals_to_floats(operand)
    return operand.cast(type, safe=safe)


def _decimals_to_floats(value: Value) -> Value:
    """Divides by a power of ten. Arrow multiplies by its reciprocal, which rounds twice."""
    type = value.type
    if type.bit_width > 128 or not 0 <= type.scale <= _MAX_EXACT_POWER:
        return encoded.plain(value).cast(pa.float64())
    if isinstance(value, NarrowDecimals):
        if (short := decimals.short_to_floats(value.integers, 10.0**type.scale)) is not None:
            return from_numpy(short)
        value = value.to_arrow()
    array = as_decimal(as_array(value, 1))
    numbers = decimals.to_floats(decimal_words(array), 10.0**type.scale)
    floats = from_numpy(numbers, valid_rows(array))
    return floats[0] if is_constant(value) else floats
