"""The frames of inlined calls, and the joins that their code jumps to."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from mrgraph.lowering.python.builder import Block
from mrgraph.lowering.python.captures import Capture
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.hints import Site
from mrgraph.lowering.python.naming import is_library, place_of, qualified_name
from mrgraph.lowering.python.source import Definition
from mrgraph.lowering.python.value_types import Value

Variable: TypeAlias = "tuple[Frame, str]"
Consumer: TypeAlias = Callable[[Value], Value | None]


class Join:
    """A point where paths meet. The variables of frames with higher numbers end there."""

    __slots__ = ("edges", "number")

    def __init__(self, number: int) -> None:
        self.number = number
        # Each edge is an open block, the variables at its end, and the value that it brings.
        self.edges: list[tuple[Block, dict[Variable, Value], Value]] = []


class Frame:
    """One inlined call of a function, or one comprehension."""

    def __init__(
        self, number: int, site: Site, caller: Frame | None, names: frozenset[str] = frozenset()
    ) -> None:
        self.number, self.site, self.caller, self.names = number, site, caller, names
        # The position, in the chain, of the user's function that this frame belongs to.
        self.step: int = caller.step if caller else 0
        # The function object that has the globals, and the frame of the enclosing scope, if any.
        self.function: Capture | None = None
        self.parent: Frame | None = None
        self.definition: Definition | None = None
        self.line = 0
        # Whether a closure has been returned that may read this frame's variables.
        self.escapes = self.has_closures = False
        self.result = Join(number)
        # The joins of `break` and `continue`, and the exception handlers, innermost last.
        self.loops: list[tuple[Join, Join]] = []
        self.handlers: list[tuple[tuple[type, ...], Join | None]] = []
        self.on_yield: Consumer | None = None

    def owner_of(self, name: str) -> Frame | None:
        """Returns the frame that has this variable, or None if the function captures it."""
        frame: Frame | None = self
        while frame and name not in frame.names:
            frame = frame.parent
        return frame

    def handler_of(self, exception: type[BaseException]) -> Join | None:
        frame: Frame | None = self
        while frame:
            for classes, join in reversed(frame.handlers):
                if issubclass(exception, classes):
                    return join
            # A StopIteration that leaves a frame may end an iteration, or become another error.
            frame = None if issubclass(exception, StopIteration) else frame.caller
        return None

    def blame(self, error: Unsupported) -> None:
        """Gives an error the line of the user's code that it arose in, unless it has one."""
        if error.step is not None:
            return
        error.step = self.step
        frames, frame = [], self
        while frame.caller and frame.caller.step == self.step:
            frames += [(frame.function.value, frame.line)] if frame.function else []
            frame = frame.caller
        for function, line in frames:
            if not is_library(function, frames[-1][0]):
                error.place = place_of(function, line, frames[-1][0])
                return
            if not function.__module__.startswith(__package__):
                error.action = f"calls {qualified_name(function)}"
