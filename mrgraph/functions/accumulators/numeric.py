"""Accumulators whose states are numbers, or vectors of them taken element by element."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import accumulate
from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import Accumulator, Grouped, StateArray, Validity
from mrgraph.functions.accumulators.flat import (
    element_of,
    flatten,
    kernel_dtype,
    unflatten,
    with_element,
)
from mrgraph.functions.constants import MAX_DIGITS


class Counts(Accumulator):
    def __init__(self) -> None:
        self._cells = StateArray(np.int64, [0])

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes

    def add(self, rows: Grouped, values: Any) -> None:
        if values is not None:
            rows, _ = rows.without_nulls(values)
        if rows.size == 1:
            self._cells.flat(1)[0] += len(rows.groups)
        else:
            accumulate.count(self._cells.flat(rows.size), rows.groups)

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        counts = columns.numbers_of(states[0])
        accumulate.add_integers(self._cells.flat(rows.size), rows.groups, counts)

    def results(self, start: int, stop: int) -> pa.Array:
        return columns.from_buffers(pa.int64(), stop - start, self._cells.flat(stop, start))


class _Numbers(Accumulator):
    """Gives a column of `type`, with a null for each group that had no value."""

    def __init__(self, name: str, type: pa.DataType, identity: Sequence[Any]) -> None:
        self._name, self._type = name, type
        element, width = element_of(type)
        self._is_decimal = pa.types.is_decimal(element)
        self._cells = StateArray(np.dtype(kernel_dtype(element)), list(identity) * width)
        self._presence = Validity()

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes

    def add(self, rows: Grouped, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        self._presence.mark(rows)
        self._update(rows, self._cells.flat(rows.size), flatten(self._name, values))

    def _update(self, rows: Grouped, states: NDArray[Any], values: NDArray[Any]) -> None:
        raise NotImplementedError

    def results(self, start: int, stop: int) -> pa.Array:
        valid = self._presence.flags(start, stop)
        return unflatten(self._cells.flat(stop, start), self._type, stop - start, valid)


class Extremes(_Numbers):
    def __init__(self, name: str, type: pa.DataType, greatest: bool) -> None:
        element, _ = element_of(type)
        identity: list[Any]
        if pa.types.is_decimal(element):
            identity = [0, 2**63] if greatest else [2**64 - 1, 2**63 - 1]
        elif pa.types.is_floating(element):
            identity = [-np.inf if greatest else np.nan]
        else:
            limits = np.iinfo(np.uint64 if element == pa.uint64() else np.int64)
            identity = [limits.min if greatest else limits.max]
        super().__init__(name, type, identity)
        self._greatest = greatest

    def _update(self, rows: Grouped, states: NDArray[Any], values: NDArray[Any]) -> None:
        keep = accumulate.keep_extreme_decimals if self._is_decimal else accumulate.keep_extremes
        keep(states, rows.groups, values, self._greatest)


class FloatSums(_Numbers):
    def __init__(self, name: str, type: pa.DataType) -> None:
        super().__init__(name, with_element(type, pa.float64()), [-0.0])

    def _update(self, rows: Grouped, states: NDArray[Any], values: NDArray[Any]) -> None:
        accumulate.add_floats(states, rows.groups, values.astype(np.float64, copy=False))


class DecimalSums(_Numbers):
    def __init__(self, name: str, type: pa.DataType) -> None:
        total = pa.decimal128(MAX_DIGITS, element_of(type)[0].scale)
        super().__init__(name, with_element(type, total), [0, 0])

    def _update(self, rows: Grouped, states: NDArray[Any], values: NDArray[Any]) -> None:
        accumulate.add_decimals(states, rows.groups, values)


class IntegerSums(_Numbers):
    """Sums wrap and count their carries, so only the total need fit, whatever the order."""

    def __init__(self, name: str, type: pa.DataType) -> None:
        element, self._width = element_of(type)
        keeps_type = element == pa.uint64() or pa.types.is_duration(element)
        super().__init__(name, type if keeps_type else with_element(type, pa.int64()), [0])
        self._carries = StateArray(np.int64, [0] * self._width)
        self.has_wrapped = False

    def _update(self, rows: Grouped, states: NDArray[Any], values: NDArray[Any]) -> None:
        for places, carry in zip(
            accumulate.add_integers(states, rows.groups, values), (1, -1), strict=True
        ):
            if places:
                self.has_wrapped = True
                np.add.at(self._carries.flat(rows.size), places, carry)

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        self.add(rows, states[0])
        if len(states) > 1:
            self.has_wrapped = True
            carries = flatten(self._name, states[1])
            accumulate.add_integers(self._carries.flat(rows.size), rows.groups, carries)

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

    def unbounded(self, start: int, stop: int) -> list[int]:
        """The sums as Python's integers."""
        sums, carries = self._cells.flat(stop, start), self._carries.flat(stop, start)
        return [s + (carry << 64) for s, carry in zip(sums.tolist(), carries.tolist(), strict=True)]


class Means(Accumulator):
    def __init__(self, name: str, type: pa.DataType) -> None:
        self._name, self._sums, self._counts = name, FloatSums(name, type), Counts()

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes + self._counts.nbytes

    def add(self, rows: Grouped, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        self._sums.add(rows, values)
        self._counts.add(rows, None)

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        self._sums.merge(rows, states[:1])
        self._counts.merge(rows, states[1:])

    def states(self, start: int, stop: int) -> list[Column]:
        return [self._sums.results(start, stop), self._counts.results(start, stop)]

    def results(self, start: int, stop: int) -> pa.Array:
        sums, counts = (
            self._sums.results(start, stop),
            columns.numbers_of(self._counts.results(start, stop)),
        )
        divisors = np.maximum(counts, 1).repeat(element_of(sums.type)[1])
        return unflatten(flatten(self._name, sums) / divisors, sums.type, len(sums), counts > 0)


class Variances(Accumulator):
    """A state is three columns: counts, means, and sums of squared deviations from those."""

    def __init__(self, name: str, type: pa.DataType, ddof: int) -> None:
        self._name, self._ddof = name, ddof
        self._type, self._width = with_element(type, pa.float64()), element_of(type)[1]
        self._cells = StateArray(np.float64, [0, 0, 0] * self._width)

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes

    def add(self, rows: Grouped, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        numbers = flatten(self._name, values).astype(np.float64, copy=False)
        accumulate.add_moments(self._cells.flat(rows.size), rows.groups, numbers, False)

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        moments = np.column_stack([flatten(self._name, state) for state in states]).reshape(-1)
        accumulate.add_moments(self._cells.flat(rows.size), rows.groups, moments, True)

    def states(self, start: int, stop: int) -> list[Column]:
        moments = self._cells.flat(stop, start)
        return [unflatten(moments[n::3], self._type, stop - start, None) for n in range(3)]

    def results(self, start: int, stop: int) -> pa.Array:
        counts, _, squares = self._cells.flat(stop, start).reshape(-1, 3).T
        valid = counts[:: self._width] > max(self._ddof, 0)
        variances = squares / np.maximum(counts - self._ddof, 1)
        return unflatten(variances, self._type, stop - start, valid)
