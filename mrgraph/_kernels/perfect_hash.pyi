import numpy as np
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]

def add_column(
    slots: _Rows, values: NDArray[np.int32] | NDArray[np.int64], low: int, span: int, /
) -> bool:
    """Appends a digit to each slot. Returns False if a value lies outside the range."""

def look_up(table: _Rows, slots: _Rows, next_group: int, /) -> tuple[_Rows, _Rows]:
    """Returns each row's group, and the first row of each slot that had not been seen.

    Those slots get the group numbers from `next_group` on.
    """

def compact(directory: _Rows, slots: _Rows, page_bits: int, pages: int, /) -> tuple[_Rows, int]:
    """Returns each slot's place among the pages in use, and the new number of those pages."""
