"""What an expression's parts evaluate to, and the ways between Arrow, NumPy and Python.

Python values never reach pyarrow's converters, which would import pandas.
"""

import datetime
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns

# A constant stays a scalar. Every function gets at least one array, and returns an array.
Value: TypeAlias = "pa.Array | pa.Scalar"
Mask: TypeAlias = NDArray[np.bool_]

MAX_DIGITS = 38
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def arrow(function: str, *values: Value, **options: Any) -> Any:
    """Calls one of Arrow's compute functions, which are slow to import."""
    import pyarrow.compute

    return getattr(pyarrow.compute, function)(*values, **options)


def constant(value: Any) -> pa.Array:
    """An array that holds one literal."""
    if value is None:
        return pa.nulls(1)
    if isinstance(value, bool):
        return from_numpy(np.array([value]))
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise OverflowError(f"{value} does not fit in 64 bits; write it as a float")
        return from_numpy(np.array([value], np.int64 if value < 2**63 else np.uint64))
    if isinstance(value, float):
        return from_numpy(np.array([value]))
    if isinstance(value, str | bytes):
        data, type = (
            (value.encode(), pa.string()) if isinstance(value, str) else (value, pa.binary())
        )
        return columns.from_buffers(type, 1, np.array([0, len(data)], np.int32), data)
    if isinstance(value, tuple):
        return pa.FixedSizeListArray.from_arrays(from_numpy(np.array(value)), len(value))
    if isinstance(value, Decimal):
        return _decimal(value)
    if isinstance(value, datetime.timedelta):
        return _ticks(pa.duration("us"), value // _MICROSECOND)
    if isinstance(value, datetime.datetime):
        zone = None if value.utcoffset() is None else datetime.UTC
        since = value - _EPOCH.replace(tzinfo=zone)
        return _ticks(pa.timestamp("us", zone and "UTC"), since // _MICROSECOND)
    return _ticks(pa.date32(), (value - _EPOCH.date()).days)


def _ticks(type: pa.DataType, count: int) -> pa.Array:
    return columns.from_buffers(type, 1, np.array([count], f"i{type.byte_width}"))


def _decimal(value: Decimal) -> pa.Array:
    if not value.is_finite():
        raise ValueError(f"a decimal constant must be finite, not {value}")
    whole, _, fraction = f"{value:f}".partition(".")
    digits = max(1, len(whole.lstrip("-0")) + len(fraction))
    if digits > MAX_DIGITS:
        raise OverflowError(f"{value} has more than {MAX_DIGITS} digits")
    return constant(whole + "." + fraction).cast(pa.decimal128(digits, len(fraction)))


def is_constant(value: Value) -> bool:
    return isinstance(value, pa.Scalar)


def as_array(value: Value, rows: int) -> pa.Array:
    # Arrow cannot repeat a vector no times.
    return pa.repeat(value, rows or 1)[:rows] if is_constant(value) else value


def rows_of(*values: Value) -> int:
    return next(len(value) for value in values if not is_constant(value))


def is_whole(value: Value) -> bool:
    return bool(pa.types.is_integer(value.type) or pa.types.is_boolean(value.type))


def is_number(value: Value) -> bool:
    return bool(is_whole(value) or pa.types.is_floating(value.type))


def is_decimal(value: Value) -> bool:
    return bool(pa.types.is_decimal(value.type))


def is_vector(value: Value) -> bool:
    return bool(pa.types.is_fixed_size_list(value.type))


def to_numpy(value: Value) -> NDArray[Any]:
    """Numbers or booleans; one element for a constant. A null's place holds anything."""
    array = as_array(value, 1)
    return _bits(array, 1) if pa.types.is_boolean(array.type) else columns.numbers_of(array)


def to_floats(value: Value) -> NDArray[np.float64]:
    if is_decimal(value):
        value = value.cast(pa.float64())
    elif not is_number(value):
        raise TypeError(f"expected numbers, not {value.type}")
    return to_numpy(value).astype(np.float64, copy=False)


def _bits(array: pa.Array, buffer: int) -> Mask:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def present(*values: Value) -> Mask | None:
    """The rows where none of the values is null; None if that is all of them."""
    flags = None
    for value in values:
        if not is_constant(value) and value.null_count:
            own = _bits(value, 0)
            flags = own if flags is None else flags & own
    return flags


def true_rows(condition: pa.Array) -> Mask:
    if pa.types.is_null(condition.type):
        return np.zeros(len(condition), bool)
    if not pa.types.is_boolean(condition.type):
        raise TypeError(f"a condition must be true or false, not {condition.type}")
    valid = present(condition)
    return to_numpy(condition) if valid is None else to_numpy(condition) & valid


def bitmap(flags: Mask | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(numbers: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    data = bitmap(numbers) if numbers.dtype == bool else pa.py_buffer(numbers)
    type = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(type, len(numbers), [bitmap(valid), data])


def any_row(flags: Mask, *values: Value) -> bool:
    """Whether a flag is set in a row where none of the values is null."""
    if not (rows_of(*values) and flags.any()):
        return False
    valid = present(*values)
    return valid is None or bool((flags & valid).any())


def type_nulls(left: Value, right: Value, default: pa.DataType) -> tuple[Value, Value]:
    """Gives a side that is only None the other's type."""
    typed = [side.type for side in (left, right) if not pa.types.is_null(side.type)]
    if len(typed) == 2:
        return left, right
    nulls = pa.nulls(rows_of(left, right), typed[0] if typed else default)
    left, right = (nulls if pa.types.is_null(side.type) else side for side in (left, right))
    return left, right


def as_integers(left: Value, right: Value) -> tuple[Value, Value]:
    """Both as int64, or as uint64 if one is that and the other cannot be negative."""

    def never_negative(value: Value) -> bool:
        signed = pa.types.is_signed_integer(value.type)
        return not signed or (is_constant(value) and value.as_py() >= 0)

    unsigned = pa.uint64() in (left.type, right.type) and all(map(never_negative, (left, right)))
    type = pa.uint64() if unsigned else pa.int64()
    return converted(left, type), converted(right, type)


def as_decimal(value: Value) -> Value:
    """An integer or decimal as a decimal of 128 bits or more, with no more digits than it needs."""
    if is_decimal(value):
        narrow = value.type.bit_width < 128
        return (
            value.cast(pa.decimal128(value.type.precision, value.type.scale)) if narrow else value
        )
    if is_constant(value):
        return _decimal(Decimal(value.as_py()))[0]
    return as_integers(value, value)[0].cast(pa.decimal128(20, 0))


def converted(value: Value, type: pa.DataType) -> Value:
    return value if value.type == type else value.cast(type)
