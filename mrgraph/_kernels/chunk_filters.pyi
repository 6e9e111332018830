"""Undoes two filters that HDF5 applies to a chunk."""

import numpy as np
from numpy.typing import NDArray

def decompress_lzf(stored: bytes, size: int, /) -> NDArray[np.uint8]:
    """Returns the `size` bytes of an LZF stream. Raises ValueError unless it has just that many."""

def unshuffle(planes: bytes | NDArray[np.uint8], width: int, /) -> NDArray[np.uint8]:
    """Returns values of 1, 2, 4 or 8 bytes, given all their first bytes, then second ones, etc."""
