"""Cumulative sums and rolling means over rows that are sorted by group.

`indices` has each row's index within its group, so 0 starts a new group. `state` carries the sum
from one call to the next, and is updated in place.
"""

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]
_Words = NDArray[np.uint64]

# The length of the state of an exact sum of floats. Adding two states adds their sums.
FLOAT_STATE_SIZE: int

def add_floats(state: _Integers, values: _Floats, /) -> None:
    """Adds all the values to the state."""

def cumulative_floats(state: _Integers, values: _Floats, indices: _Integers, /) -> _Floats:
    """Returns the correctly rounded sum of each row's group up to that row."""

def rolling_means(
    state: _Integers, values: _Floats, leaving: _Floats, indices: _Integers, length: int, /
) -> _Floats:
    """Returns the sum of the `length` rows that end at each row, divided by `length`.

    `leaving` has the value that is `length` rows before each row.
    """

def cumulative_integers(
    state: _Words, values: _Words, indices: _Integers, is_signed: bool, /
) -> _Words | None:
    """Returns the sum of each row's group up to that row, or None if one overflows.

    A number has as many words as the state: one, or two for a decimal of up to 38 digits.
    """
