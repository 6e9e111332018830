"""The typing rules of a merge's keys: which columns can be compared, and in what unit."""

from collections.abc import Hashable
from datetime import timedelta
from fractions import Fraction
from typing import Any

import pyarrow as pa

from mrgraph.data.keys import check_key_type
from mrgraph.data.python_values import NANOSECONDS_PER_TICK
from mrgraph.functions.constants import Ticks

SECONDS_PER_DAY = 86_400
TEMPORAL_FAMILIES = ("date", "time", "timestamp", "instant", "duration")


def check_comparable(left: pa.Field, right: pa.Field) -> None:
    """Raises TypeError unless the two key columns can be compared. A null type fits any other."""
    for field in (left, right):
        check_key_type(field, "merge")
    families = {family(field.type) for field in (left, right)} - {"null"}
    if len(families) > 1:
        raise TypeError(
            f"merge: the keys {left.name!r} ({left.type}) and {right.name!r} ({right.type})"
            " cannot be compared: cast one of them"
        )


def family(type: pa.DataType) -> Hashable:
    """Returns a tag that is equal for types whose values can be equal."""
    types = pa.types
    if isinstance(type, pa.BaseExtensionType):
        return family(type.storage_type)
    if types.is_integer(type) or types.is_floating(type) or types.is_decimal(type):
        return "number"
    if types.is_timestamp(type):
        return "instant" if type.tz else "timestamp"
    if types.is_nested(type):
        return tuple(family(type.field(child).type) for child in range(type.num_fields))
    name = str(type).removeprefix("large_").removeprefix("fixed_size_")
    return name.partition("[")[0].rstrip("0123456789")


def band_distance(within: Any, name: str, type: pa.DataType) -> Fraction:
    """Returns `within` as an exact number, in seconds if the key is temporal.

    A float is read as the decimal that it prints as, so 0.3 is exactly three tenths. For a date
    key, a plain number means days. Raises TypeError if `within` does not suit the key's type.
    """
    kind, is_timedelta = family(type), isinstance(within, timedelta | Ticks)
    if kind == "number" and not is_timedelta:
        return Fraction(str(within))
    if kind in TEMPORAL_FAMILIES and isinstance(within, Ticks):
        return Fraction(within.count * NANOSECONDS_PER_TICK[within.type.unit], 10**9)
    if kind in TEMPORAL_FAMILIES and is_timedelta:
        return Fraction(within // timedelta(microseconds=1), 10**6)
    if kind == "date":
        return Fraction(str(within)) * SECONDS_PER_DAY
    if kind == "number" or kind in TEMPORAL_FAMILIES:
        expected = "a number" if is_timedelta else "a datetime.timedelta"
        raise TypeError(f"merge: {name!r} is {type}, so within= must be {expected}, not {within!r}")
    raise TypeError(f"merge: within= needs numbers, dates or times, but {name!r} is {type}")
