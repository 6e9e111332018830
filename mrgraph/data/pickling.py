"""Pickles of users' values, for another rank of the same job."""

import math
import pickle
from collections.abc import Callable
from typing import Any

_LARGE = 1 << 14


def dumps(value: Any) -> bytes:
    return dumps_out_of_band(value, large=math.inf)[0]


def out_of_band_callback(
    outside: list[memoryview], large: float = _LARGE
) -> Callable[[pickle.PickleBuffer], bool]:
    """A pickler's `buffer_callback` that puts large buffers in a list, and not in the pickle."""

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < large:
            return True
        outside.append(buffer.raw())
        return False

    return stays_inside


def dumps_out_of_band(value: Any, large: float = _LARGE) -> tuple[bytes, list[memoryview]]:
    """A pickle, and the large buffers that it refers to but does not copy."""
    outside: list[memoryview] = []
    stays_inside = out_of_band_callback(outside, large)
    # Plain pickle sends classes by name, which keeps `isinstance` and `==` true between ranks.
    try:
        return pickle.dumps(value, protocol=5, buffer_callback=stays_inside), outside
    except (pickle.PicklingError, AttributeError):
        from mrgraph.data import local_classes

        outside.clear()
        return local_classes.dumps(value, stays_inside), outside
