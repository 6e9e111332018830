"""Typing rules and kernels that look inside lists, vectors and structs."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import arrays, columns
from mrgraph.functions import values
from mrgraph.functions.function import require
from mrgraph.functions.values import Mask, Operand, Value, from_numpy, valid_rows

# No list or text is this long, and sums of a few such numbers cannot overflow.
_MAX_POSITION = 2**60


class Ranges(NamedTuple):
    """Where each row's elements lie in `values`. A null row has none."""

    values: pa.Array
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]


def _is_view(type: pa.DataType) -> bool:
    return bool(pa.types.is_list_view(type) or pa.types.is_large_list_view(type))


def is_list(operand: Operand) -> bool:
    """Tests for any of Arrow's layouts of lists, vectors included."""
    type = operand.type
    is_plain = pa.types.is_list(type) or pa.types.is_large_list(type)
    return is_plain or _is_view(type) or values.is_vector(operand)


def value_type(column: Operand) -> pa.DataType:
    """Returns the type of a column's elements. Raises TypeError unless it has lists."""
    require(column, is_list, "lists or vectors")
    return column.type if pa.types.is_null(column.type) else column.type.value_type


def offsets_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Returns the start of each of consecutive ranges, and then the end of the last."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges_of(column: pa.Array) -> Ranges:
    """Takes lists of any layout, or maps. The values of a slice leave out most of its parent's."""
    type, rows = column.type, len(column)
    if pa.types.is_null(type) or not rows:
        nothing = np.zeros(rows, np.int64)
        return Ranges(
            pa.nulls(0, type.field(0).type if type.num_fields else type), nothing, nothing
        )
    if values.is_vector(column):
        flat, lengths = arrays.elements(column), np.full(rows, type.list_size)
        starts = np.arange(rows) * type.list_size
    else:
        offsets = columns.numpy_view(column.offsets).astype(np.int64)
        lengths = columns.numpy_view(column.sizes) if _is_view(type) else np.diff(offsets)
        starts, first = offsets[:rows], int(offsets.min())
        flat, starts = column.values[first : int((starts + lengths).max())], starts - first
    valid = valid_rows(column)
    return Ranges(flat, starts, (lengths if valid is None else lengths * valid).astype(np.int64))


def take_where(column: pa.Array, places: NDArray[Any], exists: Mask) -> pa.Array:
    """Returns the values at these places, with a null wherever `exists` is false."""
    if not exists.any():
        return pa.nulls(len(places), column.type)
    return columns.take(column, np.where(exists, places, columns.NO_ROW).astype(np.uint32))


def is_integer(operand: Operand) -> bool:
    return bool(pa.types.is_integer(operand.type))


def positions(integers: Value) -> NDArray[np.int64]:
    """Returns indexes or lengths as int64, with any huge one cut to a size that is safe to add."""
    numbers = values.to_numpy(integers)
    if numbers.itemsize == 8:
        numbers = numbers.clip(max(-_MAX_POSITION, np.iinfo(numbers.dtype).min), _MAX_POSITION)
    return numbers.astype(np.int64, copy=False)


def element_type(column: Operand, index: Operand) -> pa.DataType:
    require(column, is_list, "lists or vectors")
    require(index, is_integer, "an integer as the index")
    if values.is_vector(column) and values.is_constant(index) and index.is_valid:
        width = column.type.list_size
        if not -width <= index.as_py() < width:
            raise TypeError(f"the vectors have only {width} elements")
    return value_type(column)


def _numbers_of_vectors(column: Value) -> NDArray[Any] | None:
    """Returns a column of vectors as a matrix, if it holds only numbers and no nulls."""
    if not isinstance(column, pa.FixedSizeListArray) or column.null_count:
        return None
    flat = arrays.elements(column)
    if flat.null_count or not (is_integer(flat) or pa.types.is_floating(flat.type)):
        return None
    return columns.numpy_view(flat).reshape(len(column), column.type.list_size)


def element(column: Value, index: Value) -> pa.Array:
    is_fixed = values.is_constant(index) and index.is_valid
    if is_fixed and (matrix := _numbers_of_vectors(column)) is not None:
        return columns.from_numbers(matrix[:, index.as_py()].copy())
    found = ranges_of(values.as_array(column, values.rows_of(column, index)))
    places = positions(index)
    places = places + found.lengths * (places < 0)
    exists, valid = (places >= 0) & (places < found.lengths), valid_rows(index)
    exists = exists if valid is None else exists & valid
    return take_where(found.values, found.starts + places, exists)


def field_type(column: Operand, name: str) -> pa.DataType:
    require(column, lambda operand: pa.types.is_struct(operand.type), "a struct")
    if pa.types.is_null(column.type):
        return column.type
    if (count := len(column.type.get_all_field_indices(name))) != 1:
        raise TypeError(f"the struct has {'more than one' if count else 'no'} field {name!r}")
    return column.type.field(name).type


def field(column: pa.Array, name: str) -> pa.Array:
    child, valid = column.field(name), valid_rows(column)
    return child if valid is None else take_where(child, np.arange(len(child)), valid)


def length_type(column: Operand) -> pa.DataType:
    value_type(column)
    return pa.int64()


def length(column: pa.Array) -> pa.Array:
    return from_numpy(ranges_of(column).lengths, valid_rows(column))
