"""Formats Arrow columns as lines of text."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Style(enum.Enum):
    """The output format: plain lines, CSV without quoting, CSV with quoting, or JSON."""

    line = 0
    unquoted = 1
    quoted = 2
    json = 3

def join(
    arrays: list[Any], style: Style, delimiter: str, marked_column: int = -1, /
) -> tuple[NDArray[np.uint8], int, int]:
    """Returns a line of text for each row, and then the row and column of the first value that the
    style cannot represent (both -1 if there is none).

    A row that would have only empty fields gets `""` in `marked_column`, unless that is -1.
    """
