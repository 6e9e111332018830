"""What a combine computes for each group."""

from collections.abc import Callable
from typing import Any

from mrgraph.ir.node import frozen, function_name


@frozen
class Aggregation:
    """Reads `column` (None: no column at all), and gives one value a group."""

    column: str | None

    def label(self) -> str:
        return f"{type(self).__name__.lower()}({self.column or ''})"

    def __repr__(self) -> str:
        return self.label()


class Count(Aggregation):
    """Rows, or the values of a column that are not null."""


@frozen
class Fold(Aggregation):
    """A Bag's values under an associative and commutative `fn(a, b)`."""

    fn: Callable[[Any, Any], Any]
    # A Table's aggregate that means the same as `fn` on numbers, and but for Sum on text.
    kernel: Aggregation | None = None

    def label(self) -> str:
        return function_name(self.fn) + (" (kernel)" if self.kernel else "")


@frozen
class FoldFrom(Aggregation):
    """Values under `binop(state, value)`, from a copy of `initial`; `combine` joins states."""

    binop: Callable[[Any, Any], Any]
    # A list of the one value, so that the planner compares it by identity and never looks inside.
    initial: list[Any]
    combine: Callable[[Any, Any], Any]

    def label(self) -> str:
        return function_name(self.binop)


class Sum(Aggregation):
    """This and the rest are a Table's. They skip nulls, and give null where nothing is left."""


class Min(Aggregation):
    pass


class Max(Aggregation):
    pass


class Mean(Aggregation):
    pass


@frozen
class Var(Aggregation):
    ddof: int


class Nunique(Aggregation):
    """Lowered to a count of distinct rows, so that one group's values need not fit in memory."""


@frozen
class Custom(Aggregation):
    """`partial(array)` gives a state, `combine` joins two, and `finalize` gives the value."""

    partial: Callable[[Any], Any]
    combine: Callable[[Any, Any], Any]
    finalize: Callable[[Any], Any] | None

    def label(self) -> str:
        return f"{function_name(self.partial)}({self.column})"
