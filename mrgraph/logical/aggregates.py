"""What a combine computes for each group."""

from collections.abc import Callable
from typing import Any

from mrgraph.logical.node import frozen


@frozen
class Aggregation:
    """Reads `column` (None: no column at all), and gives one value a group."""

    column: str | None


class Count(Aggregation):
    """Rows, or the values of a column that are not null."""


@frozen
class Fold(Aggregation):
    """A Bag's values under an associative and commutative `fn(a, b)`."""

    fn: Callable[[Any, Any], Any]


@frozen
class FoldFrom(Aggregation):
    """Values under `binop(state, value)`, from a copy of `initial`; `combine` joins states."""

    binop: Callable[[Any, Any], Any]
    # A list of the one value, so that the planner compares it by identity and never looks inside.
    initial: list[Any]
    combine: Callable[[Any, Any], Any]
