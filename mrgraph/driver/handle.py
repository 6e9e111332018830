"""What `broadcast` returns."""

from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)


class Broadcast(Generic[T]):
    """Refer to the handle in a function, and read `.value` there."""

    def __init__(self, value: T) -> None:
        self._value = value

    @property
    def value(self) -> T:
        """Not collective. Its arrays are read-only; do not change the rest either."""
        return self._value

    def __repr__(self) -> str:
        return "<broadcast value>"
