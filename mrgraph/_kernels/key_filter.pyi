import numpy as np
from numpy.typing import NDArray

class KeyFilter:
    def __init__(self, keys: NDArray[np.int64], max_bitmap_bytes: int, /) -> None: ...
    @property
    def is_exact(self) -> bool: ...
    @property
    def nbytes(self) -> int: ...
    def select(self, keys: NDArray[np.int64] | NDArray[np.int32], /) -> NDArray[np.uint32]:
        """Returns the positions of the keys that may be in the set."""
