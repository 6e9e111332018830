"""Operations on columns. A column is an Arrow array or, in a Bag only, a list of objects.

A column that is an Arrow array is called native. Nothing here calls `pyarrow.array`, because it
changes the types of values and imports pandas.

A *tuple column* is a struct array whose values are tuples, with a field for each item. Compiled
functions make them, and only operators that ask for them get them.
"""

import functools
import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import columns as kernel
from mrgraph.data import nested, tuple_classes
from mrgraph.data.narrow import NarrowColumn
from mrgraph.data.sizes import list_size, object_size as object_size

Column: TypeAlias = "pa.Array | list[Any]"
# An array of row indices or group numbers. NO_ROW marks a missing entry.
Rows: TypeAlias = NDArray[np.uint32]
NO_ROW = 0xFFFFFFFF

_STRING = pa.string().id
_OFFSET = struct.Struct("i")
_TUPLE_FIELD = "mrgraph tuple of the class "
_COMMON_TYPES = (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32(), pa.decimal128(1))
_DTYPES = {pa.from_numpy_dtype(code).id: np.dtype(code) for code in "bhiqBHIQefd"}
_DTYPES |= {pa.date32().id: np.dtype(np.int32), pa.timestamp("s").id: np.dtype(np.int64)}
_BYTE_WIDTHS = {type.id: type.byte_width for type in _COMMON_TYPES}
# The kernels also use the system allocator, so they and Arrow can reuse each other's freed memory.
_MEMORY_POOL = pa.system_memory_pool()


def from_buffers(type: pa.DataType, length: int, *buffers: Any) -> pa.Array:
    """Returns an array without nulls that uses the given buffers, without copying them."""
    return pa.Array.from_buffers(type, length, [None, *map(pa.py_buffer, buffers)], 0)


def from_numbers(values: NDArray[Any]) -> pa.Array:
    """Converts a 1-D NumPy array of integers or floats to Arrow, without a copy if possible.

    The numbers must be in the machine's byte order.
    """
    return from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), np.ascontiguousarray(values)
    )


def numpy_view(array: pa.Array) -> NDArray[Any]:
    """Returns a read-only NumPy view of numbers, or of the counts in dates or timestamps.

    Nulls have arbitrary values.
    """
    dtype, data = _DTYPES[array.type.id], array.buffers()[1] or b""
    view = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize if data else 0)
    view.flags.writeable = False
    return view


def pack(column: Column) -> Column:
    """Converts a list to an Arrow array if `to_list` would restore its values and their types.

    Any other column is returned unchanged.
    """
    packed = kernel.pack(column) if isinstance(column, list) else None
    if packed is None:
        return column
    return from_buffers(pa.type_for_alias(packed[0]), len(column), *packed[1:])


def pack_like(values: list[Any], model: Column) -> Column:
    """Like `pack`, but tuples become a tuple column if `model` is one."""
    if not holds_tuples(model) or set(map(type, values)) != {cls := tuple_class(model)}:
        return pack(values)
    models = tuple_items(model)
    if set(map(len, values)) != {len(models)}:
        return values
    items = [pack_like(list(i), m) for i, m in zip(zip(*values, strict=True), models, strict=True)]
    return values if any(isinstance(item, list) for item in items) else tuple_column(items, cls)


def tuple_column(items: Sequence[pa.Array], cls: type) -> pa.Array:
    """The class must have a `tuple_classes.name_of`. The first field's name holds it."""
    names = [f"{_TUPLE_FIELD}{tuple_classes.name_of(cls)}", *map(str, range(1, len(items)))]
    return pa.StructArray.from_arrays(items, names)


def holds_tuples(column: Column) -> bool:
    return (
        isinstance(column, pa.StructArray)
        and column.type.num_fields > 0
        and column.type.field(0).name.startswith(_TUPLE_FIELD)
    )


def tuple_class(column: pa.Array) -> Any:
    return tuple_classes.named(column.type.field(0).name.removeprefix(_TUPLE_FIELD))


def tuple_items(column: pa.Array) -> list[pa.Array]:
    return [column.field(number) for number in range(column.type.num_fields)]


