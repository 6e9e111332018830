"""The aggregates that `Table.combine` and `Table.aggregate` accept.

Each takes a column's name or an expression. All of them skip nulls, and one with two arguments
skips the rows in which either is null. For a group with only nulls, `count` and `nunique` give 0,
and the others give null.
"""

import numbers
import operator
from collections.abc import Callable
from typing import Any

from mrgraph.api.arguments import check_callable
from mrgraph.ir import aggregates as logical
from mrgraph.ir.expr import Col, Expr

Column = str | Expr


def count(column: Column | None = None) -> logical.Aggregation:
    """Counts the rows, or the non-null values of `column` if it is given."""
    return logical.Builtin(function="count", column=None if column is None else _argument(column))


def sum(column: Column) -> logical.Aggregation:
    """Sums the non-null values of a column.

    Integers and decimals are summed exactly, and the run fails if the total overflows its type.
    """
    return logical.Builtin(function="sum", column=_argument(column))


def min(column: Column) -> logical.Aggregation:
    """Finds the smallest non-null value. As in `sort`, NaN is larger than all numbers."""
    return logical.Builtin(function="min", column=_argument(column))


def max(column: Column) -> logical.Aggregation:
    """Finds the largest non-null value. As in `sort`, NaN is larger than all numbers."""
    return logical.Builtin(function="max", column=_argument(column))


def mean(column: Column) -> logical.Aggregation:
    """Computes the mean of the non-null values of a column, as a float."""
    return logical.Builtin(function="mean", column=_argument(column))


def var(column: Column, ddof: int = 1) -> logical.Aggregation:
    """Computes the variance of the non-null values of a column, with the divisor `count - ddof`.

    The result is null for a group that has no values, or in which that divisor is not positive.
    """
    return logical.Builtin(
        function="var", column=_argument(column), options=(operator.index(ddof),)
    )


def std(column: Column, ddof: int = 1) -> logical.Aggregation:
    """Computes the standard deviation, which is the square root of `var(column, ddof)`."""
    return logical.Builtin(
        function="std", column=_argument(column), options=(operator.index(ddof),)
    )


def median(column: Column) -> logical.Aggregation:
    """Computes the exact median of the non-null values, which is `quantile(column, 0.5)`."""
    return quantile(column, 0.5)


def quantile(column: Column, q: float) -> logical.Aggregation:
    """Computes the exact quantile `q`, from 0 to 1, of the non-null values of a column.

    It interpolates linearly between the two nearest values. As in `sort`, NaN is larger than all
    numbers. Numbers give a float, dates give a timestamp, and other times keep their type.
    """
    return logical.Quantile(column=_argument(column), q=checked_quantile(q))


def cov(x: Column, y: Column, ddof: int = 1) -> logical.Aggregation:
    """Computes the covariance of two columns, with the divisor `count - ddof`.

    The result is null for a group that has no pairs, or in which that divisor is not positive.
    """
    return _of_two_columns("cov", x, y, operator.index(ddof))


def corr(x: Column, y: Column) -> logical.Aggregation:
    """Computes the Pearson correlation of two columns. It is NaN if either does not vary."""
    return _of_two_columns("corr", x, y)


def min_by(column: Column, by: Column) -> logical.Aggregation:
    """Finds the value of `column` in the row with the smallest `by`, in the order of `sort`.

    If several rows have that `by`, it gives the smallest of their values.
    """
    return _of_two_columns("min_by", column, by)


def max_by(column: Column, by: Column) -> logical.Aggregation:
    """Finds the value of `column` in the row with the largest `by`, in the order of `sort`.

    If several rows have that `by`, it gives the largest of their values.
    """
    return _of_two_columns("max_by", column, by)


def nunique(column: Column) -> logical.Aggregation:
    """Counts the distinct non-null values of a column exactly."""
    return logical.Builtin(function="nunique", column=_argument(column))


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
            column=_argument(column), partial=partial, combine=combine, finalize=finalize
        )


def checked_quantile(q: float) -> float:
    """Returns `q` as a float, and raises unless it is a number from 0 to 1."""
    if not isinstance(q, numbers.Real):
        raise TypeError(f"a quantile is a number from 0 to 1, not {q!r:.80}")
    if not 0 <= float(q) <= 1:
        raise ValueError(f"a quantile must be from 0 to 1, not {q!r}")
    return float(q)


def _of_two_columns(
    function: str, first: Column, second: Column, *options: Any
) -> logical.Aggregation:
    return logical.Builtin(
        function=function, column=_argument(first), second_column=_argument(second), options=options
    )


def _argument(column: Column) -> Column:
    if isinstance(column, Col):
        return column.name
    if not isinstance(column, str | Expr):
        raise TypeError(f"an aggregate takes a column's name or an expression, not {column!r:.80}")
    return column
