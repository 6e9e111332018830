"""The aggregates that `Table.combine` and `Table.aggregate` accept.

All of them skip nulls. For a group with only nulls, `count` and `nunique` give 0, and the others
give null.
"""

import operator
from collections.abc import Callable
from typing import Any

from mrgraph.api.arguments import check_callable
from mrgraph.ir import aggregates as logical
from mrgraph.ir.expr import Col, Expr

Column = str | Expr


def count(column: Column | None = None) -> logical.Aggregation:
    """Counts the rows, or the non-null values of `column` if it is given."""
    return logical.Builtin(
        function="count", column=None if column is None else _column_name(column)
    )


def sum(column: Column) -> logical.Aggregation:
    """Sums the non-null values of a column.

    Integers and decimals are summed exactly, and the run fails if the total overflows its type.
    """
    return logical.Builtin(function="sum", column=_column_name(column))


def min(column: Column) -> logical.Aggregation:
    """Finds the smallest non-null value. As in `sort`, NaN is larger than all numbers."""
    return logical.Builtin(function="min", column=_column_name(column))


def max(column: Column) -> logical.Aggregation:
    """Finds the largest non-null value. As in `sort`, NaN is larger than all numbers."""
    return logical.Builtin(function="max", column=_column_name(column))


def mean(column: Column) -> logical.Aggregation:
    """Computes the mean of the non-null values of a column, as a float."""
    return logical.Builtin(function="mean", column=_column_name(column))


def var(column: Column, ddof: int = 1) -> logical.Aggregation:
    """Computes the variance of the non-null values of a column, with the divisor `count - ddof`.

    The result is null for a group that has no values, or in which that divisor is not positive.
    """
    return logical.Builtin(
        function="var", column=_column_name(column), options=(operator.index(ddof),)
    )


def nunique(column: Column) -> logical.Aggregation:
    """Counts the distinct non-null values of a column exactly."""
    return logical.Builtin(function="nunique", column=_column_name(column))


class Aggregate(logical.Custom):
    """A user-defined aggregate over the non-null values of a column.

    `partial(values)` receives part of a group's values as a NumPy array, and returns a state of any
    type. `combine(a, b)` merges two states, and may be called on them in any order.
    `finalize(state)` returns the group's result. Without `finalize`, the result is the state
    itself.
    """

    def __init__(
        self,
        column: Column,
        partial: Callable[[Any], Any],
        combine: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any] | None = None,
    ) -> None:
        check_callable("Aggregate", partial, combine, finalize=finalize)
        super().__init__(
            column=_column_name(column), partial=partial, combine=combine, finalize=finalize
        )


def _column_name(column: Column) -> str:
    if isinstance(column, Col):
        return column.name
    if not isinstance(column, str):
        raise TypeError(
            f"an aggregate takes a column's name, not {column!r:.80}: compute it with assign first"
        )
    return column
