from typing import Any

import numpy as np
from numpy.typing import NDArray

def match(run: Any, lows: Any, highs: Any, /) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Where the encodings from each low to each high, both included, start and stop in the run."""
