"""Sorts, encodes and searches keys in their canonical order."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Encodes a value, at a nesting depth, that the kernels cannot encode themselves.
_Fallback = Callable[[Any, int], bytes]
_Rows = NDArray[np.uint32]

def sort_order(columns: list[Any], fallback: _Fallback, descending: list[bool], /) -> _Rows:
    """Returns the row numbers of Arrow key columns in stable sorted order, with nulls last."""

def encode(
    columns: list[Any], fallback: _Fallback, descending: list[bool], /
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Returns the offsets and data of a binary array whose bytes compare as the keys do."""

def search(
    columns: list[Any], fallback: _Fallback, descending: list[bool], bounds: list[bytes], /
) -> tuple[_Rows, _Rows]:
    """Returns how many of the sorted, encoded `bounds` are below each key, and how many are at or
    below it.
    """
