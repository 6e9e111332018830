"""Which statistics `Table.describe` gives for each type of column, and how it shows them.

A time is summarized by its *ticks*, the whole number of units that it stores, as a duration.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import categories
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions.accumulators.flat import flatten, unflatten
from mrgraph.functions.aggregates import extreme_type
from mrgraph.functions.values import column_of, converted, is_numeric, is_time_type, valid_rows

STATISTIC = "statistic"
# The type of all ticks. The unit that they really count depends on their column.
TICKS = pa.duration("s")
_SECONDS_PER_DAY = 86_400
_MICROSECONDS_PER_DAY = _SECONDS_PER_DAY * 10**6


def is_number(type: pa.DataType) -> bool:
    return is_numeric(column_of(type)) and not pa.types.is_boolean(type)


def aggregates_of(type: pa.DataType) -> tuple[str, ...]:
    """Returns the names of the aggregates that apply to a column of this type."""
    if is_number(type):
        return "count", "mean", "std", "min", "max"
    if is_time_type(type) or pa.types.is_boolean(type):
        return "count", "mean", "min", "max"
    has_order = not (pa.types.is_nested(type) or pa.types.is_null(type)) and extreme_type(type)
    return ("count", "min", "max") if has_order else ("count",)


def working_column(column: pa.Array) -> pa.Array:
    """Returns numbers as floats, times as ticks, and any other column as it is."""
    type = column.type
    if is_numeric(column_of(type)):
        return converted(column, pa.float64(), safe=False)
    if not is_time_type(type):
        return column
    # Dates count seconds, since their mean may fall within a day.
    ticks = flatten("time", column) * (_SECONDS_PER_DAY if type == pa.date32() else 1)
    return unflatten(ticks, TICKS, len(column), valid_rows(column))


def output_names(names: Sequence[str]) -> tuple[str, ...]:
    if STATISTIC in names:
        raise ValueError(f"describe adds a column named {STATISTIC!r}: rename the Table's own")
    return (STATISTIC, *names)


def output_schema(schema: pa.Schema) -> pa.Schema:
    """A column is text if its minimum is not a number, and otherwise floats."""
    types = (pa.string() if _is_shown_as_text(type) else pa.float64() for type in schema.types)
    return pa.schema(zip(output_names(schema.names), (pa.string(), *types), strict=True))


def _is_shown_as_text(type: pa.DataType) -> bool:
    return "min" in aggregates_of(type) and not is_numeric(column_of(type))


def shown(statistic: str, result: pa.Array, type: pa.DataType) -> Any:
    """Returns the cell for a column of `type`, from a result over its `working_column`."""
    if result.null_count:
        return None
    if not _is_shown_as_text(type):
        return float(result[0].as_py())
    if not is_time_type(type) or statistic.endswith("count"):
        return str(categories.to_values(result)[0].as_py())
    ticks = flatten(statistic, result)[0].item()
    return _time_as_text(round(ticks), type, is_exact_date=statistic in ("min", "max"))


def _time_as_text(ticks: int, type: pa.DataType, is_exact_date: bool) -> str:
    """Writes a time as Python does, to the microsecond, or as NumPy does beyond Python's range."""
    unit = getattr(type, "unit", None) if not pa.types.is_date(type) else None
    unit = unit or ("s" if type == pa.date32() else "ms")
    microseconds = ticks * NANOSECONDS_PER_TICK[unit] // 1000
    if pa.types.is_date(type) and is_exact_date:
        return str(np.datetime64(microseconds // _MICROSECONDS_PER_DAY, "D"))
    if pa.types.is_duration(type):
        shown_type, kind = pa.duration("us"), "m8"
    elif pa.types.is_time(type):
        shown_type, kind = pa.time64("us"), "m8"
    else:
        shown_type, kind = pa.timestamp("us", getattr(type, "tz", None)), "M8"
    try:
        return str(unflatten(np.array([microseconds], np.int64), shown_type, 1, None)[0].as_py())
    except (OverflowError, ValueError):
        limits = np.iinfo(np.int64)
        return str(np.array(min(max(ticks, limits.min + 1), limits.max)).view(f"{kind}[{unit}]"))
