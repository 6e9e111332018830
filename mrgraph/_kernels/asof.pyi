"""The search of an as-of merge, over rows that are sorted by binary groups and then int64 times.

If the groups are None, all rows are in one group.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]

def distinct_rows(groups: pa.Array | None, times: pa.Array, keeps_first: bool, /) -> _Rows:
    """Returns the first or the last row of each run of equal keys."""

def neighbors(
    left_groups: pa.Array | None,
    left_times: pa.Array,
    right_groups: pa.Array | None,
    right_times: pa.Array,
    is_last: bool,
    /,
) -> tuple[_Rows, _Rows]:
    """Returns the right row at or before each left row in its group, and the one at or after it.

    The right keys must be distinct. A left row with a null time has no neighbors. Unless `is_last`,
    the results end at the first left row that sorts after all right rows.
    """
