"""Converts text to dates and times, by a format of `datetime.strptime`."""

import re
from collections.abc import Container
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.columns import numpy_view, to_list
from mrgraph.functions import values, zones

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_DATE_CODES, _TIME_CODES = set("YymdbBjxc"), set("HIMSfXc")
# Arrow reads formats with only these codes as Python does, and many times faster.
_ARROW_CODES = set("YymdHMS")


def _codes(format: str) -> set[str]:
    return set(re.findall("%(.)", format))


def type_of_format(format: str) -> pa.DataType:
    """Returns the type of the values that a format reads. Raises ValueError if it is invalid."""
    codes = _codes(format) if isinstance(format, str) else set()
    try:
        if not codes & (_DATE_CODES | _TIME_CODES):
            raise ValueError
        datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(format), format)
    except (ValueError, re.error):
        raise ValueError(
            f"date_format must be a format of datetime.strptime, such as '%d/%m/%Y', not {format!r}"
        ) from None
    # Python accepts these two slips, and gives wrong times.
    if "M" in codes and codes & _DATE_CODES and not codes & {"H", "I"}:
        raise ValueError(f"date_format {format!r} has minutes (%M) but no hours; months are %m")
    if ("p" in codes) != ("I" in codes):
        raise ValueError(f"date_format {format!r} needs both %I and %p for a 12-hour clock, or %H")
    if not codes & _TIME_CODES:
        return pa.date32()
    if not codes & _DATE_CODES:
        return pa.time64("us") if "f" in codes else pa.time32("s")
    return pa.timestamp("us" if "f" in codes else "s", "UTC" if "z" in codes else None)


def parse_dates(
    column: pa.Array, format: str, type: pa.DataType, nulls: Container[str]
) -> pa.Array:
    """Converts a column of text. Raises ValueError if a value neither matches nor is in `nulls`."""
    encoded = column.dictionary_encode()
    texts = encoded.dictionary
    microseconds, is_done = _parse_with_arrow(texts, format)
    is_valid = np.ones(len(texts), bool)
    rest = np.flatnonzero(~is_done)
    for index, text in zip(rest, to_list(texts.take(values.from_numpy(rest))), strict=True):
        if text in nulls:
            is_valid[index] = False
        else:
            moment = datetime.strptime(text.strip(), format)
            since_epoch = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or timedelta())
            microseconds[index] = since_epoch // _MICROSECOND
    moments = values.from_numpy(microseconds, is_valid).view(pa.timestamp("us"))
    if pa.types.is_timestamp(type) and type.tz and "z" not in _codes(format):
        moments = zones.from_wall_clock(moments, type.tz)
    return moments.cast(type).take(encoded.indices)


def _parse_with_arrow(texts: pa.Array, format: str) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Returns each text's microseconds since 1970, and whether that result can be trusted.

    Arrow takes 31 February for a day early in March, and a year of two digits for one of four. So
    the first days of a month and the first centuries are not trusted.
    """
    codes = _codes(format)
    if not ({"d", "m"} <= codes <= _ARROW_CODES and codes & {"Y", "y"}):
        return np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    parsed = values.arrow("strptime", texts, format=format, unit="us", error_is_null=True)
    microseconds = numpy_view(parsed.view(pa.int64())).copy()
    days = microseconds.view("M8[us]").astype("M8[D]")
    is_late = days - days.astype("M8[M]") >= np.timedelta64(3, "D")
    is_valid = values.to_numpy(parsed.is_valid())
    return microseconds, is_valid & is_late & (days >= np.datetime64("1000-01-01"))
