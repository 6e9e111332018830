"""The estimated size of an operator's output."""

from typing import NamedTuple


class Size(NamedTuple):
    """The estimated rows and bytes of an operator's output, summed over all ranks."""

    rows: float
    bytes: float
    # True if statistics show that the real size is not much larger. Otherwise the size is a guess.
    bounded: bool = False

    def scaled(self, factor: float) -> "Size":
        return Size(self.rows * factor, self.bytes * factor, self.bounded)


# The size that is assumed when there is nothing to base an estimate on.
UNKNOWN_SIZE = Size(rows=1e6, bytes=64e6)
