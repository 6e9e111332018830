"""Stores the variable-length states of a combiner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]

class ValueHeap:
    """One buffer that holds a string or bytes value for each group."""

    def __init__(self, garbage: int, /) -> None:
        """Creates a heap that allows `garbage` unused bytes before it is compacted."""

    @property
    def nbytes(self) -> int:
        """The bytes of memory that the heap has allocated, including its bookkeeping."""

    @property
    def used(self) -> int:
        """The length of the buffer in bytes, including the unused bytes between values."""

    @property
    def unused_bytes(self) -> int:
        """The number of unused bytes between values."""

    def store(self, groups: _Rows, values: Any, /) -> None:
        """Sets the value of each row's group to that row's value."""

    def min_max(self, groups: _Rows, values: Any, greatest: bool, /) -> None:
        """Keeps each group's maximum if `greatest`, or else its minimum, comparing bytewise."""

    def take(self, groups: _Rows, /) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
        """Returns the offsets and data of the groups' values, which are empty if never set."""
