"""Computes octree keys (Morton codes)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def keys(
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    z: NDArray[np.float64],
    low: Sequence[float],
    high: Sequence[float],
    depth: int,
    /,
) -> tuple[NDArray[np.int64], int]:
    """Returns each point's key, or -1 if it is outside the box, and the number outside."""
