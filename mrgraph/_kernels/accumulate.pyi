"""Grouped aggregation: folds the values of a batch into the states of their groups, in place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]
_Flat = NDArray[Any]

def count(states: NDArray[np.int64], groups: _Rows, /) -> None:
    """Adds 1 to the state of each row's group."""

def count_low_bytes(states: NDArray[np.uint8], groups: _Rows, /) -> _Rows:
    """Adds 1 with wraparound, and returns a group's number for each time that it wrapped."""

def add_low_bytes(
    states: NDArray[np.uint8], groups: _Rows, counts: NDArray[np.int64], /
) -> tuple[_Rows, NDArray[np.int64]]:
    """Adds with wraparound, and returns the groups that wrapped and the amounts that they lost."""

def add_integers(states: _Flat, groups: _Rows, values: _Flat, /) -> list[list[int]]:
    """Adds with wraparound, and returns the indices of the states that overflowed upwards and of
    those that overflowed downwards.
    """

def add_floats(states: _Flat, groups: _Rows, values: _Flat, /) -> None:
    """Adds each row's values to its group's state."""

def add_unscaled(states: _Flat, groups: _Rows, values: NDArray[np.int64], /) -> None:
    """Adds one 64-bit unscaled value for each row, to the states that `add_decimals` has."""

def add_decimals(states: _Flat, groups: _Rows, values: _Flat, /) -> None:
    """Adds decimal128 values, each given as two uint64, and raises OverflowError past 38 digits."""

def min_max(states: _Flat, groups: _Rows, values: _Flat, greatest: bool, /) -> None:
    """Keeps each group's maximum if `greatest`, or else its minimum, with NaN after all numbers."""

def min_max_decimals(states: _Flat, groups: _Rows, values: _Flat, greatest: bool, /) -> None:
    """Keeps each group's maximum or minimum of decimal128 values, each given as two uint64."""

def add_moments(states: _Flat, groups: _Rows, values: _Flat, are_states: bool, /) -> None:
    """Merges numbers, or partial states if `are_states`, into states of (count, mean, sum of
    squared deviations).
    """

def fold_objects(
    states: list[Any],
    groups: _Rows,
    values: list[Any],
    fn: Callable[[Any, Any], Any],
    start: Callable[[], Any] | None,
    is_full: Callable[[], bool] | None = None,
    /,
) -> int:
    """Folds objects with `fn`, starting a new group from `start()` or else its first value.

    It stops once `is_full`, which is called now and then, is true. It returns the rows folded.
    """

def fold_numbers(
    states: _Flat, groups: _Rows, values: _Flat, known: int, fn: Callable[[Any, Any], Any], /
) -> tuple[int, int, Any] | None:
    """Folds numbers with `fn` into `states`, of which the first `known` are in use.

    If a result does not fit the states' type, this stops and returns the row, the number of groups
    so far, and that result.
    """
