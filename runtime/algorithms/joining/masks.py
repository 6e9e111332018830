"""Boolean masks over the rows of a join's input."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def null_rows(arrays: Sequence[pa.Array]) -> Mask | None:
    """Marks the rows that have a null in any of the arrays, or returns None if no row has one."""
    nulls = None
    for array in arrays:
        if array.null_count:
            bitmap, stop = array.buffers()[0], array.offset + len(array)
            if bitmap is None:
                return np.ones(len(array), bool)
            valid = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=stop, bitorder="little")
            is_null = valid[array.offset :] == 0
            nulls = is_null if nulls is None else nulls | is_null
    return nulls
