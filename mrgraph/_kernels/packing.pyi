"""Copies ranges of rows of flat columns into one block of bytes, and joins blocks into columns.

`widths` must have the bits of one value for each column, or 0 for text and bytes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Runs:
    """Batches whose rows are ordered by part."""

    def __init__(self, widths: Sequence[int], parts: int, /) -> None: ...
    def add(self, arrays: list[Any], bounds: NDArray[np.int64], /) -> None:
        """Adds a run, in which part `p` has the rows `bounds[p] : bounds[p + 1]`."""

    def pack(self, part: int, first_run: int, max_rows: int, /) -> tuple[bytes, int, int, int]:
        """Returns a block of the part's rows, their number, their unpacked size, and the next run.

        Runs are not divided, so a block with the rows of only one run may exceed `max_rows`.
        """

def unpack(
    blocks: Sequence[bytes | memoryview], widths: Sequence[int], /
) -> list[list[NDArray[np.uint8] | None]]:
    """Returns the Arrow buffers of each column, with a copy of the rows of all the blocks."""
