"""Describes a job as data, so that every engine runs the very same functions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Foldby(NamedTuple):
    """The arguments of `foldby`."""

    key: Callable
    binop: Callable
    initial: Any
    combine: Callable


class Job(NamedTuple):
    # Each step is the name of a Bag's method, and its function.
    steps: Sequence[tuple[str, Callable]]
    # This is the function that combines two values of one key, or else a fold over the records.
    reduction: Callable | Foldby
    # These steps follow the reduction.
    last_steps: Sequence[tuple[str, Callable]] = ()
