"""Compares dates, times and durations exactly, whatever their units and zones, and prints them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions import values
from mrgraph.functions.values import Mask, Operand, Value, arrow

_ONE_ZONE = "one side has a time zone and the other has none"
_DAY = NANOSECONDS_PER_TICK["D"]
# Arrow prints nonsense for a day that is much further than this from 1970.
_LAST_PRINTED_DAY = 11_000_000
# Since this day in 1972, every zone's offset has been a whole number of minutes.
_WHOLE_MINUTES_DAY = 1000


def are_comparable(left: pa.DataType, right: pa.DataType) -> bool:
    """Tests for two types of times that can be compared. A date counts as its midnight in UTC."""
    if pa.types.is_timestamp(left) and pa.types.is_timestamp(right):
        if bool(left.tz) != bool(right.tz):
            raise TypeError(_ONE_ZONE)
        return True
    kinds = (pa.types.is_duration, pa.types.is_time, is_date_or_timestamp)
    return any(is_kind(left) and is_kind(right) for is_kind in kinds)


def is_date_or_timestamp(type: pa.DataType) -> bool:
    return bool(pa.types.is_date(type) or pa.types.is_timestamp(type))


def compare(test: Any, left: Value, right: Value) -> Mask:
    """Applies a NumPy comparison to two comparable sides. A null gives any result.

    Arrow would convert both sides to the finer unit, which overflows for a far date in nanoseconds.
    """
    factor, remainder = divmod(tick_length(left.type), tick_length(right.type))
    if remainder:
        return compare(lambda coarse, fine: test(fine, coarse), right, left)
    coarse, fine = ticks_of(left), ticks_of(right)
    if factor == 1:
        return np.asarray(test(coarse, fine))
    if values.is_constant(left):
        return np.asarray(test(int(coarse[0]) * factor, fine))
    whole, fraction = np.divmod(fine.astype(np.int64, copy=False), factor)
    mask: Mask = np.where(coarse == whole, test(0, fraction), test(coarse, whole))
    return mask


def tick_length(type: pa.DataType) -> int:
    """Returns the type's unit in nanoseconds."""
    if pa.types.is_date(type):
        return NANOSECONDS_PER_TICK["D" if type == pa.date32() else "ms"]
    return NANOSECONDS_PER_TICK[type.unit]


def ticks_of(value: Value) -> NDArray[Any]:
    """Returns times as counts of their type's unit. A null has any value."""
    return columns.numpy_view(values.as_array(value, 1).view(f"int{value.type.bit_width}"))


def in_one_zone(left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Gives two timestamps with zones the zone of the first that is a column."""
    sides = left, right
    if not all(pa.types.is_timestamp(side.type) for side in sides):
        return sides
    if not (left.type.tz and right.type.tz):
        # Arrow would read the time with no zone as UTC, whatever the other's zone is.
        if {left.type.tz, right.type.tz} - {None, "UTC"}:
            raise TypeError(_ONE_ZONE)
        return sides
    zone = (right if values.is_constant(left) else left).type.tz
    left, right = (values.converted(side, pa.timestamp(side.type.unit, zone)) for side in sides)
    return left, right


def to_text(column: pa.Array, type: pa.DataType) -> pa.Array:
    """Casts any column to a type of text. A date or timestamp is exact, or raises ValueError."""
    if not is_date_or_timestamp(column.type) or column.null_count == len(column):
        return column.cast(type)
    ticks, tick = ticks_of(column.drop_null()), tick_length(column.type)
    first_day, last_day = (int(end) * tick // _DAY for end in (ticks.min(), ticks.max()))
    if max(-first_day, last_day) > _LAST_PRINTED_DAY:
        raise ValueError("a date is more than 30,000 years away, as an infinite one is")
    text = column.cast(type)
    if not getattr(column.type, "tz", None) or first_day > _WHOLE_MINUTES_DAY:
        return text
    # Arrow leaves out the seconds of an offset, so such times are given in UTC.
    offsets = ticks_of(arrow("local_timestamp", column)) - ticks_of(column)
    has_seconds = values.from_numpy(offsets % (60 * 10**9 // tick) != 0)
    in_utc = column.cast(pa.timestamp(column.type.unit, "UTC")).cast(type)
    return arrow("if_else", has_seconds, in_utc, text)
