"""Keeps mrgraph's frames out of the traceback of a call that raises a TaskError."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from mrgraph.errors import TaskError

P = ParamSpec("P")
T = TypeVar("T")


def hides_own_frames(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates a public function that runs a graph. The error's text says where the run failed."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except TaskError as error:
            error.__traceback__ = None
            raise  # Unlike `raise error`, this does not add the current frame.

    return call
