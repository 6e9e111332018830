"""The states of `cum_sum` and `rolling_mean`, which pass from batch to batch and rank to rank.

Their sums are exact, so it makes no difference where the rows are divided.
"""

from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import running_sums as kernel
from mrgraph.data import categories
from mrgraph.functions import values
from mrgraph.functions.accumulators.flat import flatten, unflatten
from mrgraph.functions.aggregates import kernel_type
from mrgraph.ir.window import WindowFunction

Indices = NDArray[np.int64]


class RunningSum(Protocol):
    """The sum of the rows that precede the next row in its window."""

    def add(self, column: pa.Array) -> None:
        """Adds rows of the current group, in any order."""

    def state(self) -> Any:
        """Returns a copy of the sum, for `merge` on another rank."""

    def merge(self, state: Any) -> None:
        """Adds the rows that another sum has seen."""

    def advance(self, column: pa.Array, indices: Indices, leaving: pa.Array) -> pa.Array:
        """Returns the results of the next rows. `leaving` has the values that leave a window."""


def running_sum(function: WindowFunction, type: pa.DataType) -> RunningSum | None:
    """Returns the state of a function whose results have this type, or None if it needs none."""
    if function.name not in ("cum_sum", "rolling_mean") or pa.types.is_null(type):
        return None
    if function.rows is not None:
        return _RollingMean(function.rows)
    return _FloatSum() if pa.types.is_floating(type) else _IntegerSum(function, type)


def _floats(column: pa.Array) -> NDArray[np.float64]:
    """Returns the values with a zero for each null."""
    numbers = values.to_floats(categories.to_values(column))
    return np.where(values.present_rows(column), numbers, 0.0) if column.null_count else numbers


class _FloatSum:
    def __init__(self) -> None:
        self._sum = np.zeros(kernel.FLOAT_STATE_SIZE, np.int64)

    def add(self, column: pa.Array) -> None:
        kernel.add_floats(self._sum, _floats(column))

    def state(self) -> Any:
        return self._sum.copy()

    def merge(self, state: Any) -> None:
        self._sum += state

    def advance(self, column: pa.Array, indices: Indices, leaving: pa.Array) -> pa.Array:
        sums = kernel.cumulative_floats(self._sum, _floats(column), indices)
        return values.from_numpy(sums, values.valid_rows(column))


class _RollingMean(_FloatSum):
    """It also counts the nulls in the window, since one makes the mean null."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self._length, self._nulls = length, np.zeros(1, np.uint64)

    def add(self, column: pa.Array) -> None:
        super().add(column)
        self._nulls += column.null_count

    def state(self) -> Any:
        return super().state(), self._nulls.copy()

    def merge(self, state: Any) -> None:
        super().merge(state[0])
        self._nulls += state[1]

    def advance(self, column: pa.Array, indices: Indices, leaving: pa.Array) -> pa.Array:
        length = self._length
        means = kernel.rolling_means(self._sum, _floats(column), _floats(leaving), indices, length)
        valid = indices >= length - 1
        if column.null_count or self._nulls[0]:
            changes = (~values.present_rows(column)).astype(np.int64)
            changes -= ~values.present_rows(leaving) & (indices >= length)
            nulls = kernel.cumulative_integers(self._nulls, changes.view(np.uint64), indices, True)
            valid &= nulls == 0
        return values.from_numpy(means, valid)


class _IntegerSum:
    """Sums integers, durations or decimals.

    The sums that pass between ranks wrap around. The result is right if the true sum fits, and
    otherwise the rank that has the row at which it overflows raises.
    """

    def __init__(self, function: WindowFunction, type: pa.DataType) -> None:
        self._function, self._type = function, type
        self._sum = np.zeros(type.byte_width // 8, np.uint64)

    def _words(self, column: pa.Array) -> NDArray[np.uint64]:
        """Returns the 64-bit words of each value in turn, with zeros for a null."""
        column = categories.to_values(column)
        column = values.converted(column, kernel_type(column.type))
        words = flatten(self._function.column, column).view(np.uint64)
        return (
            words * values.present_rows(column).repeat(len(self._sum))
            if column.null_count
            else words
        )

    def add(self, column: pa.Array) -> None:
        halves = self._words(column).view(np.uint32).reshape(len(column), -1)
        self.merge(sum(int(x.sum(dtype=np.uint64)) << 32 * n for n, x in enumerate(halves.T)))

    def state(self) -> Any:
        return int.from_bytes(self._sum.tobytes(), "little")

    def merge(self, state: Any) -> None:
        size = self._sum.nbytes
        total = (self.state() + state) % (1 << 8 * size)
        self._sum[:] = np.frombuffer(total.to_bytes(size, "little"), np.uint64)

    def advance(self, column: pa.Array, indices: Indices, leaving: pa.Array) -> pa.Array:
        is_signed = self._type != pa.uint64()
        sums = kernel.cumulative_integers(self._sum, self._words(column), indices, is_signed)
        if sums is None:
            advice = "a float" if pa.types.is_decimal(self._type) else "a float or a decimal"
            raise OverflowError(
                f"{self._function.label()} overflows {self._type}: cast the column to {advice}"
            )
        return unflatten(sums, self._type, len(column), values.valid_rows(column))
