"""The estimated size of an operator's output."""

from typing import NamedTuple


class Size(NamedTuple):
    """An estimate of a stream's size over all ranks."""

    rows: float
    bytes: float
    # Facts back it: the real size is not much larger. Anything else is a guess.
    bounded: bool = False

    def scaled(self, factor: float) -> "Size":
        return Size(self.rows * factor, self.bytes * factor, self.bounded)


UNKNOWN_SIZE = Size(rows=1e6, bytes=64e6)
