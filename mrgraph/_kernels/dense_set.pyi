"""A bitmap set of integers from a narrow range."""

import numpy as np
from numpy.typing import NDArray

class DenseSet:
    """An immutable set of integers that knows the row of each member."""

    def __init__(self, values: NDArray[np.int64 | np.int32], low: int, span: int, /) -> None:
        """Builds the set of those values that lie in `range(low, low + span)`."""

    def __len__(self) -> int:
        """Returns the number of members."""

    @property
    def nbytes(self) -> int:
        """The bytes of memory that the set uses."""

    def find(self, values: NDArray[np.int64 | np.int32], /) -> NDArray[np.uint32]:
        """Returns each value's position among the set's own values, or NO_ROW if it has none.

        The set's own values must have been distinct and within its range, which its length shows.
        """
