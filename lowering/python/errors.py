"""The exceptions that end a part of a compilation."""


class Unsupported(Exception):
    """The function leaves the subset. The message says how, as in "calls print"."""

    def __init__(self, action: str, place: str = "") -> None:
        self.action, self.place = action, place
        # The position of the responsible function among those that are compiled together.
        self.step: int | None = None

    def __str__(self) -> str:
        return f"{self.action}, {self.place}" if self.place else self.action


class SideEffect(Unsupported):
    """The function changes an object that it has not made, even if only for some types."""


class Unreachable(Exception):
    """The code that is being emitted has jumped elsewhere or has fallen back."""


class Restart(Exception):
    """The layout of some values has changed, so all types must be found again."""


class OutOfTime(Exception):
    """Compiling would take longer than the caller allows."""
