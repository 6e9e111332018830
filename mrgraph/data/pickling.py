"""Pickles users' values for another rank of the same job.

Large buffers, such as those of NumPy arrays, can stay out of band: the pickle refers to them
without copying them.
"""

import math
import pickle
from collections.abc import Callable
from typing import Any

_MIN_OUT_OF_BAND_BYTES = 1 << 14


def dumps(value: Any) -> bytes:
    """Returns a self-contained pickle, with no out-of-band buffers."""
    return dumps_out_of_band(value, min_bytes=math.inf)[0]


def out_of_band_callback(
    out_of_band: list[memoryview], min_bytes: float = _MIN_OUT_OF_BAND_BYTES
) -> Callable[[pickle.PickleBuffer], bool]:
    """Returns a `buffer_callback` that moves buffers of `min_bytes` or more to `out_of_band`."""

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < min_bytes:
            return True
        out_of_band.append(buffer.raw())
        return False

    return is_in_band


def dumps_out_of_band(
    value: Any, min_bytes: float = _MIN_OUT_OF_BAND_BYTES
) -> tuple[bytes, list[memoryview]]:
    """Returns a pickle, and the buffers of `min_bytes` or more that it refers to out of band."""
    out_of_band: list[memoryview] = []
    is_in_band = out_of_band_callback(out_of_band, min_bytes)
    # The standard pickler refers to classes by name, so `isinstance` and `==` work across ranks.
    try:
        return pickle.dumps(value, protocol=5, buffer_callback=is_in_band), out_of_band
    except (pickle.PicklingError, AttributeError):
        from mrgraph.data import local_classes  # This imports cloudpickle.

        out_of_band.clear()
        return local_classes.dumps(value, is_in_band), out_of_band
