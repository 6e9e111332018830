"""Turns values into *sortable words*, which are unsigned 64-bit integers in the values' order.

The kernels that select quantiles and top rows work on words alone, whatever the column's type.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import selection
from mrgraph.data import categories, keys
from mrgraph.functions.values import converted, is_time_type

Words: TypeAlias = NDArray[np.uint64]

SIGN_BIT = np.uint64(1 << 63)
# The word of a null, in either direction. A value may have it too.
LAST_WORD = np.uint64(2**64 - 1)
# A decimal of up to this many digits fits in a word.
_WORD_DIGITS = 18


def has_order(type: pa.DataType) -> bool:
    """Returns whether `sort` accepts a column of this type."""
    try:
        keys.check_key_type(pa.field("", type), "sort")
    except TypeError:
        return False
    return not categories.lacks_order(type)


def is_exact(type: pa.DataType) -> bool:
    """Returns whether different values of this type always have different words."""
    if pa.types.is_decimal(type):
        return _has_decimal_kernel(type) and bool(type.precision <= _WORD_DIGITS)
    is_time = is_time_type(type)
    is_number = pa.types.is_integer(type) or pa.types.is_floating(type)
    return bool(is_time or is_number or pa.types.is_boolean(type) or categories.is_categories(type))


def to_words(name: str, column: pa.Array, descending: bool = False) -> Words:
    """Returns words such that a smaller word means an earlier row in the order of `sort`.

    Unless the type `is_exact`, equal words do not mean equal values. `name` is for error messages.
    """
    column = categories.to_positions(column, f"column {name!r}")
    type = column.type
    if pa.types.is_float16(type):
        column = converted(column, pa.float32())
    is_text = type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if is_text or is_exact(type) or _has_decimal_kernel(type):
        return selection.sortable_words(column, descending)
    return np.full(len(column), LAST_WORD)


def to_floats(words: Words) -> NDArray[np.float64]:
    """Returns the floats that have these ascending words."""
    return np.where(words >= SIGN_BIT, words ^ SIGN_BIT, ~words).view(np.float64)


def to_integers(words: Words, type: pa.DataType) -> NDArray[np.int64 | np.uint64]:
    """Returns the stored integers of the values of `type` that have these ascending words."""
    return words if pa.types.is_unsigned_integer(type) else (words ^ SIGN_BIT).view(np.int64)


def _has_decimal_kernel(type: pa.DataType) -> bool:
    is_decimal = pa.types.is_decimal(type)
    return bool(is_decimal and type.bit_width <= 128 and 0 <= type.scale <= _WORD_DIGITS)
