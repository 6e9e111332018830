import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Style(enum.Enum):
    line = 0
    bare = 1
    quoted = 2
    json = 3

def join(arrays: list[Any], style: Style, delimiter: str, /) -> tuple[NDArray[np.uint8], int, int]:
    """A line for each row; and the row and column of a value that the style cannot hold, or -1."""
