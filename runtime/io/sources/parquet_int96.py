"""Recovers the times of INT96 columns, which Spark, Hive and Impala write.

An INT96 value is a Julian day and the nanoseconds in that day. Arrow converts it to 64 bits without
a check, so in nanoseconds a time before 1677 or after 2262 wraps around. No value wraps in
milliseconds, so reading a column in both units gives every digit.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_MILLION = 1_000_000
_INT64_MAX = (1 << 63) - 1
_MILLISECONDS_PER_DAY = 86_400_000
_JULIAN_DAY_OF_1970 = 2_440_588
# Arrow takes both parts as unsigned, so a negative day gives at least this many milliseconds.
_NEGATIVE_DAYS = ((1 << 31) - _JULIAN_DAY_OF_1970) * _MILLISECONDS_PER_DAY


def exact_times(fine: pa.Array, coarse: pa.Array, unit: str, truncates: bool = False) -> pa.Array:
    """Returns a column with its INT96 times, at any depth, in the unit "ns" or "us".

    `fine` and `coarse` are the column as Arrow reads it in nanoseconds and in milliseconds. A time
    out of range raises OverflowError. Dropping digits raises ValueError, unless `truncates` is set.
    """
    type = fine.type
    if type == coarse.type:
        return fine
    if pa.types.is_timestamp(type):
        return _flat_times(fine, coarse, unit, truncates)
    pairs = zip(_children(fine), _children(coarse), strict=True)
    children = [exact_times(*pair, unit, truncates) for pair in pairs]
    if unit == "ns":
        return fine
    fields = [type.field(n).with_type(child.type) for n, child in enumerate(children)]
    if pa.types.is_struct(type):
        mask = fine.is_null() if fine.null_count else None
        return pa.StructArray.from_arrays(children, fields=fields, mask=mask)
    buffers = fine.buffers()[: type.num_buffers]
    return pa.Array.from_buffers(
        _list_type(type, fields[0]), len(fine), buffers, fine.null_count, fine.offset, children
    )


def _children(array: pa.Array) -> list[pa.Array]:
    if pa.types.is_struct(array.type):
        return [array.field(n) for n in range(array.type.num_fields)]
    return [array.values]


def _list_type(like: pa.DataType, item: pa.Field) -> pa.DataType:
    """Returns the same kind of list or map as `like`, with other items."""
    if pa.types.is_map(like):
        return pa.map_(*item.type, keys_sorted=like.keys_sorted)
    if pa.types.is_fixed_size_list(like):
        return pa.list_(item, like.list_size)
    return pa.large_list(item) if pa.types.is_large_list(like) else pa.list_(item)


def _flat_times(fine: pa.Array, coarse: pa.Array, unit: str, truncates: bool) -> pa.Array:
    validity = fine.buffers()[0] if fine.null_count else None
    nanoseconds, milliseconds = _ticks(fine), _ticks(coarse)
    if unit == "ns":
        if (nanoseconds // _MILLION != milliseconds).any():
            raise OverflowError("has a time outside the years 1677 to 2262")
        return fine
    # Both terms wrap in the same way, so this is the exact rest of the millisecond.
    rest = nanoseconds - milliseconds * _MILLION
    is_negative = milliseconds >= _NEGATIVE_DAYS
    if (np.abs(milliseconds[~is_negative]) >= _INT64_MAX // 1000).any():
        raise OverflowError("has a time that no timestamp can hold")
    if is_negative.any():
        # Spark writes a negative day with negative nanoseconds, in whole microseconds.
        milliseconds = milliseconds - is_negative * ((1 << 32) * _MILLISECONDS_PER_DAY)
        has_wrapped = is_negative & (rest % 1000 == (1 << 64) % 1000)
        milliseconds -= has_wrapped * ((1 << 64) // _MILLION)
        rest -= has_wrapped * ((1 << 64) % _MILLION)
    if not truncates and (rest % 1000).any():
        raise ValueError("has a time with nanoseconds")
    ticks = np.pad(milliseconds * 1000 + rest // 1000, (fine.offset, 0))
    buffers = [validity, pa.py_buffer(ticks)]
    type = pa.timestamp("us", fine.type.tz)
    return pa.Array.from_buffers(type, len(fine), buffers, fine.null_count, fine.offset)


def _ticks(times: pa.Array) -> NDArray[np.int64]:
    """Returns the times as numbers, with zero for a null."""
    validity, data = times.buffers()
    ticks = np.frombuffer(data or b"", np.int64)[times.offset : times.offset + len(times)]
    if not times.null_count:
        return ticks
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(is_valid[times.offset : times.offset + len(times)], ticks, 0)
