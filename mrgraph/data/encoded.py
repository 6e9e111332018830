"""Encoded columns, which hold a Table's values in fewer bytes than plain Arrow arrays do.

Only operators that ask for them get them. One kind is the narrow columns of `narrow.py`. The other
is a *dictionary column* of text or bytes, whose indices are int32 and in range, and may be
null. A dictionary has no nulls, but it may have unused or repeated values.
Both the encoding and the dictionary of a column may differ from batch to batch.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.data.narrow import NarrowColumn, NarrowDecimals, NarrowIntegers

_CLASSES = (pa.DictionaryArray, NarrowDecimals, NarrowIntegers)
_INT32 = np.iinfo(np.int32)


def is_encoded(column: Column) -> bool:
    return type(column) in _CLASSES


def is_dictionary(column: Column) -> bool:
    return type(column) is pa.DictionaryArray


def plain(column: Any) -> Any:
    """Returns an encoded column's plain values, and any other column as it is."""
    if isinstance(column, NarrowColumn):
        return column.to_arrow()
    if isinstance(column, pa.DictionaryArray):
        return looked_up(column.dictionary, column)
    return column


def narrowed(column: Any) -> Any:
    """Returns 64-bit integers in 32 bits if they all fit, and any other column as it is."""
    if type(column) is not pa.Int64Array or column.null_count or not len(column):
        return column
    integers = columns.numpy_view(column)
    fits = _INT32.min <= integers.min() and integers.max() <= _INT32.max
    return NarrowIntegers(integers.astype(np.int32), column.type) if fits else column


def looked_up(values: pa.Array, column: pa.Array) -> pa.Array:
    """Returns a value for each row, given one for each entry of the column's dictionary."""
    indices = column.indices
    if indices.null_count:
        return values.take(indices)
    return columns.take(values, columns.numpy_view(indices).view(np.uint32))
