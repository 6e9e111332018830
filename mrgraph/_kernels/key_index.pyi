"""A hash table from keys to group numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Encodes a value, at a nesting depth, that the kernels cannot encode themselves.
_Fallback = Callable[[Any, int], bytes]
_Rows = NDArray[np.uint32]

class KeyIndex:
    """Numbers distinct keys from 0, in order of first appearance."""

    def __len__(self) -> int:
        """Returns the number of distinct keys."""

    @property
    def nbytes(self) -> int:
        """The bytes of memory that the table and its long keys use."""

    def peak_nbytes_after(self, more: int, /) -> int:
        """Estimates the peak memory while `more` new keys are inserted, including any resize."""

    def reserve(self, keys: int, /) -> None:
        """Makes room for this many keys in total."""

    def clear(self) -> None:
        """Removes all keys, and keeps the memory."""

    def insert(self, columns: list[Any], fallback: _Fallback, /) -> tuple[_Rows, _Rows]:
        """Inserts the keys, and returns each row's group number and the rows that began a new
        group.
        """

    def find(self, columns: list[Any], fallback: _Fallback, /) -> _Rows:
        """Returns each row's group number, or NO_ROW if its key is missing."""

def split_found(groups: _Rows, /) -> tuple[_Rows, _Rows, _Rows]:
    """Splits the result of `find` into the groups found, their rows, and the rows not found."""
