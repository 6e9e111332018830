"""Converts between a Table's columns and Python values, without losing any part of a time.

Python's times end at microseconds. Arrow gives pandas' `Timestamp` and `Timedelta` for nanoseconds
if pandas is installed, but would read them back as microseconds.
"""

import builtins
import copyreg
import datetime
import sys
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, nested

NANOSECONDS_PER_TICK = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_FRACTIONAL = (float, np.floating, Decimal)


def make_interval(*parts: int) -> Any:
    """Unpickles Arrow's interval, whose class cannot be imported. Checkpoints store this name."""
    return pa.MonthDayNano(parts)


copyreg.pickle(pa.MonthDayNano, lambda interval: (make_interval, tuple(interval)))


def to_values(name: str, column: columns.Column) -> list[Any]:
    """Returns a column's values. Raises ValueError if Python cannot hold one of them."""
    if isinstance(column, list):
        return column
    try:
        check_times_of_day(column)
        return columns.to_list(column)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"column {name!r} is {column.type}, and Python cannot hold one of its values ({error}):"
            " cast it to another type, such as int or str"
        ) from None


def check_times_of_day(column: pa.Array) -> None:
    """Raises ValueError for a time of day with nanoseconds, which Arrow would drop in silence."""
    for times in nested.find(column, _is_time_in_nanoseconds):
        times.cast(pa.time64("us"))


def _is_time_in_nanoseconds(type: pa.DataType) -> bool:
    return isinstance(type, pa.Time64Type) and type.unit == "ns"


def from_values(values: list[Any], type: pa.DataType | None) -> pa.Array:
    """Converts values to an array. Its type is inferred, unless the values are read as `type`."""
    classes = set(map(builtins.type, values))
    if (pandas := sys.modules.get("pandas")) and builtins.type(pandas.NaT) in classes:
        values = [None if value is pandas.NaT else value for value in values]
    if type is None:
        return _inferred(values)
    # Arrow cannot build nested extension types, so the caller's cast restores them.
    type = nested.storage_type(type)
    try:
        array = pa.array(values, type)
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        if type.num_fields:
            raise
        return _inferred(values)  # The caller's cast converts more, such as a date to a timestamp.
    _check_exact(values, type)
    return array


def _inferred(values: list[Any]) -> pa.Array:
    array = pa.array(values)
    if array.type.num_fields:
        array.validate(full=True)  # Nested bytes that follow text are taken for text.
    exact = _exact_type(array.type, values)
    return array if exact == array.type else pa.array(values, exact)


def _check_exact(values: list[Any], type: pa.DataType) -> None:
    """Raises ValueError for the fractions and nanoseconds that Arrow drops to fit the type."""
    if not nested.contains(type, lambda t: pa.types.is_integer(t) or hasattr(t, "unit")):
        return
    if pa.types.is_struct(type):
        records = [value for value in values if isinstance(value, dict)]
        for field in type:
            _check_exact([record.get(field.name) for record in records], field.type)
    elif type.num_fields and not pa.types.is_map(type):
        lists = (value for value in values if isinstance(value, list | tuple))
        _check_exact(list(chain.from_iterable(lists)), type.value_type)
    elif pa.types.is_integer(type):
        if any(issubclass(cls, _FRACTIONAL) for cls in set(map(builtins.type, values))):
            for value in values:
                if isinstance(value, _FRACTIONAL) and value % 1:
                    raise ValueError(f"{value} has a fraction, which {type} cannot hold")
    elif getattr(type, "unit", "ns") != "ns" and (fine := next(filter(_nanoseconds, values), None)):
        raise ValueError(f"{fine!r} has nanoseconds, which {type} cannot hold")


def _nanoseconds(value: Any) -> int:
    """Returns the part of a pandas `Timestamp` or `Timedelta` that is below a microsecond."""
    return int(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _exact_type(inferred: pa.DataType, values: list[Any]) -> pa.DataType:
    """Corrects the times within a type that Arrow has inferred, as it does from the first value."""
    if not nested.contains(inferred, pa.types.is_temporal):
        return inferred
    values = [value for value in values if value is not None and not isinstance(value, pa.Scalar)]
    if pa.types.is_struct(inferred):
        types = [_exact_type(f.type, [value.get(f.name) for value in values]) for f in inferred]
        return nested.with_field_types(inferred, types)
    if pa.types.is_list(inferred):
        return pa.list_(_exact_type(inferred.value_type, list(chain.from_iterable(values))))
    if pa.types.is_time(inferred) and any(value.tzinfo for value in values):
        raise TypeError("a time of day cannot have a zone")
    kinds = {_kind(value) for value in values if isinstance(value, datetime.date)}
    if len(kinds) > 1:
        raise TypeError(f"the values mix {' and '.join(sorted(kinds))}")
    if any(getattr(value, "unit", None) == "ns" for value in values):
        if pa.types.is_timestamp(inferred):
            return pa.timestamp("ns", inferred.tz)
        if pa.types.is_duration(inferred):
            return pa.duration("ns")
    return inferred


def _kind(value: datetime.date) -> str:
    if not isinstance(value, datetime.datetime):
        return "dates"
    return "times without a zone" if value.tzinfo is None else "times with a zone"
