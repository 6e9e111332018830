"""Encodes the Python key values that the native kernels do not handle themselves.

The kernels call `encode_fallback` for such a value. The format is described in
`runtime/kernels/key_format.hpp`.
"""

import dataclasses
import datetime as dt
import enum
import math
import numbers
import struct
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph._kernels import key_format
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.data.record_notes import note_record

_COMPLEMENT = bytes(range(255, -1, -1))
_EPOCH = dt.datetime(1970, 1, 1)
_NANOSECONDS_PER_SECOND = 10**9
# Beyond this exponent, computing the exact value of a Decimal takes too long.
_MAX_DECIMAL_EXPONENT = 10_000
# Each function converts an instance of a subclass to the built-in type, ignoring any overrides.
_TO_BASE_TYPE: dict[type, Any] = {
    str: str.__str__,
    bytes: bytes.__bytes__,
    float: float.__float__,
    tuple: lambda value: tuple.__getitem__(value, slice(None)),
}


def encode_fallback(value: Any, depth: int) -> bytes:
    """Returns the encoding of a value, or raises TypeError if it cannot be a key.

    `depth` is the number of containers that enclose the value.
    """
    if isinstance(value, np.generic):
        return _encode_numpy_scalar(value, depth)
    if (
        _compares_like(value, int)
        if isinstance(value, int)
        else isinstance(value, numbers.Rational)
    ):
        return _encode_ratio(int(value.numerator), int(value.denominator))
    if type(value) is float or isinstance(value, Decimal):
        return _encode_real(value)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _encode_temporal(value)
    if isinstance(value, pa.Scalar) and hasattr(value.type, "unit") and value.is_valid:
        return _encode_arrow_time(value)
    for base, to_base in _TO_BASE_TYPE.items():
        if _compares_like(value, base):
            return _encode(to_base(value), depth)
    if isinstance(value, complex):
        real = _encode(value.real)
        return key_format.COMPLEX + real + _encode(value.imag) if value.imag else real
    if _compares_like(value, frozenset):
        members = sorted({_encode(member, depth + 1) for member in value})
        return b"".join([key_format.SET, *members, b"\0"])
    if isinstance(value, enum.Enum):
        return _encode_instance(
            value, [value.value if isinstance(value, enum.Flag) else value.name], depth
        )
    options = getattr(type(value), "__dataclass_params__", None)
    if options and options.frozen and options.eq:
        compared_fields = [field.name for field in dataclasses.fields(value) if field.compare]
        return _encode_instance(value, [getattr(value, name) for name in compared_fields], depth)
    raise _unsupported_key_error(value)


def _unsupported_key_error(value: Any) -> Exception:
    error = TypeError(
        f"a key cannot be of type {type(value).__qualname__}: keys are None, numbers, str, bytes, "
        "dates, enums, and tuples, frozensets and frozen dataclasses of these"
    )
    return _blaming(value, error)


def _blaming(value: Any, error: Exception) -> Exception:
    """Marks an error as the fault of the user's value, and not of the engine."""
    note_record(error, value)
    return error


def _encode(value: Any, depth: int = 0) -> bytes:
    return key_format.encode_value(value, encode_fallback, depth)


def _compares_like(value: Any, base: Any) -> bool:
    """Returns whether `value` is an instance of `base` whose class does not override `==`."""
    return isinstance(value, base) and type(value).__eq__ is base.__eq__


def _encode_instance(value: Any, state: list[Any], depth: int) -> bytes:
    """Encodes an enum member or a frozen dataclass as its class's name followed by `state`."""
    cls = type(value)
    return key_format.INSTANCE + _encode((cls.__module__, cls.__qualname__, *state), depth)


def _encode_numpy_scalar(value: Any, depth: int) -> bytes:
    if isinstance(value, np.datetime64 | np.timedelta64):
        if np.isnat(value):
            return _encode(math.nan)
        if np.datetime_data(value.dtype) == ("ns", 1):
            tag = key_format.NAIVE if isinstance(value, np.datetime64) else key_format.DURATION
            return _encode_nanoseconds(tag, value.item())
        if isinstance(value.item(), int):
            raise _unsupported_key_error(value)
    if isinstance(value, np.longdouble):
        return _encode_real(value) if np.isfinite(value) else _encode(float(value))
    if isinstance(value, np.clongdouble):
        raise _unsupported_key_error(value)
    return _encode(value.item(), depth)


