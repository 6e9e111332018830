"""Converts between lists and Arrow arrays, and takes rows from either."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def pack(values: list[Any], /) -> tuple[Any, ...] | None:
    """Returns an Arrow type name and its buffers, or None unless the values all have the same exact
    type: int (within 64 bits), float, str or bytes.
    """

def unpack(array: Any, /) -> list[Any] | None:
    """Returns an array's values as a list, or None if its type is not one that `pack` produces."""

def unzip(pairs: list[Any], /) -> tuple[list[Any], list[Any]]:
    """Splits (key, value) pairs into a list of keys and a list of values."""

def has_instance(values: list[Any], cls: type, /) -> bool:
    """Returns whether any of the values has exactly this class."""

def take_objects(values: list[Any], rows: NDArray[np.uint32], /) -> list[Any]:
    """Returns the values at the given rows, with None for NO_ROW."""

def take_native(array: Any, rows: NDArray[np.uint32], /) -> tuple[Any, tuple[Any, ...]] | None:
    """Returns the validity bitmap, if there is one, and the other Arrow buffers of the given rows.

    It returns None if the array's type is not a common one, or a row is out of range.
    """

def set_bits(bitmap: NDArray[np.uint8], /) -> NDArray[np.uint32]:
    """Returns the positions of the set bits, where each byte starts with its lowest bit."""
