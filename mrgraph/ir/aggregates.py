"""Aggregations: what a combine computes for each group. The table of built-in ones is here."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.functions import aggregates as kernels
from mrgraph.functions.accumulators import custom, folds, moments
from mrgraph.functions.accumulators.base import Accumulator
from mrgraph.functions.accumulators.deferred import Deferred
from mrgraph.functions.accumulators.extreme_fold import ExtremeFold
from mrgraph.functions.accumulators.top_rows import ExtremesBy
from mrgraph.functions.aggregates import AggregateFunction, decimals_as_floats, kernel_type
from mrgraph.functions.quantiles import quantile_type
from mrgraph.ir.expr import Expr
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.node import frozen, function_name
from mrgraph.ir.window_expr import WindowOperand

_minima, _maxima = (partial(kernels.extremes, greatest=flag) for flag in (False, True))
_minima_by, _maxima_by = (partial(ExtremesBy, greatest=flag) for flag in (False, True))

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
        AggregateFunction("std", kernels.moment_type, None, kernels.deviations, decimals_as_floats),
        AggregateFunction("cov", kernels.comoment_type, None, moments.Covariances),
        AggregateFunction("corr", kernels.comoment_type, None, moments.Correlations),
        AggregateFunction("min_by", kernels.extreme_by_type, None, _minima_by),
        AggregateFunction("max_by", kernels.extreme_by_type, None, _maxima_by),
    )
}


@frozen
class Aggregation(WindowOperand):
    """Reads `column`, or nothing if that is None, and gives one value for each group.

    An argument is a column's name or an expression. The planner replaces each expression with the
    name of a computed column, so rules and operators see only names.
    """

    column: str | Expr | None

    @property
    def arguments(self) -> tuple[str | Expr, ...]:
        return () if self.column is None else (self.column,)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the input columns that it reads, each once."""
        names = ([x] if isinstance(x, str) else sorted(columns_of(x)) for x in self.arguments)
        return tuple(dict.fromkeys(name for group in names for name in group))

    def with_arguments(self, *arguments: str | Expr) -> Self:
        # A user's subclass may have its own constructor, so the fields are set on a copy.
        changed = copy.copy(self)
        vars(changed).update(zip(("column", "second_column"), arguments, strict=False))
        return changed

    def values(self, batch: Batch) -> Any:
        """Returns what its accumulator takes from a batch: None, a column, or a pair of columns."""
        columns = [batch[str(name)] for name in self.arguments]
        return columns if len(columns) > 1 else next(iter(columns), None)

    def label(self) -> str:
        raise NotImplementedError

    def accumulator(self, garbage: int) -> Accumulator:
        """Makes the object that holds this aggregation's state for many groups."""
        raise NotImplementedError

    def result_type(self, *types: pa.DataType) -> pa.DataType | None:
        """Returns the result's type given its arguments', or None if a user's function decides."""
        return None

    def _refusal(self, *types: pa.DataType) -> TypeError:
        found = "the column has the type" if len(types) == 1 else "the columns have the types"
        return TypeError(f"cannot compute {self.label()}: {found} {' and '.join(map(str, types))}")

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
    second_column: str | Expr | None = None
    options: tuple[Any, ...] = ()

    @property
    def arguments(self) -> tuple[str | Expr, ...]:
        return tuple(x for x in (self.column, self.second_column) if x is not None)

    def label(self) -> str:
        return f"{self.function}({', '.join(map(str, self.arguments))})"

    def accumulator(self, garbage: int) -> Accumulator:
        entry = AGGREGATES[self.function]
        if self.second_column is not None:
            return entry.accumulator(self.result_type, *self.options)

        def make(type: pa.DataType) -> Accumulator:
            return entry.accumulator(self.column, type, garbage, *self.options)

        # An aggregate that is never null, as a count is, has one accumulator for all types.
        if entry.empty_result is not None:
            return make(pa.null())
        return Deferred(self.result_type, entry.working_type, make)

    def result_type(self, *types: pa.DataType) -> pa.DataType:
        result = AGGREGATES[self.function].typing_rule(*types)
        if result is None:
            raise self._refusal(*types)
        return result

    @property
    def empty_result(self) -> int | None:
        return AGGREGATES[self.function].empty_result

    @property
    def is_distinct(self) -> bool:
        return AGGREGATES[self.function].distinct


COUNT_ROWS = Builtin(function="count", column=None)


@frozen
class Quantile(Aggregation):
    """An exact quantile. It has no state of bounded size, and so has operators of its own."""

    q: float

    def label(self) -> str:
        return f"median({self.column})" if self.q == 0.5 else f"quantile({self.column}, {self.q})"

    def result_type(self, *types: pa.DataType) -> pa.DataType:
        result = quantile_type(*types)
        if result is None:
            raise self._refusal(*types)
        return result


@frozen
class Precomputed(Builtin):
    """Passes on a result that other operators have computed, which comes as one row per group."""

    # The maximum of one value is that value.
    function: str = "max"
    description: str

    def label(self) -> str:
        return self.description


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
