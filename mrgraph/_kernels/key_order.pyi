from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rare = Callable[[Any, int], bytes]
_Rows = NDArray[np.uint32]

def sort_order(columns: list[Any], rare: _Rare, descending: list[bool], /) -> _Rows: ...
def encode(
    columns: list[Any], rare: _Rare, descending: list[bool], /
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]: ...
def search(
    columns: list[Any], rare: _Rare, descending: list[bool], bounds: list[bytes], /
) -> tuple[_Rows, _Rows]: ...
