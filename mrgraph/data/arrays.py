"""Converts between one Arrow column and one NumPy array or list, by the values alone."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns, from_numpy, nested, python_values
from mrgraph.data.decoding import decoded
from mrgraph.data.promotion import cast, common_type

_EXACT_IN_FLOAT = 2**53


def to_numpy(name: str, array: pa.Array) -> NDArray[Any]:
    """Converts a column to a read-only NumPy array.

    A vector column becomes two-dimensional, and a null float becomes NaN. Nulls in an integer or
    vector column raise ValueError, and so do values that neither NumPy nor Python can hold.
    """
    array = nested.storage(array)
    type = array.type
    if array.null_count and (pa.types.is_integer(type) or pa.types.is_fixed_size_list(type)):
        raise ValueError(
            f"column {name!r} has nulls, which a NumPy array of {type} cannot hold:"
            " use fill_null, filter them out, or pass format='arrow'"
        )
    if pa.types.is_fixed_size_list(type):
        flat = to_numpy(name, elements(array))
        return flat.reshape(len(array), type.list_size, *flat.shape[1:])
    if not array.null_count and (pa.types.is_integer(type) or pa.types.is_floating(type)):
        return columns.numpy_view(array)
    values: NDArray[Any] | None
    if pa.types.is_string(type) or pa.types.is_binary(type):
        values = np.empty(len(array), object)
        values[:] = columns.to_list(array)
    else:
        values = _by_arrow(array)
        if values is None:
            values = np.fromiter(python_values.to_values(name, array), object, len(array))
    values.flags.writeable = False
    return values


def _by_arrow(array: pa.Array) -> NDArray[Any] | None:
    """Returns Arrow's own conversion, or None if it has none that is exact."""
    if any(map(_would_be_rounded, nested.find(array, pa.types.is_integer))):
        return None
    try:
        values: NDArray[Any] = array.to_numpy(zero_copy_only=False)
    except (ValueError, OverflowError, NotImplementedError):
        return None
    return values


def _would_be_rounded(integers: pa.Array) -> bool:
    """Returns whether Arrow would lose digits, as it turns nested integers with nulls to floats."""
    if integers.null_count in (0, len(integers)):
        return False
    numbers = columns.numpy_view(integers.drop_null())
    return max(int(numbers.max()), -int(numbers.min())) > _EXACT_IN_FLOAT


def elements(vectors: pa.Array) -> pa.Array:
    """Returns the elements of a fixed-size list array, those under null rows included."""
    width = vectors.type.list_size
    return vectors.values.slice(vectors.offset * width, len(vectors) * width)


def as_vectors(flat: pa.Array, rows: int, width: int) -> pa.Array:
    return pa.Array.from_buffers(pa.list_(flat.type, width), rows, [None], 0, children=[flat])


def to_arrow(values: Any, hint: pa.DataType | None = None) -> pa.Array:
    """Converts a user's column to a batch's. Python objects are read as the type `hint`, if any.

    NumPy data is copied, because its owner may modify it later.
    """
    if isinstance(values, pa.ChunkedArray):
        return _join_chunks(values)
    if isinstance(values, pa.Array):
        return decoded(values)
    if type(values) is np.memmap:
        values = np.asarray(values)
    if type(values) is np.ndarray and values.ndim > 1:
        flat = to_arrow(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return as_vectors(flat, len(values), values.shape[1])
    if type(values) is np.ndarray and values.dtype.kind in "iuf":
        return columns.from_numbers(values.astype(values.dtype.newbyteorder("="), order="C"))
    if type(values) is np.ndarray and values.dtype.kind == "b":
        return columns.from_buffers(pa.bool_(), len(values), np.packbits(values, None, "little"))
    if type(values) is np.ndarray and values.dtype.kind in "SUTMmV":
        return from_numpy.to_arrow(values.copy())
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and not values.dtype.hasobject:
        return from_numpy.to_arrow(values.copy())
    if isinstance(values, list | tuple | range) or getattr(values, "dtype", None) == np.object_:
        return _from_objects(list(values), hint)
    if hasattr(values, "__arrow_c_stream__"):  # `pa.array` would read it as Python objects.
        return _join_chunks(pa.chunked_array(values))
    return to_arrow(pa.array(values.copy() if isinstance(values, np.ndarray) else values))


def _join_chunks(column: pa.ChunkedArray) -> pa.Array:
    """Decodes each chunk before joining them, since their dictionaries may differ."""
    chunks = [chunk for chunk in column.chunks if len(chunk)] or column.chunks[:1]
    return _join(list(map(decoded, chunks or [pa.nulls(0, column.type)])))


def _join(chunks: list[pa.Array]) -> pa.Array:
    type = common_type("", [chunk.type for chunk in chunks])
    return columns.concat([cast(chunk, type) for chunk in chunks])


def _from_objects(values: list[Any], hint: pa.DataType | None) -> pa.Array:
    if values and all(_is_array(v) and v.shape == values[0].shape for v in values):
        return to_arrow(np.asarray(np.stack(values)))
    if not isinstance(packed := columns.pack(values), list):
        return packed
    classes = set(map(type, values)) - {type(None)}
    if classes in ({np.datetime64}, {np.timedelta64}):  # Arrow cannot read NumPy's days.
        dtypes = {value.dtype for value in values if value is not None}
        if len(dtypes) == 1:
            return from_numpy.to_arrow(np.array(values, dtypes.pop()))
    if classes == {pa.DictionaryScalar}:  # Arrow would order the categories as they appear.
        return _join([_from_category(value) for value in values])
    return decoded(python_values.from_values(values, hint))


def _from_category(scalar: pa.DictionaryScalar | None) -> pa.Array:
    return decoded(pa.repeat(scalar, 1)) if scalar is not None and scalar.is_valid else pa.nulls(1)


def _is_array(value: Any) -> bool:
    """Tests for a NumPy array that has no mask."""
    return isinstance(value, np.ndarray) and not hasattr(value, "mask")
