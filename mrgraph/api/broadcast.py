"""Sends a value from one rank to all ranks, with one copy of its arrays per host."""

import operator
from typing import TypeVar

from mrgraph.driver.current import current_engine
from mrgraph.driver.handle import Broadcast

T = TypeVar("T")


def broadcast(value: T, root: int = 0) -> Broadcast[T]:
    """Collective. Returns a handle whose `.value` is the `root` rank's value on every rank.

    The ranks of a host share one read-only copy of the NumPy and Arrow data in the value. Other
    Python objects are copied to each rank. The memory is freed once no handle or array refers to
    it.
    """
    engine = current_engine()
    if not 0 <= (root := operator.index(root)) < engine.size:
        raise ValueError(f"root must be a rank from 0 to {engine.size - 1}, not {root}")
    return engine.broadcast(value, root)
