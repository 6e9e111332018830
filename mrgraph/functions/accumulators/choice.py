"""Which accumulator serves an aggregate, and, in a Table, a column's type."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mrgraph.data.columns import Column
from mrgraph.functions.accumulators import folds, numeric
from mrgraph.functions.accumulators.base import Accumulator, Grouped
from mrgraph.functions.accumulators.custom import Custom
from mrgraph.functions.accumulators.flat import element_of, kernel_dtype, with_element
from mrgraph.functions.accumulators.text import TextExtremes
from mrgraph.functions.values import converted
from mrgraph.ir import aggregates as logical


def accumulator_for(aggregate: logical.Aggregation, garbage: int) -> Accumulator:
    match aggregate:
        case logical.Count():
            return numeric.Counts()
        case logical.Fold():
            return folds.Fold(aggregate, garbage)
        case logical.FoldFrom():
            return folds.FoldFrom(aggregate)
        case logical.Custom():
            return Custom(aggregate)
    return _Typed(aggregate, garbage)


class _Typed(Accumulator):
    """Chooses at the first column that has a type. Until then, all states are null."""

    def __init__(self, aggregate: logical.Aggregation, garbage: int) -> None:
        self._aggregate, self._garbage = aggregate, garbage
        self._is_extreme = isinstance(aggregate, logical.Min | logical.Max)
        self._chosen: Accumulator | None = None
        self._type: pa.DataType = pa.null()

    @property
    def nbytes(self) -> int:
        return self._chosen.nbytes if self._chosen else 0

    def add(self, rows: Grouped, values: Any) -> None:
        if not pa.types.is_null(values.type):
            values, chosen = self._prepared(values)
            chosen.add(rows, values)

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        if not pa.types.is_null(states[0].type):
            first, chosen = self._prepared(states[0])
            chosen.merge(rows, [first, *states[1:]])

    def states(self, start: int, stop: int) -> list[Column]:
        if self._chosen and not self._is_extreme:
            return self._chosen.states(start, stop)
        return [self.results(start, stop)]

    def results(self, start: int, stop: int) -> Column:
        if not self._chosen:
            return pa.nulls(stop - start)
        results = self._chosen.results(start, stop)
        return converted(results, self._type) if self._is_extreme else results

    def _prepared(self, values: pa.Array) -> tuple[pa.Array, Accumulator]:
        given = values.type
        values = converted(values, self._working_type(given))
        if not self._chosen:
            self._type, self._chosen = given, self._choose(values.type)
        return values, self._chosen

    def _working_type(self, type: pa.DataType) -> pa.DataType:
        element, _ = element_of(type)
        if pa.types.is_large_string(type):
            return pa.string()
        if pa.types.is_large_binary(type) or pa.types.is_fixed_size_binary(type):
            return pa.binary()
        if pa.types.is_decimal(element) and isinstance(self._aggregate, logical.Mean | logical.Var):
            return with_element(type, pa.float64())
        if pa.types.is_decimal(element) and element.bit_width < 128:
            return with_element(type, pa.decimal128(element.precision, element.scale))
        return type

    def _choose(self, type: pa.DataType) -> Accumulator:
        aggregate, name = self._aggregate, str(self._aggregate.column)
        element, width = element_of(type)
        is_ordered = width > 0 and kernel_dtype(element) is not None
        is_number = is_ordered and not pa.types.is_temporal(element)
        greatest = isinstance(aggregate, logical.Max)
        match aggregate:
            case logical.Min() | logical.Max() if type in (pa.string(), pa.binary()):
                return TextExtremes(type, self._garbage, greatest)
            case logical.Min() | logical.Max() if is_ordered:
                return numeric.Extremes(name, type, greatest)
            case logical.Sum() if is_number and pa.types.is_floating(element):
                return numeric.FloatSums(name, type)
            case logical.Sum() if is_number and pa.types.is_decimal(element):
                return numeric.DecimalSums(name, type)
            case logical.Sum() if is_number or pa.types.is_duration(element):
                return numeric.IntegerSums(name, type)
            case logical.Mean() if is_number:
                return numeric.Means(name, type)
            case logical.Var(ddof=ddof) if is_number:
                return numeric.Variances(name, type, ddof)
        raise TypeError(f"{aggregate.label()} cannot be taken: the column has the type {type}")
