"""Turns the Python values and type names that users write in expressions into Arrow's.

Values never go through pyarrow's own converters, because those import pandas.
"""

import contextlib
import datetime
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.python_values import NANOSECONDS_PER_TICK

# The precision of a 128-bit decimal.
MAX_DIGITS = 38

_ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    Decimal: pa.decimal128(MAX_DIGITS, 9),  # This leaves room for the digits of a product.
    datetime.date: pa.date32(),
    datetime.datetime: pa.timestamp("us"),
    datetime.time: pa.time64("us"),
    datetime.timedelta: pa.duration("us"),
}
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


@dataclass(frozen=True)
class Ticks:
    """A constant time that Python's types cannot hold, as a count of its Arrow type's unit."""

    type: pa.DataType
    count: int

    def __repr__(self) -> str:
        if not pa.types.is_timestamp(self.type):
            return f"{self.count} {self.type.unit}"
        return str(np.datetime64(self.count, self.type.unit)) + "Z" * bool(self.type.tz)


_LITERALS = (*_ARROW_TYPES, Ticks)


def arrow_type(type: Any) -> pa.DataType:
    """Returns the Arrow type for an Arrow, NumPy or Python type, or for a type's name."""
    if isinstance(type, pa.DataType):
        return type
    if isinstance(type, str):
        return pa.type_for_alias(type)
    try:
        return _ARROW_TYPES[type] if type in _ARROW_TYPES else pa.from_numpy_dtype(type)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"{type!r:.80} is not a column type: pass an Arrow or NumPy type, a name such as"
            f" 'int32', or one of {', '.join(known.__name__ for known in _ARROW_TYPES)}"
        ) from None


def plain_value(value: Any) -> Any:
    """Returns a scalar as a plain Python value or as Ticks. Raises if it cannot be a constant."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, pa.DictionaryScalar | pa.ExtensionScalar) and value.is_valid:
        return plain_value(value.value)
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        value = _from_numpy_time(value)
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, pa.Scalar):
        has_ticks = value.is_valid and hasattr(value.type, "unit")
        value = _from_ticks(value.type, value.value) if has_ticks else value.as_py()
    elif isinstance(value, datetime.datetime | datetime.timedelta):
        value = _from_pandas_time(value)
    if isinstance(value, datetime.datetime) and value.fold and value.tzinfo:
        # Python takes the two passes of a repeated hour for equal, and so would a cache.
        value = value.astimezone(datetime.UTC)
    if isinstance(value, datetime.time) and value.tzinfo:
        raise TypeError(f"a constant time of day cannot have a zone, as {value!r} has")
    if value is None or isinstance(value, _LITERALS):
        return value
    raise TypeError(
        f"an expression cannot hold a {type(value).__name__}: use mr.col(name) for a column, "
        "mr.lit([...]) for a constant vector, and map_batches for a function"
    )


def _from_numpy_time(value: Any) -> Any:
    """Converts a time that is too fine or too far for Python."""
    unit, is_moment = np.datetime_data(value.dtype)[0], isinstance(value, np.datetime64)
    if not is_moment and unit in ("Y", "M", "generic"):
        raise ValueError(f"a constant duration must have a fixed length, unlike {value!r}")
    unit = unit if unit in ("ms", "us") else "ns" if unit in ("ns", "ps", "fs", "as") else "s"
    converted = value.astype(f"{value.dtype.char}8[{unit}]")
    if converted != value:
        raise ValueError(f"a constant time must be in whole nanoseconds, not {value!r}")
    type = pa.timestamp(unit) if is_moment else pa.duration(unit)
    return _from_ticks(type, int(converted.astype(np.int64)))


def _from_pandas_time(value: Any) -> Any:
    """Converts NaT, and a `Timestamp` or `Timedelta` with nanoseconds. Others stay as they are."""
    if value != value:
        return None
    if getattr(value, "nanosecond", 0):
        return Ticks(pa.timestamp("ns", value.tzinfo and "UTC"), value.value)
    return Ticks(pa.duration("ns"), value.value) if getattr(value, "nanoseconds", 0) else value


def _from_ticks(type: pa.DataType, count: int) -> Any:
    """Returns a count of the type's unit as a Python value, if one can hold it exactly."""
    microseconds, rest = divmod(count * NANOSECONDS_PER_TICK[type.unit], 1000)
    if not rest:
        with contextlib.suppress(OverflowError):
            since = microseconds * _MICROSECOND
            if pa.types.is_duration(type):
                return since
            if pa.types.is_time(type):
                return (_EPOCH + since).time()
            return (_EPOCH + since).replace(tzinfo=datetime.UTC if type.tz else None)
    return Ticks(type, count)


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
    if isinstance(value, Ticks):
        return _ticks(value.type, value.count)
    if isinstance(value, datetime.time):
        since = datetime.datetime.combine(_EPOCH, value) - _EPOCH
        return _ticks(pa.time64("us"), since // _MICROSECOND)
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
