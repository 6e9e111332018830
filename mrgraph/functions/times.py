"""Compares dates, times and durations exactly, whatever their units and zones.

Arrow would convert both sides to the finer unit, which overflows for a far date and nanoseconds.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions import values
from mrgraph.functions.values import Mask, Operand, Value


def are_comparable(left: pa.DataType, right: pa.DataType) -> bool:
    """Tests for two types of times that can be compared. A date counts as its midnight in UTC."""
    if pa.types.is_timestamp(left) and pa.types.is_timestamp(right):
        if bool(left.tz) != bool(right.tz):
            raise TypeError("one side has a time zone and the other has none")
        return True
    kinds = (pa.types.is_duration, pa.types.is_time, _is_date_or_timestamp)
    return any(is_kind(left) and is_kind(right) for is_kind in kinds)


def _is_date_or_timestamp(type: pa.DataType) -> bool:
    return bool(pa.types.is_date(type) or pa.types.is_timestamp(type))


def compare(test: Any, left: Value, right: Value) -> Mask:
    """Applies a NumPy comparison to two comparable sides. A null gives any result."""
    factor, remainder = divmod(_tick_length(left.type), _tick_length(right.type))
    if remainder:
        return compare(lambda coarse, fine: test(fine, coarse), right, left)
    coarse, fine = _ticks(left), _ticks(right)
    if factor == 1:
        return np.asarray(test(coarse, fine))
    if values.is_constant(left):
        return np.asarray(test(int(coarse[0]) * factor, fine))
    whole, fraction = np.divmod(fine.astype(np.int64, copy=False), factor)
    mask: Mask = np.where(coarse == whole, test(0, fraction), test(coarse, whole))
    return mask


def _tick_length(type: pa.DataType) -> int:
    """Returns the type's unit in nanoseconds."""
    if pa.types.is_date(type):
        return NANOSECONDS_PER_TICK["D" if type == pa.date32() else "ms"]
    return NANOSECONDS_PER_TICK[type.unit]


def _ticks(value: Value) -> NDArray[Any]:
    return columns.numpy_view(values.as_array(value, 1).view(f"int{value.type.bit_width}"))


def in_one_zone(left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Gives two timestamps with zones the zone of the first that is a column."""
    sides = left, right
    if not all(pa.types.is_timestamp(side.type) and side.type.tz for side in sides):
        return sides
    zone = (right if values.is_constant(left) else left).type.tz
    left, right = (values.converted(side, pa.timestamp(side.type.unit, zone)) for side in sides)
    return left, right
