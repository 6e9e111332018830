from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rare = Callable[[Any, int], bytes]
_Rows = NDArray[np.uint32]

def hashes(columns: list[Any], rare: _Rare, /) -> NDArray[np.uint64]: ...
def buckets(columns: list[Any], rare: _Rare, count: int, salt: int, /) -> _Rows: ...
def group_rows(groups: _Rows, count: int, /) -> tuple[_Rows, NDArray[np.int64]]: ...
