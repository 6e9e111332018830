"""Parses lines of numbers that are separated by spaces or tabs."""

import numpy as np
from numpy.typing import NDArray

def parse(
    lines: bytes | memoryview, wanted: NDArray[np.bool_], point: str, comments: bytes, /
) -> tuple[list[NDArray[np.float64]], int, int]:
    """Returns a column for each wanted field, the number of rows, and where parsing stopped.

    It stops early at a field that is missing or is not a number. Fields past the end of `wanted`
    are ignored.
    """
