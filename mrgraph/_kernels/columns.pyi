from typing import Any

import numpy as np
from numpy.typing import NDArray

def pack(values: list[Any], /) -> tuple[Any, ...] | None:
    """An Arrow type name and its buffers, if all are exactly int (64-bit), float, str or bytes."""

def unpack(array: Any, /) -> list[Any] | None:
    """The values of an array of a type that `pack` gives; None for any other type."""

def unzip(pairs: list[Any], /) -> tuple[list[Any], list[Any]]: ...
def apply_and_unzip(fn: Any, records: list[Any], keys: list[Any], /) -> list[Any]:
    """The values of the pairs that `fn` gives. Their keys are appended to `keys`."""

def take_objects(values: list[Any], rows: NDArray[np.uint32], /) -> list[Any]: ...
def take_native(array: Any, rows: NDArray[np.uint32], /) -> tuple[NDArray[Any], ...] | None:
    """The buffers of the chosen rows; None if there are nulls or the type is not a common one."""
