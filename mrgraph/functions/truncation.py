"""The typing rule and the kernel of `dt.truncate`, which gives the start of a time's period."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions import time_parts, times, values, zones
from mrgraph.functions.time_parts import Integers, remainder, tabulated
from mrgraph.functions.values import Operand, from_numpy, valid_rows

_SECOND, _DAY = NANOSECONDS_PER_TICK["s"], NANOSECONDS_PER_TICK["D"]
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_NANOSECONDS = {
    **{unit: NANOSECONDS_PER_TICK[unit] for unit in ("ns", "us", "ms", "s")},
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
    "d": _DAY,
    "w": 7 * _DAY,
}
_TERM = r"([0-9]+)(ns|us|ms|mo|[smhdwqy])"
_FIRST_MONDAY = 4 * _DAY


class Period(NamedTuple):
    """A number of months, or else a fixed length on the wall clock."""

    months: int
    nanoseconds: int
    # Periods are counted from this many nanoseconds after the start of 1970.
    origin: int


def period_text(every: Any) -> str:
    """Returns a user's length of a period as text."""
    if isinstance(every, timedelta):
        terms = {"d": every.days, "s": every.seconds, "us": every.microseconds}
        terms["ns"] = getattr(every, "nanoseconds", 0)  # A pandas Timedelta has these.
        return "".join(f"{count}{unit}" for unit, count in terms.items() if count) or "0s"
    if not isinstance(every, str):
        raise TypeError(f"every must be text such as '1h', or a timedelta, not {every!r:.80}")
    return str(every)


@lru_cache(maxsize=64)
def parse_period(text: str) -> Period:
    terms = [(int(count), unit) for count, unit in re.findall(_TERM, text)]
    if not re.fullmatch(f"(?:{_TERM})+", text) or not any(count for count, _ in terms):
        raise ValueError(
            f"every must be a positive length such as '15m' or '1h30m', not {text!r}; the units are"
            f" {', '.join([*_NANOSECONDS, *_MONTHS])}"
        )
    kinds = {"months" if unit in _MONTHS else "weeks" if unit == "w" else "" for _, unit in terms}
    if len(kinds) > 1:
        raise ValueError(f"every cannot mix months, weeks and shorter units, as {text!r} does")
    return Period(
        sum(count * _MONTHS.get(unit, 0) for count, unit in terms),
        sum(count * _NANOSECONDS.get(unit, 0) for count, unit in terms),
        _FIRST_MONDAY if "weeks" in kinds else 0,
    )


def truncate_type(column: Operand, every: str) -> pa.DataType:
    time_parts.check_calendar(column)
    if not pa.types.is_null(column.type):
        period, tick = parse_period(every), times.tick_length(column.type)
        unit = _DAY if pa.types.is_date(column.type) else tick
        if period.nanoseconds % unit and unit % period.nanoseconds:
            raise TypeError("the periods would start between the values that this type can hold")
        # The kernel's sums of a few periods must not overflow.
        if (period.nanoseconds or period.months * 31 * _DAY) // min(tick, _SECOND) >= 2**62:
            raise TypeError("the period is too long for this type")
    return column.type


def truncate(column: pa.Array, every: str) -> pa.Array:
    type, period = column.type, parse_period(every)
    tick, zone = times.tick_length(type), getattr(type, "tz", None)
    if 0 < period.nanoseconds <= (_DAY if pa.types.is_date(type) else tick):
        return column
    ticks = times.ticks_of(column).astype(np.int64, copy=False)
    if zone:
        per_second = _SECOND // tick
        seconds = ticks // per_second
        offsets = zones.offsets_at(seconds, zone)
        excess = _ticks_into_period(ticks, offsets * per_second, period, tick)
        # The period starts at `clock` on the wall clock, when the offset may have been another.
        clock = seconds + offsets + (ticks - seconds * per_second - excess) // per_second
        excess += (clock - offsets - _start_at(clock, seconds, zone, period)) * per_second
    else:
        excess = _ticks_into_period(ticks, 0, period, tick)
    starts = (ticks - excess).astype(f"i{type.byte_width}", copy=False)
    if values.any_row(starts > ticks, column):
        raise OverflowError("overflow")
    return from_numpy(starts, valid_rows(column)).view(type)


def _ticks_into_period(ticks: Integers, offsets: Any, period: Period, tick: int) -> Integers:
    """Returns how far each time is past the start of its period, on the wall clock.

    The offsets are added only to remainders, because the times may be at the ends of their range.
    """
    if not period.months:
        step = period.nanoseconds // tick
        return remainder(remainder(ticks, step) + offsets - period.origin // tick, step)

    def days_into_period(days: Integers) -> Integers:
        months = time_parts.month_of(days)
        return days - time_parts.first_day_of(months - months % period.months)

    per_day = _DAY // tick
    into_day = remainder(ticks, per_day) + offsets
    days = ticks // per_day + into_day // per_day
    return tabulated(days_into_period, days) * per_day + remainder(into_day, per_day)


def _start_at(clock: Integers, moments: Integers, zone: str, period: Period) -> Integers:
    """Returns when the periods that hold some moments start, given the clock's time then.

    An hour that the clock repeats is two periods, but a day whose midnight it repeats is one.
    """
    readings = zones.readings_of(clock, zone)
    if period.months or period.nanoseconds >= _DAY:
        return readings.earliest
    return np.where(readings.latest <= moments, readings.latest, readings.earliest)
