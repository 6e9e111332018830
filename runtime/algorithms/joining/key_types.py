"""Which key columns can be compared, and which rows have no key."""

from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.columns import Rows

Mask = NDArray[np.bool_]


def rows_where(flags: Mask) -> Rows:
    return np.flatnonzero(flags).astype(np.uint32)


def null_rows(arrays: Sequence[pa.Array]) -> Mask | None:
    """The rows with a null in any of the arrays; None if there are none."""
    nulls = None
    for array in arrays:
        if array.null_count:
            bitmap, stop = array.buffers()[0], array.offset + len(array)
            if bitmap is None:
                return np.ones(len(array), bool)
            valid = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=stop, bitorder="little")
            absent = valid[array.offset :] == 0
            nulls = absent if nulls is None else nulls | absent
    return nulls


def check_comparable(left: pa.Field, right: pa.Field) -> None:
    families = {family(field.type) for field in (left, right)} - {"null"}
    if len(families) > 1:
        raise TypeError(
            f"merge: the keys {left.name!r} ({left.type}) and {right.name!r} ({right.type})"
            " cannot be compared: cast one of them"
        )


def family(type: pa.DataType) -> Hashable:
    """Equal for types whose values can be equal."""
    types = pa.types
    if isinstance(type, pa.BaseExtensionType):
        return family(type.storage_type)
    if types.is_union(type) or types.is_map(type) or types.is_interval(type):
        raise TypeError(f"merge: a column of type {type} cannot be a key")
    if types.is_integer(type) or types.is_floating(type) or types.is_decimal(type):
        return "number"
    if types.is_timestamp(type):
        return "instant" if type.tz else "timestamp"
    if types.is_nested(type):
        return tuple(family(type.field(child).type) for child in range(type.num_fields))
    name = str(type).removeprefix("large_").removeprefix("fixed_size_")
    return name.partition("[")[0].rstrip("0123456789")
