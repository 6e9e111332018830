"""A column is an Arrow array, or a list of Python objects (in Bags only).

Nothing here calls `pyarrow.array`: it changes the types of values, and imports pandas.
"""

import sys
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import columns as kernel

Column: TypeAlias = "pa.Array | list[Any]"
Rows: TypeAlias = NDArray[np.uint32]
NO_ROW = 0xFFFFFFFF

_WIDTHS = {t.id: t.byte_width for t in (pa.int32(), pa.int64(), pa.float32(), pa.float64())}
# The kernels allocate there too, so each can reuse what the other freed.
_HEAP = pa.system_memory_pool()
_SAMPLED_OBJECTS = 16
_SAMPLED_MEMBERS = 4
_SAMPLED_DEPTH = 4


def from_buffers(type: pa.DataType, length: int, *buffers: Any) -> pa.Array:
    """An array without nulls, on the given memory."""
    return pa.Array.from_buffers(type, length, [None, *map(pa.py_buffer, buffers)], 0)


def from_numbers(values: NDArray[Any]) -> pa.Array:
    """A one-dimensional array of native integers or floats, without a copy where possible."""
    return from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), np.ascontiguousarray(values)
    )


def numbers_of(array: pa.Array) -> NDArray[Any]:
    """A read-only view of an integer or float array. A null's place holds anything."""
    kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    width = array.type.byte_width
    data = array.buffers()[1] or b""
    view = np.frombuffer(data, f"{kind}{width}", len(array), array.offset * width if data else 0)
    view.flags.writeable = False
    return view


def pack(column: Column) -> Column:
    """The column in native form, if its values would come back with the types they have."""
    packed = kernel.pack(column) if isinstance(column, list) else None
    if packed is None:
        return column
    return from_buffers(pa.type_for_alias(packed[0]), len(column), *packed[1:])


def to_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    values = kernel.unpack(column)
    return column.to_pylist() if values is None else values


def take(column: Column, rows: Rows) -> Column:
    """The values at `rows`, with a null or None for each NO_ROW."""
    if isinstance(column, list):
        return kernel.take_objects(column, rows)
    if not len(rows):
        return pa.nulls(0, column.type)
    buffers = kernel.take_native(column, rows)
    if buffers is not None:
        return from_buffers(column.type, len(rows), *buffers)
    present = pa.py_buffer(np.packbits(rows != NO_ROW, bitorder="little"))
    return column.take(pa.Array.from_buffers(pa.uint32(), len(rows), [present, pa.py_buffer(rows)]))


def concat(columns: Sequence[Column]) -> Column:
    """Columns end to end; Python objects if their types differ. Native text must fit 2 GiB."""
    if len(columns) == 1:
        return columns[0]
    types = {None if isinstance(column, list) else column.type for column in columns}
    if len(types) == 1 and None not in types:
        return pa.concat_arrays(columns, _HEAP)
    return list(chain.from_iterable(map(to_list, columns)))


def size_of(column: Column) -> int:
    """The bytes that a column takes: estimated from a sample, for Python objects."""
    if not isinstance(column, list):
        width = _WIDTHS.get(column.type.id)  # Far quicker than asking Arrow.
        return width * len(column) if width else int(column.nbytes)
    sample = column[:: len(column) // _SAMPLED_OBJECTS + 1]
    return len(column) * (8 + sum(map(object_size, sample)) // max(len(sample), 1))


def object_size(value: Any, depth: int = _SAMPLED_DEPTH) -> int:
    """An estimate of the bytes that a value and its members take, in bounded time."""
    if isinstance(value, np.ndarray | memoryview | pa.Array | pa.RecordBatch | pa.Table):
        return 128 + int(value.nbytes)
    size = sys.getsizeof(value)
    if isinstance(value, str | int | float | bytes) or depth == 0:
        return size
    if isinstance(value, dict):
        members: Any = value.items()
    elif isinstance(value, tuple | list | set | frozenset):
        members = value
    elif hasattr(value, "__dict__") and not callable(value):
        members = vars(value).values()
    else:
        members = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
    # A short tuple's members are unlike each other, so none may stand for the rest.
    sampled = len(members) if len(members) <= _SAMPLED_OBJECTS else _SAMPLED_MEMBERS
    measured = sum(object_size(member, depth - 1) for member in islice(members, sampled))
    return size + measured * len(members) // max(sampled, 1)
