from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rows = NDArray[np.uint32]
_Flat = NDArray[Any]

def count(states: NDArray[np.int64], groups: _Rows, /) -> None: ...
def add_integers(states: _Flat, groups: _Rows, values: _Flat, /) -> list[list[int]]:
    """The places of the sums that wrapped upwards, and of those that wrapped downwards."""

def add_floats(states: _Flat, groups: _Rows, values: _Flat, /) -> None: ...
def add_decimals(states: _Flat, groups: _Rows, values: _Flat, /) -> None: ...
def keep_extremes(states: _Flat, groups: _Rows, values: _Flat, greatest: bool, /) -> None: ...
def keep_extreme_decimals(
    states: _Flat, groups: _Rows, values: _Flat, greatest: bool, /
) -> None: ...
def add_moments(states: _Flat, groups: _Rows, values: _Flat, are_states: bool, /) -> None: ...
def fold_objects(
    states: list[Any],
    groups: _Rows,
    values: list[Any],
    fn: Callable[[Any, Any], Any],
    start: Callable[[], Any] | None,
    /,
) -> None: ...
def fold_numbers(
    states: _Flat, groups: _Rows, values: _Flat, known: int, fn: Callable[[Any, Any], Any], /
) -> tuple[int, int, Any] | None: ...
