"""Turns the Python values and type names that users write in expressions into Arrow's.

Values never go through pyarrow's own converters, because those import pandas.
"""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns

# The precision of a 128-bit decimal.
MAX_DIGITS = 38

_LITERALS = (bool, int, float, str, bytes, Decimal, datetime.date, datetime.timedelta)
_TYPE_NAMES = {bool: "bool", int: "int64", float: "float64", str: "string", bytes: "binary"}
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def arrow_type(type: Any) -> pa.DataType:
    """Returns the Arrow type for an Arrow, NumPy or Python type, or for a type's name."""
    if isinstance(type, pa.DataType):
        return type
    name = _TYPE_NAMES.get(type, type)
    return pa.type_for_alias(name) if isinstance(name, str) else pa.from_numpy_dtype(name)


def plain_value(value: Any) -> Any:
    """Returns a scalar as a plain Python value. Raises if an expression cannot hold it."""
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        # Python has no type for units finer than a microsecond.
        coarse = value.astype(f"{value.dtype.char}8[us]")
        if coarse != value:
            raise ValueError(f"a constant time must be in whole microseconds, not {value!r}")
        value = coarse
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    elif isinstance(value, pa.Scalar):
        value = value.as_py()
    if value is None or isinstance(value, _LITERALS):
        return value
    raise TypeError(
        f"an expression cannot hold a {type(value).__name__}: use mr.col(name) for a column, "
        "mr.lit([...]) for a constant vector, and map_batches for a function"
    )


def constant(value: Any) -> pa.Array:
    """Returns an array whose only element is the value."""
    if value is None:
        return pa.nulls(1)
    if isinstance(value, bool):
        return columns.from_buffers(pa.bool_(), 1, bytes([value]))
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise OverflowError(f"{value} does not fit in 64 bits; write it as a float")
        return columns.from_numbers(np.array([value], np.int64 if value < 2**63 else np.uint64))
    if isinstance(value, float):
        return columns.from_numbers(np.array([value]))
    if isinstance(value, str | bytes):
        data, type = (
            (value.encode(), pa.string()) if isinstance(value, str) else (value, pa.binary())
        )
        return columns.from_buffers(type, 1, np.array([0, len(data)], np.int32), data)
    if isinstance(value, tuple):
        return pa.FixedSizeListArray.from_arrays(columns.from_numbers(np.array(value)), len(value))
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