def zipped(items: Sequence[Column], cls: type) -> list[Any]:
    """Returns a tuple or a named tuple for each row of the columns."""
    tuples = zip(*map(to_list, items), strict=True)
    return list(tuples if cls is tuple else map(functools.partial(tuple.__new__, cls), tuples))


def to_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    if holds_tuples(column):
        return zipped(tuple_items(column), tuple_class(column))
    values = kernel.unpack(column)
    return readable(column).to_pylist() if values is None else values


def readable(array: pa.Array) -> pa.Array:
    """Copies an array with unions, since Arrow 21 reads the wrong nulls from a slice of one."""
    return pa.concat_arrays([array]) if nested.contains(array.type, pa.types.is_union) else array


def take(column: Column, rows: Rows) -> Column:
    """Returns the values at the indices `rows`, with a null or None for each NO_ROW."""
    if isinstance(column, list):
        return kernel.take_objects(column, rows)
    if not len(rows):
        return pa.nulls(0, column.type)
    if isinstance(column, NarrowColumn):
        taken: pa.Array = take(from_numbers(column.integers), rows)
        narrow = type(column)(numpy_view(taken), column.type)
        return narrow.to_arrow(taken.buffers()[0]) if taken.null_count else narrow
    if isinstance(column, pa.DictionaryArray):
        indices = take(column.indices, rows)
        return pa.DictionaryArray.from_arrays(indices, column.dictionary, safe=False)
    if holds_tuples(column):
        return tuple_column([take(item, rows) for item in tuple_items(column)], tuple_class(column))
    if (taken := kernel.take_native(column, rows)) is not None:
        valid, buffers = taken
        if valid is None:
            return from_buffers(column.type, len(rows), *buffers)
        return pa.Array.from_buffers(
            column.type, len(rows), [*map(pa.py_buffer, (valid, *buffers))]
        )
    validity = pa.py_buffer(np.packbits(rows != NO_ROW, bitorder="little"))
    return column.take(
        pa.Array.from_buffers(pa.uint32(), len(rows), [validity, pa.py_buffer(rows)])
    )


def take_numbers(numbers: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """Does what `numbers[rows]` does, without first widening the indices as NumPy would."""
    return numpy_view(take(from_numbers(numbers), rows))


def rows_where(mask: NDArray[np.bool_]) -> Rows:
    """Returns the indices at which a mask is true."""
    return kernel.set_bits(np.packbits(mask, bitorder="little"))


def concat(columns: Sequence[Column]) -> Column:
    """Concatenates columns. If their types differ, the result is a list of Python objects.

    The text in a native result must fit in 2 GiB.
    """
    if len(columns) == 1:
        return columns[0]
    # Some extension types cannot be hashed, so the types are not put in a set.
    first, *others = (None if isinstance(column, list) else column.type for column in columns)
    if first is not None and all(type is not None and type == first for type in others):
        return pa.concat_arrays(columns, _MEMORY_POOL)
    return list(chain.from_iterable(map(to_list, columns)))


def size_of(column: Column) -> int:
    """Returns a column's size in bytes.

    It is an estimate for Python objects, and for a dictionary column, which counts as decoded.
    """
    if isinstance(column, list):
        return list_size(column)
    if isinstance(column, NarrowColumn):
        return column.integers.nbytes
    type = column.type
    # Computing the size from the width is much faster than Arrow's `nbytes`.
    if width := _BYTE_WIDTHS.get(type.id):
        return int(width) * len(column)
    if type.id == _STRING and len(column) and not column.null_count:
        offsets, start = column.buffers()[1], 4 * column.offset
        (first,), (last,) = (
            _OFFSET.unpack_from(offsets, at) for at in (start, start + 4 * len(column))
        )
        return int(last - first + 4 * len(column))
    if isinstance(column, pa.DictionaryArray):
        entries = column.dictionary
        return len(column) * max(size_of(entries) // max(len(entries), 1), _OFFSET.size)
    if holds_tuples(column):
        return sum(map(size_of, tuple_items(column)))
    # Arrow's `nbytes` crashes on an empty union that has no buffers.
    if type.id == _STRING or not nested.contains(type, pa.types.is_union):
        try:
            return int(column.nbytes)
        except pa.ArrowTypeError:
            pass  # Older versions of Arrow cannot measure views.
    return int(pa.concat_arrays([column]).get_total_buffer_size())
