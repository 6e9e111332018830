"""Aggregations: what a combine computes for each group. The table of built-in ones is here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from mrgraph.functions import aggregates as kernels
from mrgraph.functions.accumulators import custom, folds
from mrgraph.functions.accumulators.base import Accumulator
from mrgraph.functions.accumulators.deferred import Deferred
from mrgraph.functions.accumulators.extreme_fold import ExtremeFold
from mrgraph.functions.aggregates import AggregateFunction, decimals_as_floats, kernel_type
from mrgraph.ir.node import frozen, function_name

_minima, _maxima = (partial(kernels.extremes, greatest=flag) for flag in (False, True))

AGGREGATES = {
    function.name: function
    for function in (
        AggregateFunction("count", kernels.count_type, 0, kernels.counts),
        AggregateFunction("nunique", kernels.count_type, 0, kernels.counts, distinct=True),
        AggregateFunction("sum", kernels.sum_type, None, kernels.sums, kernel_type),
        AggregateFunction("min", kernels.extreme_type, None, _minima, kernel_type),
        AggregateFunction("max", kernels.extreme_type, None, _maxima, kernel_type),
        AggregateFunction("mean", kernels.moment_type, None, kernels.means, decimals_as_floats),
        AggregateFunction("var", kernels.moment_type, None, kernels.variances, decimals_as_floats),
    )
}


@frozen
class Aggregation:
    """Reads one column, or none if `column` is None, and gives one value for each group."""

    column: str | None

    def label(self) -> str:
        raise NotImplementedError

    def accumulator(self, garbage: int) -> Accumulator:
        """Makes the object that holds this aggregation's state for many groups."""
        raise NotImplementedError

    def result_type(self, column_type: pa.DataType) -> pa.DataType | None:
        """Returns the result's type, or None if a user's function decides it."""
        return None

    @property
    def empty_result(self) -> int | None:
        """A Table's result for a group with no values."""
        return None

    @property
    def is_distinct(self) -> bool:
        """Whether duplicate values must be removed ahead of it."""
        return False

    def __repr__(self) -> str:
        return self.label()


@frozen
class Builtin(Aggregation):
    """A call of the entry with this name in `AGGREGATES`."""

    function: str
    options: tuple[Any, ...] = ()

    def label(self) -> str:
        return f"{self.function}({self.column or ''})"

    def accumulator(self, garbage: int) -> Accumulator:
        entry = AGGREGATES[self.function]

        def make(type: pa.DataType) -> Accumulator:
            return entry.accumulator(self.column, type, garbage, *self.options)

        # An aggregate that is never null, as a count is, has one accumulator for all types.
        if entry.empty_result is not None:
            return make(pa.null())
        return Deferred(self.result_type, entry.working_type, make)

    def result_type(self, column_type: pa.DataType) -> pa.DataType:
        result = AGGREGATES[self.function].typing_rule(column_type)
        if result is None:
            raise TypeError(f"cannot compute {self.label()}: the column has the type {column_type}")
        return result

    @property
    def empty_result(self) -> int | None:
        return AGGREGATES[self.function].empty_result

    @property
    def is_distinct(self) -> bool:
        return AGGREGATES[self.function].distinct


COUNT_ROWS = Builtin(function="count", column=None)


@frozen
class Fold(Aggregation):
    """Folds a Bag's values by an associative and commutative `fn(a, b)`."""

    fn: Callable[[Any, Any], Any]
    # The built-in aggregate that may run in place of `fn`, on the native values that allow it.
    kernel: folds.Kernel | None = None
    # The `key=` of `fn`, if that is the built-in `min` or `max`.
    key: Callable[[Any], Any] | None = None

    def label(self) -> str:
        return function_name(self.fn) + (" (kernel)" if self.kernel else "")

    def accumulator(self, garbage: int) -> Accumulator:
        if self.fn is min or self.fn is max:
            return ExtremeFold(self.fn, self.key, self.kernel, garbage)
        return folds.Fold(self.fn, self.kernel, garbage)


@frozen
class FoldFrom(Aggregation):
    """Folds a Bag's values by `binop(state, value)` from `initial`. `combine` joins two states."""

    binop: Callable[[Any, Any], Any]
    # The value is in a list so that the planner compares it by identity and never looks inside it.
    initial: list[Any]
    combine: Callable[[Any, Any], Any]

    def label(self) -> str:
        return function_name(self.binop)

    def accumulator(self, garbage: int) -> Accumulator:
        return folds.FoldFrom(self.binop, self.initial[0], self.combine)


@frozen
class Custom(Aggregation):
    """A user's aggregate over a Table's column. `mrgraph.Aggregate` describes the functions."""

    partial: Callable[[Any], Any]
    combine: Callable[[Any, Any], Any]
    finalize: Callable[[Any], Any] | None

    def label(self) -> str:
        return f"{function_name(self.partial)}({self.column})"

    def accumulator(self, garbage: int) -> Accumulator:
        return custom.Custom(str(self.column), self.partial, self.combine, self.finalize)
