"""Typing rules and kernels that read the calendar and the clock of dates and times.

Arrow's own functions give wrong years beyond 32767, and miss daylight saving time after 2037.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.functions import times, zones
from mrgraph.functions.function import require
from mrgraph.functions.values import Operand, from_numpy, valid_rows
from mrgraph.functions.zones import DAY, Seconds

Integers = NDArray[np.int64]

# The length in seconds of each part of the clock, and of the next larger part.
_CLOCK_PARTS = {"hour": (3600, DAY), "minute": (60, 3600), "second": (1, 60)}


def remainder(numbers: NDArray[Any], divisor: int) -> Integers:
    """Returns `numbers % divisor`. NumPy divides by a constant much faster than it does this."""
    rest: Integers = numbers - numbers // divisor * divisor
    return rest


def month_of(days: Integers) -> Integers:
    """Converts days to months, both counted from the start of 1970."""
    return days.view("M8[D]").astype("M8[M]").view(np.int64)


def first_day_of(months: Integers) -> Integers:
    """Converts months to days, both counted from the start of 1970."""
    return months.view("M8[M]").astype("M8[D]").view(np.int64)


def weekday_of(days: Integers) -> Integers:
    """Gives 1 for Monday. The first day of 1970 was a Thursday."""
    return remainder(days + 3, 7) + 1


_CALENDAR_PARTS: dict[str, Callable[[Integers], Integers]] = {
    "year": lambda days: month_of(days) // 12 + 1970,
    "month": lambda days: month_of(days) % 12 + 1,
    "day": lambda days: days - first_day_of(month_of(days)) + 1,
    "weekday": weekday_of,
}


def tabulated(function: Callable[[Integers], Integers], numbers: Integers) -> Integers:
    """Applies a slow function. If the numbers span a short range, each is computed only once."""
    if not len(numbers) or int(numbers.max()) - (low := int(numbers.min())) > len(numbers):
        return function(numbers)
    return function(np.arange(low, int(numbers.max()) + 1))[numbers - low]


def wall_clock_seconds(column: pa.Array) -> Seconds:
    """Returns the whole seconds since the column's clock showed the start of 1970."""
    ticks, tick = (
        times.ticks_of(column).astype(np.int64, copy=False),
        times.tick_length(column.type),
    )
    seconds = ticks * (tick // 10**9) if tick >= 10**9 else ticks // (10**9 // tick)
    zone = getattr(column.type, "tz", None)
    return seconds + zones.offsets_at(seconds, zone) if zone else seconds


def check_calendar(column: Operand) -> None:
    """Raises unless the column has dates, or timestamps whose zone is known."""
    require(column, lambda x: times.is_date_or_timestamp(x.type), "dates or timestamps")
    if zone := getattr(column.type, "tz", None):
        zones.check_zone(zone)


def part_type(name: str, column: Operand) -> pa.DataType:
    if name in _CALENDAR_PARTS or pa.types.is_timestamp(column.type):
        check_calendar(column)
    else:
        require(column, lambda x: pa.types.is_time(x.type), "timestamps or times of day")
    return pa.int64()


def part(name: str, column: pa.Array) -> pa.Array:
    if name in _CLOCK_PARTS:
        length, period = _CLOCK_PARTS[name]
        numbers = remainder(wall_clock_seconds(column), period) // length
    else:
        numbers = tabulated(_CALENDAR_PARTS[name], wall_clock_seconds(column) // DAY)
    return from_numpy(numbers, valid_rows(column))


def in_zone_type(column: Operand, zone: str) -> pa.DataType:
    require(column, lambda x: pa.types.is_timestamp(x.type), "timestamps")
    return pa.timestamp(getattr(column.type, "unit", "us"), zone)


def in_zone(column: pa.Array, zone: str) -> pa.Array:
    return column.view(in_zone_type(column, zone))
