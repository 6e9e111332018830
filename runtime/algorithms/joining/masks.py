"""Boolean masks over the rows of a join's input."""

from collections.abc import Sequence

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
