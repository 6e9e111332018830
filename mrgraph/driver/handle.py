"""The handle that `broadcast` returns."""

from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)


class Broadcast(Generic[T]):
    """A handle to a value that was broadcast to all ranks.

    A function that runs on the ranks should refer to the handle, and read `.value` when it is
    called.
    """

    def __init__(self, value: T) -> None:
        self._value = value

    @property
    def value(self) -> T:
        """The broadcast value. Reading it is not collective.

        Its arrays are read-only, and its other parts must not be modified either.
        """
        return self._value

    def __repr__(self) -> str:
        return "<broadcast value>"
