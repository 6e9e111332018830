"""The typing rule and the kernel of `cast`."""

import pyarrow as pa

from mrgraph.data import nested
from mrgraph.data.decoding import is_encoded
from mrgraph.functions import times, values, zones
from mrgraph.functions.constants import MAX_DIGITS
from mrgraph.functions.formatted_text import cast_advice
from mrgraph.functions.values import Operand, arrow


def cast_type(column: Operand, type: pa.DataType) -> pa.DataType:
    # Arrow has no way to tell whether it supports a cast, other than to try it.
    cast(pa.nulls(1, column.type), type)
    return type


def cast(column: pa.Array, type: pa.DataType) -> pa.Array:
    """Drops the fraction in a cast to integers, and rounds to floats. Any other loss raises."""
    if nested.contains(type, is_encoded):
        raise TypeError(f"a Table holds no columns of type {type}")
    if column.type == type:
        return column
    if type in (pa.string(), pa.large_string()):
        return times.to_text(column, type)
    if type == pa.float64() and values.is_decimal(column):
        return values.converted(column, type)
    if pa.types.is_integer(type) and pa.types.is_floating(column.type):
        column = arrow("trunc", column.cast(pa.float64()))
    elif pa.types.is_integer(type) and values.is_decimal(column):
        column = column.cast(pa.decimal128(MAX_DIGITS, 0), safe=False)
    elif pa.types.is_decimal(type) and values.is_integral(column):
        column = values.as_decimal(column)
    elif getattr(column.type, "tz", None) and (pa.types.is_date(type) or pa.types.is_time(type)):
        column = zones.to_wall_clock(column)
    try:
        return column.cast(type, safe=not pa.types.is_floating(type))
    except pa.ArrowInvalid as error:
        if advice := cast_advice(column, type):
            raise pa.ArrowInvalid(f"{error} ({advice})") from None
        raise
