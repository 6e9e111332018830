"""The estimated size of an operator's output."""

from typing import NamedTuple

# A sample may miss the rows that a filter keeps. The estimate after the filter counts as bounded
# only if the input was not much larger, or was small anyway.
_MIN_BOUNDED_SELECTIVITY = 0.25
_SMALL_BYTES = 1 << 22


class Size(NamedTuple):
    """The estimated rows and bytes of an operator's output, summed over all ranks."""

    rows: float
    bytes: float
    # True if statistics show that the real size is not much larger. Otherwise the size is a guess.
    bounded: bool = False
    # True if the size rests on a sample. It is then likely to be about right, bounded or not.
    sampled: bool = False

    def scaled(self, factor: float) -> "Size":
        return Size(self.rows * factor, self.bytes * factor, self.bounded, self.sampled)

    def filtered(self, selectivity: float) -> "Size":
        """Returns the size after a filter whose selectivity comes from statistics."""
        is_close = selectivity >= _MIN_BOUNDED_SELECTIVITY or self.bytes <= _SMALL_BYTES
        is_informed = self.bounded or self.sampled
        rows, nbytes = self.rows * selectivity, self.bytes * selectivity
        return Size(rows, nbytes, self.bounded and is_close, is_informed)


# The size that is assumed when there is nothing to base an estimate on.
UNKNOWN_SIZE = Size(rows=1e6, bytes=64e6)
