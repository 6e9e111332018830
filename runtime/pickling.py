"""Pickles of users' values, for another rank of the same job."""

import math
import pickle
from typing import Any


def dumps(value: Any) -> bytes:
    return dumps_apart(value, large=math.inf)[0]


def dumps_apart(value: Any, large: float = 1 << 14) -> tuple[bytes, list[memoryview]]:
    """A pickle, and the large buffers that it refers to but does not copy."""
    outside: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < large:
            return True
        outside.append(buffer.raw())
        return False

    # Plain pickle sends classes by name, which keeps `isinstance` and `==` true between ranks.
    try:
        return pickle.dumps(value, protocol=5, buffer_callback=stays_inside), outside
    except (pickle.PicklingError, AttributeError):
        from mrgraph.runtime import local_classes

        outside.clear()
        return local_classes.dumps(value, stays_inside), outside
