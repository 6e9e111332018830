"""Searches a sorted run of encoded keys."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def match(run: Any, lows: Any, highs: Any, /) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Returns the start and stop in `run` of the keys from each low to each high, inclusive."""

def number_runs(values: NDArray[Any], /) -> tuple[NDArray[np.uint32], NDArray[np.uint32]] | None:
    """Numbers the runs of equal int32 or int64 values, and lists the first row of each.

    It returns None unless the values are in ascending order.
    """
