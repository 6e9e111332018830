import numpy as np
from numpy.typing import NDArray

def parse(
    lines: bytes | memoryview, wanted: NDArray[np.bool_], point: str, comments: bytes, /
) -> tuple[list[NDArray[np.float64]], int, int]:
    """A column for each wanted field, the rows filled, and the position where parsing stopped.

    It stops early at a field that is missing or is not a number. Fields past `wanted` are ignored.
    """
