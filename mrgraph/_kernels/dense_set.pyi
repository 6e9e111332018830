import numpy as np
from numpy.typing import NDArray

class DenseSet:
    def __init__(self, values: NDArray[np.int64], low: int, span: int, /) -> None:
        """Of the values from `low` up to `low + span`."""

    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def find(self, values: NDArray[np.int64], /) -> NDArray[np.uint32]:
        """How many members lie below each value; NO_ROW for one that is no member."""
