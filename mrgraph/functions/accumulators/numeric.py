"""Accumulators whose states are numbers. Vector columns are aggregated element by element.

A `name` argument is the name of the input column, for error messages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import accumulate
from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.data.narrow import NarrowDecimals
from mrgraph.functions.accumulators.base import Accumulator, RowGroups, StateArray, Validity
from mrgraph.functions.accumulators.counts import Counts
from mrgraph.functions.accumulators.flat import (
    element_of,
    flatten,
    kernel_dtype,
    unflatten,
    with_element,
)
from mrgraph.functions.constants import MAX_DIGITS


class _NumericAccumulator(Accumulator):
    """A base class for results of `type`, with a null for each group that has had no value."""

    # The types that the kernel reads as they are. Any other is converted to the states' type.
    _readable_types: tuple[pa.DataType, ...] = (pa.int32(),)

    def __init__(self, name: str, type: pa.DataType, identity: Sequence[Any]) -> None:
        self._name, self._type = name, type
        element, width = element_of(type)
        self._is_decimal = pa.types.is_decimal(element)
        self._state_array = StateArray(np.dtype(kernel_dtype(element)), list(identity) * width)
        self._validity = Validity()

    @property
    def nbytes(self) -> int:
        return self._state_array.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        self._validity.mark(rows)
        states = self._state_array.flat(rows.group_count)
        is_readable = values.type in self._readable_types
        flat = (
            columns.numpy_view(values) if is_readable else flatten(self._name, values, states.dtype)
        )
        self._update(rows, states, flat)

    def _update(self, rows: RowGroups, states: NDArray[Any], values: NDArray[Any]) -> None:
        """Folds the flattened non-null values into the flattened states, in place."""
        raise NotImplementedError

    def results(self, start: int, stop: int) -> pa.Array:
        valid = self._validity.flags(start, stop)
        return unflatten(self._state_array.flat(stop, start), self._type, stop - start, valid)


class Extremes(_NumericAccumulator):
    """Keeps each group's maximum if `greatest`, or else its minimum. NaN follows all numbers."""

    def __init__(self, name: str, type: pa.DataType, greatest: bool) -> None:
        element, _ = element_of(type)
        identity: list[Any]
        if pa.types.is_decimal(element):
            # These are the low and high words of the smallest or largest 128-bit integer.
            identity = [0, 2**63] if greatest else [2**64 - 1, 2**63 - 1]
        elif pa.types.is_floating(element):
            identity = [-np.inf if greatest else np.nan]
        else:
            limits = np.iinfo(np.uint64 if element == pa.uint64() else np.int64)
            identity = [limits.min if greatest else limits.max]
        super().__init__(name, type, identity)
        self._greatest = greatest

    def _update(self, rows: RowGroups, states: NDArray[Any], values: NDArray[Any]) -> None:
        kernel = accumulate.min_max_decimals if self._is_decimal else accumulate.min_max
        kernel(states, rows.groups, values, self._greatest)


class FloatSums(_NumericAccumulator):
    """Sums each group's values as 64-bit floats."""

    _readable_types = (pa.float64(), pa.int64(), pa.int32(), pa.float32())

    def __init__(self, name: str, type: pa.DataType) -> None:
        super().__init__(name, with_element(type, pa.float64()), [-0.0])

    def _update(self, rows: RowGroups, states: NDArray[Any], values: NDArray[Any]) -> None:
        accumulate.add_floats(states, rows.groups, values)


class DecimalSums(_NumericAccumulator):
    """Sums each group's decimals exactly, at the maximum precision and the input's scale."""

    def __init__(self, name: str, type: pa.DataType) -> None:
        sum_type = pa.decimal128(MAX_DIGITS, element_of(type)[0].scale)
        super().__init__(name, with_element(type, sum_type), [0, 0])

    def add(self, rows: RowGroups, values: Any) -> None:
        if not isinstance(values, NarrowDecimals):
            super().add(rows, values)
            return
        self._validity.mark(rows)
        states = self._state_array.flat(rows.group_count)
        accumulate.add_unscaled(states, rows.groups, values.integers)

    def _update(self, rows: RowGroups, states: NDArray[Any], values: NDArray[Any]) -> None:
        accumulate.add_decimals(states, rows.groups, values)


