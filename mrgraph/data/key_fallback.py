"""Encodings of the Python values that the kernels leave out, in the format of key_format.hpp."""

import dataclasses
import datetime as dt
import enum
import math
import numbers
import struct
from decimal import Decimal
from typing import Any

import numpy as np

from mrgraph._kernels import key_format

_COMPLEMENT = bytes(range(255, -1, -1))
_EPOCH = dt.datetime(1970, 1, 1)
_NANOSECONDS = 10**9
# Past this, one Decimal's exact value takes long to work out.
_DECIMAL_EXPONENT_LIMIT = 10_000
_PLAIN: dict[type, Any] = {
    str: str.__str__,
    bytes: bytes.__bytes__,
    float: float.__float__,
    tuple: lambda value: tuple.__getitem__(value, slice(None)),
}


def encode_fallback(value: Any, depth: int) -> bytes:
    """`depth` counts the containers around the value."""
    if isinstance(value, np.generic):
        return _numpy_scalar(value, depth)
    if _equals_as(value, int) if isinstance(value, int) else isinstance(value, numbers.Rational):
        return _ratio(int(value.numerator), int(value.denominator))
    if type(value) is float or isinstance(value, Decimal):
        return _real(value)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _temporal(value)
    for base, plain in _PLAIN.items():
        if _equals_as(value, base):
            return _encode(plain(value), depth)
    if isinstance(value, complex):
        real = _encode(value.real)
        return key_format.COMPLEX + real + _encode(value.imag) if value.imag else real
    if _equals_as(value, frozenset):
        members = sorted({_encode(member, depth + 1) for member in value})
        return b"".join([key_format.SET, *members, b"\0"])
    if isinstance(value, enum.Enum):
        return _instance(
            value, [value.value if isinstance(value, enum.Flag) else value.name], depth
        )
    options = getattr(type(value), "__dataclass_params__", None)
    if options and options.frozen and options.eq:
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return _instance(value, [getattr(value, name) for name in compared], depth)
    raise _refusal(value)


def _refusal(value: Any) -> TypeError:
    return TypeError(
        f"a key cannot be of type {type(value).__qualname__}: keys are None, numbers, str, bytes, "
        "dates, enums, and tuples, frozensets and frozen dataclasses of these"
    )


def _encode(value: Any, depth: int = 0) -> bytes:
    return key_format.encode_value(value, encode_fallback, depth)


def _equals_as(value: Any, base: Any) -> bool:
    return isinstance(value, base) and type(value).__eq__ is base.__eq__


def _instance(value: Any, state: list[Any], depth: int) -> bytes:
    kind = type(value)
    return key_format.INSTANCE + _encode((kind.__module__, kind.__qualname__, *state), depth)


def _numpy_scalar(value: Any, depth: int) -> bytes:
    if isinstance(value, np.datetime64 | np.timedelta64):
        if np.isnat(value):
            return _encode(math.nan)
        if np.datetime_data(value.dtype) == ("ns", 1):
            kind = key_format.NAIVE if isinstance(value, np.datetime64) else key_format.DURATION
            return _moment(kind, value.item())
        if isinstance(value.item(), int):
            raise _refusal(value)
    if isinstance(value, np.longdouble):
        return _real(value) if np.isfinite(value) else _encode(float(value))
    if isinstance(value, np.clongdouble):
        raise _refusal(value)
    return _encode(value.item(), depth)


def _real(value: Any) -> bytes:
    if isinstance(value, Decimal):
        if not value.is_finite():
            return _encode(math.nan if value.is_nan() else float(value))
        if value and abs(value.adjusted()) > _DECIMAL_EXPONENT_LIMIT:
            raise ValueError(f"a Decimal key's exponent must be within ±{_DECIMAL_EXPONENT_LIMIT}")
    return _ratio(*value.as_integer_ratio())


def _ratio(numerator: int, denominator: int) -> bytes:
    if numerator < 0:
        return _ratio(-numerator, denominator).translate(_COMPLEMENT)
    whole, rest = divmod(numerator, denominator)
    parts = [_whole(whole, rest != 0)]
    if rest:
        below = rest / denominator
        top, bottom = below.as_integer_ratio()
        if top * denominator > rest * bottom:
            below = math.nextafter(below, 0)
        rest = rest * math.ulp(below).as_integer_ratio()[1] % denominator
        parts.append((2 * int.from_bytes(struct.pack(">d", below)) + (rest != 0)).to_bytes(8))
    while rest:
        denominator, (term, rest) = rest, divmod(denominator, rest)
        encoded = _whole(term, rest != 0)
        parts.append(encoded if len(parts) % 2 else encoded.translate(_COMPLEMENT))
    return b"".join(parts)


def _whole(value: int, has_fraction: bool) -> bytes:
    if value.bit_length() <= key_format.WHOLE_BITS:
        return key_format.encode_whole(*divmod(value, 1 << 64), has_fraction)
    size = value.bit_length() // 8 + 1
    return key_format.HUGE + _encode(size) + (2 * value + has_fraction).to_bytes(size)


def _temporal(value: dt.date | dt.time | dt.timedelta) -> bytes:
    if value != value:  # pandas.NaT
        return _encode(math.nan)
    if isinstance(value, dt.timedelta):
        return _moment(key_format.DURATION, _nanoseconds(value) + getattr(value, "nanoseconds", 0))
    if not isinstance(value, dt.datetime | dt.time):
        return key_format.DATE + _encode(value.toordinal() - _EPOCH.toordinal())
    is_time, offset = isinstance(value, dt.time), value.utcoffset()
    days = 0 if isinstance(value, dt.time) else value.toordinal() - _EPOCH.toordinal()
    span = dt.timedelta(days, value.second, value.microsecond, 0, value.minute, value.hour)
    ticks = _nanoseconds(span - (offset or dt.timedelta())) + getattr(value, "nanosecond", 0)
    if offset is None:
        return _moment(key_format.TIME if is_time else key_format.NAIVE, ticks)
    return _moment(key_format.TIME + key_format.AWARE if is_time else key_format.AWARE, ticks)


def _nanoseconds(span: dt.timedelta) -> int:
    return (span.days * 86_400 + span.seconds) * _NANOSECONDS + span.microseconds * 1000


def _moment(kind: bytes, nanoseconds: int) -> bytes:
    seconds, rest = divmod(nanoseconds, _NANOSECONDS)
    return kind + _encode(seconds) + _encode(rest)
