"""Decodes the Arrow layouts that batches never hold: dictionaries, views of text, and runs."""

import numpy as np
import pyarrow as pa

from mrgraph.data import categories, columns, nested

_VIEWED_TYPES = {pa.string_view().id: pa.string(), pa.binary_view().id: pa.binary()}
_DICTIONARY = pa.dictionary(pa.int8(), pa.null()).id
_ENCODED = {*_VIEWED_TYPES, _DICTIONARY, pa.run_end_encoded(pa.int16(), pa.null()).id}


def is_encoded(type: pa.DataType) -> bool:
    return type.id in _ENCODED


def decoded(array: pa.Array) -> pa.Array:
    """Returns the array with plain values at every depth. Ordered dictionaries keep their order."""
    return nested.replaced(array, is_encoded, _decode)


def decoded_type(type: pa.DataType) -> pa.DataType:
    """Returns the type that a column of this type has in a batch."""
    if type.id in _VIEWED_TYPES:  # A cast would import Arrow's compute module, which is slow.
        return _VIEWED_TYPES[type.id]
    return decoded(pa.nulls(0, type)).type if nested.contains(type, is_encoded) else type


def _decode(array: pa.Array) -> pa.Array:
    type = array.type
    if type.id in _VIEWED_TYPES:
        return array.cast(_VIEWED_TYPES[type.id])
    if type.id != _DICTIONARY:
        return _decode_runs(array)
    if type.ordered:
        return categories.from_dictionary(decoded(array.dictionary), array.indices)
    return decoded(array.dictionary).take(array.indices)


def _decode_runs(array: pa.Array) -> pa.Array:
    """Expands the runs by `take`, because Arrow's own decoder supports only some value types."""
    first, count = array.find_physical_offset(), array.find_physical_length()
    ends = columns.numpy_view(array.run_ends)[first : first + count].astype(np.int64)
    lengths = np.diff((ends - array.offset).clip(max=len(array)), prepend=0)
    runs = np.arange(count, dtype=np.uint32).repeat(lengths)
    return columns.take(decoded(array.values[first : first + count]), runs)
