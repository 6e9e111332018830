"""Hash partitioning of rows by key."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Encodes a value, at a nesting depth, that the kernels cannot encode themselves.
_Fallback = Callable[[Any, int], bytes]
_Rows = NDArray[np.uint32]

def hashes(columns: list[Any], fallback: _Fallback, /) -> NDArray[np.uint64]:
    """Returns a 64-bit hash of each row's key, which is the same in every process."""

def buckets(columns: list[Any], fallback: _Fallback, count: int, salt: int, /) -> _Rows:
    """Returns each row's bucket in `range(count)`, with an independent hash for each salt."""

def group_rows(groups: _Rows, count: int, /) -> tuple[_Rows, NDArray[np.int64]]:
    """Returns the row numbers sorted stably by group, and the `count + 1` group offsets."""
