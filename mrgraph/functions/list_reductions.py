"""Typing rules and kernels that reduce each row's list to one value. They skip null elements."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import categories, columns
from mrgraph.functions import lists, values
from mrgraph.functions.constants import MAX_DIGITS
from mrgraph.functions.function import require
from mrgraph.functions.values import Operand, arrow, from_numpy, is_time_type, to_numpy, valid_rows

_WORD_BITS = 32


class _Elements(NamedTuple):
    """The elements that are not null, row after row, and how many of them each row has."""

    values: pa.Array
    counts: NDArray[np.int64]

    def reduce(self, ufunc: np.ufunc, numbers: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
        """Reduces numbers that stand for the elements. A row that has none gives 0."""
        result = np.zeros((len(self.counts), *numbers.shape[1:]), dtype or numbers.dtype)
        has_some = self.counts > 0
        starts = lists.offsets_of(self.counts)[:-1][has_some]
        with np.errstate(all="ignore"):
            result[has_some] = ufunc.reduceat(numbers, starts, dtype=dtype)
        return result


def _elements(column: pa.Array) -> _Elements:
    flat, starts, lengths = lists.ranges_of(column)
    offsets = lists.offsets_of(lengths)
    # A null row may hide elements, and the rows of a list view may be in any order.
    if offsets[-1] != len(flat) or (starts != offsets[:-1]).any():
        places = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
        flat = columns.take(flat, places.astype(np.uint32))
    if not flat.null_count:
        return _Elements(flat, lengths)
    is_present = values.present_rows(flat)
    counts = np.diff(lists.offsets_of(is_present)[offsets])
    return _Elements(columns.take(flat, columns.rows_where(is_present)), counts)


def _element_of(column: Operand) -> pa.Field:
    return values.column_of(lists.value_type(column))


def sum_type(column: Operand) -> pa.DataType:
    element = _element_of(column)
    type = element.type
    if pa.types.is_duration(type) or type == pa.uint64():
        return type
    require(element, values.is_numeric, "lists of numbers or durations")
    if values.is_decimal(element):
        if type.precision > MAX_DIGITS:
            raise TypeError(f"expected decimals of at most {MAX_DIGITS} digits")
        return pa.decimal128(MAX_DIGITS, type.scale)
    return pa.float64() if pa.types.is_floating(type) else pa.int64()


def total(column: pa.Array) -> pa.Array:
    type, elements, valid = sum_type(column), _elements(column), valid_rows(column)
    flat = elements.values
    if pa.types.is_floating(type):
        return from_numpy(elements.reduce(np.add, values.to_floats(flat)), valid)
    if pa.types.is_decimal(type):
        return _exact_sums(elements._replace(values=values.as_decimal(flat)), valid, type)
    integer_type = pa.int64() if pa.types.is_duration(type) else type
    flat = flat.cast(integer_type)
    numbers = to_numpy(flat)
    largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
    if largest * int(elements.counts.max(initial=0)) < 2**63:
        return from_numpy(elements.reduce(np.add, numbers), valid).view(type)
    as_decimals = elements._replace(values=values.as_decimal(flat))
    return _exact_sums(as_decimals, valid, integer_type).view(type)


def _exact_sums(elements: _Elements, valid: values.Mask | None, type: pa.DataType) -> pa.Array:
    """Adds decimals in 256 bits, a word at a time. Raises if a sum does not fit in the type."""
    wide_type = pa.decimal256(2 * MAX_DIGITS, elements.values.type.scale)
    wide, width = elements.values.cast(wide_type), wide_type.bit_width // _WORD_BITS
    words = np.frombuffer(wide.buffers()[1] or b"", np.uint32, len(wide) * width)
    sums = elements.reduce(np.add, words.reshape(-1, width), np.uint64)
    for word in range(1, width):
        sums[:, word] += sums[:, word - 1] >> np.uint64(_WORD_BITS)
    buffers = [values.bitmap(valid), pa.py_buffer(sums.astype(np.uint32).reshape(-1))]
    try:
        return pa.Array.from_buffers(wide_type, len(sums), buffers).cast(type)
    except pa.ArrowInvalid:
        raise OverflowError("overflow") from None


def mean_type(column: Operand) -> pa.DataType:
    require(_element_of(column), values.is_numeric, "lists of numbers")
    return pa.float64()


def mean(column: pa.Array) -> pa.Array:
    elements = _elements(column)
    floats = to_numpy(elements.values.cast(pa.float64(), safe=False))
    means = elements.reduce(np.add, floats) / np.maximum(elements.counts, 1)
    return from_numpy(means, elements.counts > 0)


def _has_order(operand: Operand) -> bool:
    is_text = values.is_string_or_binary(operand) or pa.types.is_fixed_size_binary(operand.type)
    is_category = categories.is_categories(operand.type)
    return values.is_numeric(operand) or is_text or is_category or is_time_type(operand.type)


def extreme_type(column: Operand) -> pa.DataType:
    element = _element_of(column)
    require(element, _has_order, "lists of numbers, times, text or ordered categories")
    categories.check_order(element.type, "the column")
    return element.type


def extreme(is_greatest: bool, column: pa.Array) -> pa.Array:
    """NaN comes after all numbers, as it does for `sort` and for the aggregates."""
    elements = _elements(column)
    flat, has_some = elements.values, elements.counts > 0
    if not len(flat):
        return pa.nulls(len(column), flat.type)
    ufunc = np.maximum if is_greatest else np.fmin
    if values.is_number(flat) or is_time_type(flat.type):
        numbers = to_numpy(
            flat.view(f"int{flat.type.bit_width}") if is_time_type(flat.type) else flat
        )
        return from_numpy(elements.reduce(ufunc, numbers), has_some).view(flat.type)
    keys = values.as_decimal(flat) if values.is_decimal(flat) else categories.to_positions(flat, "")
    order = to_numpy(arrow("array_sort_indices", keys))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return lists.take_where(flat, order[elements.reduce(ufunc, ranks)], has_some)