class IntegerSums(_NumericAccumulator):
    """Sums each group's integers exactly.

    The sums wrap around and their carries are counted, so only the final total must fit in 64 bits,
    whatever the order of the values. Once any sum has wrapped, the partial states have a second
    column with the carries.
    """

    def __init__(self, name: str, type: pa.DataType) -> None:
        element, self._width = element_of(type)
        keeps_type = element == pa.uint64() or pa.types.is_duration(element)
        super().__init__(name, type if keeps_type else with_element(type, pa.int64()), [0])
        self._carries = StateArray(np.int64, [0] * self._width)
        self.has_wrapped = False

    def _update(self, rows: RowGroups, states: NDArray[Any], values: NDArray[Any]) -> None:
        for indices, carry in zip(
            accumulate.add_integers(states, rows.groups, values), (1, -1), strict=True
        ):
            if indices:
                self.has_wrapped = True
                np.add.at(self._carries.flat(rows.group_count), indices, carry)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        self.add(rows, states[0])
        if len(states) > 1:
            self.has_wrapped = True
            carries = flatten(self._name, states[1])
            accumulate.add_integers(self._carries.flat(rows.group_count), rows.groups, carries)

    def states(self, start: int, stop: int) -> list[Column]:
        sums = super().results(start, stop)
        if not self.has_wrapped:
            return [sums]
        type = with_element(self._type, pa.int64())
        return [sums, unflatten(self._carries.flat(stop, start), type, stop - start, None)]

    def results(self, start: int, stop: int) -> pa.Array:
        if self.has_wrapped and self._carries.flat(stop, start).any():
            raise OverflowError(
                f"a sum of column {self._name!r} overflows 64 bits: cast it to a float or a decimal"
            )
        return super().results(start, stop)

    def exact_sums(self, start: int, stop: int) -> list[int]:
        """Returns the sums as Python integers, which may exceed 64 bits."""
        sums, carries = self._state_array.flat(stop, start), self._carries.flat(stop, start)
        return [s + (carry << 64) for s, carry in zip(sums.tolist(), carries.tolist(), strict=True)]


class Means(Accumulator):
    """Computes each group's mean. A partial state has two columns: a float sum and a count."""

    def __init__(self, name: str, type: pa.DataType) -> None:
        self._name, self._sums, self._counts = name, FloatSums(name, type), Counts()

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes + self._counts.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        self._sums.add(rows, values)
        self._counts.add(rows, None)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        self._sums.merge(rows, states[:1])
        self._counts.merge(rows, states[1:])

    def states(self, start: int, stop: int) -> list[Column]:
        return [self._sums.results(start, stop), self._counts.results(start, stop)]

    def results(self, start: int, stop: int) -> pa.Array:
        sums, counts = (
            self._sums.results(start, stop),
            columns.numpy_view(self._counts.results(start, stop)),
        )
        divisors = np.maximum(counts, 1).repeat(element_of(sums.type)[1])
        return unflatten(flatten(self._name, sums) / divisors, sums.type, len(sums), counts > 0)


class Variances(Accumulator):
    """Computes each group's variance.

    A partial state has three columns: the count, the mean, and the sum of squared deviations from
    the mean.
    """

    def __init__(self, name: str, type: pa.DataType, ddof: int) -> None:
        self._name, self._ddof = name, ddof
        self._type, self._width = with_element(type, pa.float64()), element_of(type)[1]
        self._state_array = StateArray(np.float64, [0, 0, 0] * self._width)

    @property
    def nbytes(self) -> int:
        return self._state_array.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        numbers = flatten(self._name, values, np.float64)
        accumulate.add_moments(
            self._state_array.flat(rows.group_count), rows.groups, numbers, False
        )

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        moments = np.column_stack([flatten(self._name, state) for state in states]).reshape(-1)
        accumulate.add_moments(self._state_array.flat(rows.group_count), rows.groups, moments, True)

    def states(self, start: int, stop: int) -> list[Column]:
        moments = self._state_array.flat(stop, start)
        return [unflatten(moments[n::3], self._type, stop - start, None) for n in range(3)]

    def results(self, start: int, stop: int) -> pa.Array:
        counts, _, squares = self._state_array.flat(stop, start).reshape(-1, 3).T
        valid = counts[:: self._width] > max(self._ddof, 0)
        variances = squares / np.maximum(counts - self._ddof, 1)
        return unflatten(variances, self._type, stop - start, valid)
