"""Updates the states of covariances and correlations, in place.

A state is six floats: the count, the means of x and y, and the sums of the products of their
deviations, in the order xx, yy and xy.
"""

import numpy as np
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]
_Floats = NDArray[np.float64]

def add(states: _Floats, groups: _Rows, xs: _Floats, ys: _Floats, /) -> None:
    """Adds each row's pair of numbers to its group's state."""

def merge(states: _Floats, groups: _Rows, partial_states: _Floats, /) -> None:
    """Merges each row's partial state into its group's state."""
