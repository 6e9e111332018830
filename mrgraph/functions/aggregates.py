"""The typing rules of the built-in aggregates, and the accumulator that each uses for a type.

Vector columns are aggregated element by element. The table of aggregates is in `ir/aggregates.py`.
"""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from mrgraph.data import categories
from mrgraph.functions.accumulators import moments, numeric
from mrgraph.functions.accumulators.base import Accumulator
from mrgraph.functions.accumulators.counts import Counts
from mrgraph.functions.accumulators.flat import element_of, kernel_dtype, with_element
from mrgraph.functions.accumulators.text import TextExtremes
from mrgraph.functions.constants import MAX_DIGITS
from mrgraph.functions.sortable_words import has_order
from mrgraph.functions.values import column_of, is_numeric


class AggregateFunction(NamedTuple):
    """One entry in the table of aggregates."""

    name: str
    # Takes the type of each column, and returns the result's type, or None if it is not supported.
    typing_rule: Callable[..., pa.DataType | None]
    # The null rule. Every aggregate skips nulls, and this is its result if no value is left.
    empty_result: int | None
    # Takes the column's name, its working type, the `garbage` setting and then any options. For
    # two columns, it takes `Aggregation.result_type` and then any options.
    accumulator: Callable[..., Accumulator]
    # Takes the column's type, and returns the type that the accumulator gets its values in.
    working_type: Callable[[pa.DataType], pa.DataType] = lambda type: type
    # Whether it sees each distinct value once. The planner then removes duplicates ahead of it, so
    # that one group's values need not fit in memory.
    distinct: bool = False


def kernel_type(type: pa.DataType) -> pa.DataType:
    """Returns the equivalent type that the kernels support, for text and narrow decimals."""
    element, _ = element_of(type)
    if pa.types.is_large_string(type):
        return pa.string()
    if pa.types.is_large_binary(type) or pa.types.is_fixed_size_binary(type):
        return pa.binary()
    if pa.types.is_decimal(element) and element.bit_width < 128:
        return with_element(type, pa.decimal128(element.precision, element.scale))
    return type


def decimals_as_floats(type: pa.DataType) -> pa.DataType:
    return with_element(type, pa.float64()) if pa.types.is_decimal(element_of(type)[0]) else type


def _has_numeric_kernel(type: pa.DataType) -> bool:
    """Tests for numbers, dates and times, and for vectors of them."""
    element, width = element_of(type)
    return width > 0 and kernel_dtype(element) is not None


def _is_number(type: pa.DataType) -> bool:
    return _has_numeric_kernel(type) and not pa.types.is_temporal(element_of(type)[0])


def count_type(*types: pa.DataType) -> pa.DataType:
    return pa.int64()


def counts(column: str, type: pa.DataType, garbage: int) -> Accumulator:
    return Counts()


def sum_type(type: pa.DataType) -> pa.DataType | None:
    type = categories.value_type(type)
    element, _ = element_of(type)
    if pa.types.is_null(type) or pa.types.is_duration(element):
        return type
    if not _is_number(kernel_type(type)):
        return None
    if pa.types.is_floating(element):
        return with_element(type, pa.float64())
    if pa.types.is_decimal(element):
        return with_element(type, pa.decimal128(MAX_DIGITS, element.scale))
    return type if element == pa.uint64() else with_element(type, pa.int64())


def sums(column: str, type: pa.DataType, garbage: int) -> Accumulator:
    element, _ = element_of(type)
    if pa.types.is_floating(element):
        return numeric.FloatSums(column, type)
    if pa.types.is_decimal(element):
        return numeric.DecimalSums(column, type)
    return numeric.IntegerSums(column, type)


def extreme_type(type: pa.DataType) -> pa.DataType | None:
    """The typing rule of `min` and `max`."""
    if categories.is_categories(type):
        return type if len(type.values) else None
    working = kernel_type(type)
    is_supported = working in (pa.null(), pa.string(), pa.binary()) or _has_numeric_kernel(working)
    return type if is_supported else None


def extremes(column: str, type: pa.DataType, garbage: int, *, greatest: bool) -> Accumulator:
    if type in (pa.string(), pa.binary()):
        return TextExtremes(type, garbage, greatest)
    return numeric.Extremes(column, type, greatest)


def moment_type(type: pa.DataType) -> pa.DataType | None:
    """The typing rule of `mean`, `var` and `std`."""
    type = categories.value_type(type)
    if pa.types.is_null(type):
        return type
    return with_element(type, pa.float64()) if _is_number(decimals_as_floats(type)) else None


def means(column: str, type: pa.DataType, garbage: int) -> Accumulator:
    return numeric.Means(column, type)


def variances(column: str, type: pa.DataType, garbage: int, ddof: int) -> Accumulator:
    return numeric.Variances(column, type, ddof)


def deviations(column: str, type: pa.DataType, garbage: int, ddof: int) -> Accumulator:
    return moments.StandardDeviations(column, type, ddof)


def comoment_type(*types: pa.DataType) -> pa.DataType | None:
    """The typing rule of `cov` and `corr`."""
    plain = map(categories.value_type, types)
    are_numbers = all(pa.types.is_null(type) or is_numeric(column_of(type)) for type in plain)
    return pa.float64() if are_numbers else None


def extreme_by_type(type: pa.DataType, by: pa.DataType) -> pa.DataType | None:
    """The typing rule of `min_by` and `max_by`."""
    return type if has_order(by) else None