def _encode_real(value: Any) -> bytes:
    """Encodes the exact value of a Decimal or of a finite float."""
    if isinstance(value, Decimal):
        if not value.is_finite():
            return _encode(math.nan if value.is_nan() else float(value))
        if value and abs(value.adjusted()) > _MAX_DECIMAL_EXPONENT:
            reason = f"a Decimal key's exponent must be within ±{_MAX_DECIMAL_EXPONENT}"
            raise _blaming(value, ValueError(reason))
    return _encode_ratio(*value.as_integer_ratio())


def _encode_ratio(numerator: int, denominator: int) -> bytes:
    """Encodes a rational number exactly, so that the encodings sort by value.

    The parts are the integer part, the largest double that is not above the fraction, and the
    remainder as a continued fraction. A larger term of a continued fraction alternately lowers and
    raises the value, so every other term is complemented.
    """
    if numerator < 0:
        return _encode_ratio(-numerator, denominator).translate(_COMPLEMENT)
    integer_part, remainder = divmod(numerator, denominator)
    parts = [_encode_integer_part(integer_part, remainder != 0)]
    if remainder:
        lower_bound = remainder / denominator
        bound_numerator, bound_denominator = lower_bound.as_integer_ratio()
        if bound_numerator * denominator > remainder * bound_denominator:
            lower_bound = math.nextafter(lower_bound, 0)
        remainder = remainder * math.ulp(lower_bound).as_integer_ratio()[1] % denominator
        parts.append(
            (2 * int.from_bytes(struct.pack(">d", lower_bound)) + (remainder != 0)).to_bytes(8)
        )
    while remainder:
        denominator, (term, remainder) = remainder, divmod(denominator, remainder)
        encoded = _encode_integer_part(term, remainder != 0)
        parts.append(encoded if len(parts) % 2 else encoded.translate(_COMPLEMENT))
    return b"".join(parts)


def _encode_integer_part(value: int, has_fraction: bool) -> bytes:
    """Encodes a non-negative integer, and a bit that says whether a fraction follows."""
    if value.bit_length() <= key_format.INTEGER_PART_BITS:
        return key_format.encode_integer_part(*divmod(value, 1 << 64), has_fraction)
    size = value.bit_length() // 8 + 1
    return key_format.HUGE + _encode(size) + (2 * value + has_fraction).to_bytes(size)


def _encode_temporal(value: dt.date | dt.time | dt.timedelta) -> bytes:
    if value != value:  # Only pandas.NaT differs from itself.
        return _encode(math.nan)
    if isinstance(value, dt.timedelta):
        return _encode_nanoseconds(
            key_format.DURATION, _total_nanoseconds(value) + getattr(value, "nanoseconds", 0)
        )
    if not isinstance(value, dt.datetime | dt.time):
        return key_format.DATE + _encode(value.toordinal() - _EPOCH.toordinal())
    is_time, offset = isinstance(value, dt.time), value.utcoffset()
    days = 0 if isinstance(value, dt.time) else value.toordinal() - _EPOCH.toordinal()
    span = dt.timedelta(days, value.second, value.microsecond, 0, value.minute, value.hour)
    nanoseconds = _total_nanoseconds(span - (offset or dt.timedelta())) + getattr(
        value, "nanosecond", 0
    )
    if offset is None:
        return _encode_nanoseconds(key_format.TIME if is_time else key_format.NAIVE, nanoseconds)
    return _encode_nanoseconds(
        key_format.TIME + key_format.AWARE if is_time else key_format.AWARE, nanoseconds
    )


def _encode_arrow_time(scalar: pa.Scalar) -> bytes:
    type = scalar.type
    if pa.types.is_timestamp(type):
        tag = key_format.AWARE if type.tz else key_format.NAIVE
    else:
        tag = key_format.TIME if pa.types.is_time(type) else key_format.DURATION
    return _encode_nanoseconds(tag, scalar.value * NANOSECONDS_PER_TICK[type.unit])


def _total_nanoseconds(span: dt.timedelta) -> int:
    return (span.days * 86_400 + span.seconds) * _NANOSECONDS_PER_SECOND + span.microseconds * 1000


def _encode_nanoseconds(tag: bytes, nanoseconds: int) -> bytes:
    """Encodes a timestamp, a time of day or a duration as its tag, seconds and nanoseconds."""
    seconds, remainder = divmod(nanoseconds, _NANOSECONDS_PER_SECOND)
    return tag + _encode(seconds) + _encode(remainder)
