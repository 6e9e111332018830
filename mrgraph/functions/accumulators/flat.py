"""Converts between Arrow columns and the flat 64-bit arrays that the kernels accumulate.

A vector column, which has a fixed-size list type, has several numbers per row. They are called its
elements. Any other column has one element per row.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from mrgraph.data import columns, tables
from mrgraph.functions.values import Mask, bitmap, decimal_words, is_time_type, to_numpy


def element_of(type: pa.DataType) -> tuple[pa.DataType, int]:
    """Returns the element type of a column type, and the number of elements per row."""
    width = 1
    while pa.types.is_fixed_size_list(type):
        type, width = type.value_type, width * type.list_size
    return type, width


def with_element(type: pa.DataType, element: pa.DataType) -> pa.DataType:
    """Returns a type with the same vector shape as `type`, but with the given element type."""
    if pa.types.is_fixed_size_list(type):
        return pa.list_(with_element(type.value_type, element), type.list_size)
    return element


def kernel_dtype(element: pa.DataType) -> type[np.number[Any]] | None:
    """Returns the NumPy type in which the kernels hold an element, or None if it is not numeric.

    Booleans and temporal values count as integers. A decimal takes two 64-bit words.
    """
    if pa.types.is_floating(element):
        return np.float64
    if element == pa.uint64() or pa.types.is_decimal128(element):
        return np.uint64
    is_time = is_time_type(element)
    is_integral = pa.types.is_integer(element) or pa.types.is_boolean(element)
    return np.int64 if is_integral or is_time else None


def flatten(name: str, array: pa.Array, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Returns the elements of a column without null rows, as a flat array of their kernel type.

    `name` is the column's name, for error messages. `dtype` takes the place of the kernel type.
    """
    type = array.type
    if pa.types.is_fixed_size_list(type):
        width = type.list_size
        inner = array.values.slice(array.offset * width, len(array) * width)
        if not inner.null_count:
            return flatten(name, inner, dtype)
        element = element_of(type)[0]
        if not (pa.types.is_floating(element) or pa.types.is_integer(element)):
            raise ValueError(f"column {name!r} is {type}, and has nulls within its vectors")
        numbers = tables.to_numpy(name, inner).reshape(-1)
    elif pa.types.is_decimal(type):
        return decimal_words(array).view(np.uint64)
    elif pa.types.is_temporal(type):
        numbers = columns.numpy_view(array.view(pa.type_for_alias(f"int{type.bit_width}")))
    else:
        numbers = to_numpy(array)
    return numbers.astype(kernel_dtype(element_of(type)[0]) if dtype is None else dtype, copy=False)


def unflatten(numbers: NDArray[Any], type: pa.DataType, rows: int, valid: Mask | None) -> pa.Array:
    """Converts a flat array back to a column of `type`, with nulls where `valid` is False."""
    if pa.types.is_fixed_size_list(type):
        inner = unflatten(numbers, type.value_type, rows * type.list_size, None)
        return pa.Array.from_buffers(type, rows, [bitmap(valid)], children=[inner])
    if pa.types.is_boolean(type):
        data = bitmap(numbers != 0)
    elif type.bit_width < 64:
        kind = "f" if pa.types.is_floating(type) else "i"
        data = pa.py_buffer(numbers.astype(f"{kind}{type.byte_width}"))
    else:
        data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(type, rows, [bitmap(valid), data])
