"""Searches a sorted run of encoded keys."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def match(run: Any, lows: Any, highs: Any, /) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Returns the start and stop in `run` of the keys from each low to each high, inclusive."""
