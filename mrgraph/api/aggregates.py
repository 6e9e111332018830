"""The aggregates of `Table.combine` and `Table.aggregate`.

All skip nulls. Where a group has no other value, counts give 0 and the rest null.
"""

import operator
from collections.abc import Callable
from typing import Any

from mrgraph.api.arguments import check_callable
from mrgraph.ir import aggregates as logical
from mrgraph.ir.expr import Col, Expr

Column = str | Expr


def count(column: Column | None = None) -> logical.Aggregation:
    """The number of rows, or of a column's values that are not null."""
    return logical.Builtin(function="count", column=None if column is None else _name(column))


def sum(column: Column) -> logical.Aggregation:
    """Integers and decimals are summed exactly, and raise if the total does not fit."""
    return logical.Builtin(function="sum", column=_name(column))


def min(column: Column) -> logical.Aggregation:
    """The first value in the order of `sort`, where NaN follows all numbers."""
    return logical.Builtin(function="min", column=_name(column))


def max(column: Column) -> logical.Aggregation:
    """The last value in the order of `sort`, where NaN follows all numbers."""
    return logical.Builtin(function="max", column=_name(column))


def mean(column: Column) -> logical.Aggregation:
    """The mean, as a float."""
    return logical.Builtin(function="mean", column=_name(column))


def var(column: Column, ddof: int = 1) -> logical.Aggregation:
    """The variance over `count - ddof`; null unless that is positive."""
    return logical.Builtin(function="var", column=_name(column), options=(operator.index(ddof),))


def nunique(column: Column) -> logical.Aggregation:
    """The exact number of distinct values."""
    return logical.Builtin(function="nunique", column=_name(column))


class Aggregate(logical.Custom):
    """An aggregate of your own.

    `partial(values)` gets some of a group's values as a NumPy array, and returns any state.
    `combine(a, b)` joins two states, in any order. `finalize(state)` gives the group's value.
    """

    def __init__(
        self,
        column: Column,
        partial: Callable[[Any], Any],
        combine: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any] | None = None,
    ) -> None:
        check_callable("Aggregate", partial, combine, finalize=finalize)
        super().__init__(column=_name(column), partial=partial, combine=combine, finalize=finalize)


def _name(column: Column) -> str:
    if isinstance(column, Col):
        return column.name
    if not isinstance(column, str):
        raise TypeError(
            f"an aggregate takes a column's name, not {column!r:.80}: compute it with assign first"
        )
    return column
