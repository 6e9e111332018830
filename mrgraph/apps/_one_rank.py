"""Runs a step of an app, such as creating a folder, on only one rank."""

from collections.abc import Callable
from typing import TypeVar

import mrgraph as mr

T = TypeVar("T")


def on_one_rank(action: Callable[[], T]) -> T:
    """Collective. Calls `action` on one rank. All ranks get its result or raise its error."""
    result: T = mr.from_sequence([None]).map(lambda _: action()).compute()[0]
    return result
