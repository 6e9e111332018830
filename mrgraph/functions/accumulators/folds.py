"""Accumulators of a Bag's values, whose types may differ from batch to batch."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from mrgraph._kernels import accumulate
from mrgraph.data import columns
from mrgraph.data.batch import VALUE
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import Accumulator, Grouped, StateArray
from mrgraph.functions.accumulators.numeric import Extremes, FloatSums, IntegerSums
from mrgraph.functions.accumulators.text import TextExtremes, TextFold

Kernel = Literal["sum", "min", "max"]

_IMMUTABLE = (int, float, complex, bool, str, bytes, type(None))


def _exact(values: list[Any]) -> list[Any]:
    """NumPy's integers would wrap in a sum, and its booleans would only be or-ed."""
    narrow = {cls for cls in set(map(type, values)) if issubclass(cls, np.integer | np.bool_)}
    narrow.discard(np.timedelta64)
    return (
        [int(value) if type(value) in narrow else value for value in values] if narrow else values
    )


class _Objects(Accumulator):
    def __init__(self, fn: Callable[[Any, Any], Any], states: list[Any]) -> None:
        self._fn, self._states = fn, states

    @property
    def nbytes(self) -> int:
        return columns.size_of(self._states)

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        values = columns.to_list(states[0])
        accumulate.fold_objects(self._states, rows.groups, values, self._fn, None)

    def add(self, rows: Grouped, values: Any) -> None:
        self.merge(rows, [values])

    def results(self, start: int, stop: int) -> Column:
        return columns.pack(self._states[start:stop])


class FoldFrom(_Objects):
    def __init__(
        self, binop: Callable[[Any, Any], Any], initial: Any, combine: Callable[[Any, Any], Any]
    ) -> None:
        super().__init__(combine, [])
        self._binop = binop
        is_shared = type(initial) in _IMMUTABLE
        self._start = (lambda: initial) if is_shared else (lambda: copy.deepcopy(initial))

    def add(self, rows: Grouped, values: Any) -> None:
        values = columns.to_list(values)
        accumulate.fold_objects(self._states, rows.groups, values, self._binop, self._start)


class _NumberFold(Accumulator):
    """A Python function over integers or floats. A state is an object only during a call."""

    def __init__(self, type: pa.DataType, fn: Callable[[Any, Any], Any]) -> None:
        self._fn = fn
        self._cells = StateArray(np.int64 if type == pa.int64() else np.float64, [0])
        # Set if the function gave anything else: all states, as objects.
        self.escaped: list[Any] | None = None

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes

    def add(self, rows: Grouped, values: Any) -> None:
        states, numbers = self._cells.flat(rows.size), columns.numbers_of(values)
        if stop := accumulate.fold_numbers(states, rows.groups, numbers, rows.before, self._fn):
            row, known, result = stop
            self.escaped = escaped = states[:known].tolist()
            escaped[rows.groups[row]] = result
            rest = slice(row + 1, None)
            accumulate.fold_objects(
                escaped, rows.groups[rest], numbers[rest].tolist(), self._fn, None
            )

    def results(self, start: int, stop: int) -> Column:
        return columns.from_numbers(self._cells.flat(stop, start).copy())


class Fold(Accumulator):
    """Keeps states native while all values have one type that allows it, and as objects after."""

    def __init__(self, fn: Callable[[Any, Any], Any], kernel: Kernel | None, garbage: int) -> None:
        self._fn, self._kernel, self._garbage = fn, kernel, garbage
        self._states: Accumulator = _Objects(fn, [])
        self._type: pa.DataType | None = None

    @property
    def nbytes(self) -> int:
        return self._states.nbytes

    def add(self, rows: Grouped, values: Any) -> None:
        if not len(values):
            return
        if self._fn is operator.add and isinstance(values, list):
            values = _exact(values)
        type = None if isinstance(values, list) or values.null_count else values.type
        if not rows.before:
            self._type, self._states = type, self._native(type) or self._states
        elif type != self._type and not isinstance(self._states, _Objects):
            self._states = _Objects(self._fn, columns.to_list(self.results(0, rows.before)))
        self._states.add(rows, values)
        if isinstance(self._states, TextFold | _NumberFold) and self._states.escaped is not None:
            self._states = _Objects(self._fn, self._states.escaped)

    def results(self, start: int, stop: int) -> Column:
        if isinstance(self._states, IntegerSums) and self._states.has_wrapped:
            return columns.pack(self._states.unbounded(start, stop))
        return self._states.results(start, stop)

    def _native(self, type: pa.DataType | None) -> Accumulator | None:
        kernel = self._kernel
        is_extreme, greatest = kernel in ("min", "max"), kernel == "max"
        if type is None:
            return None
        if type in (pa.string(), pa.binary()):
            if is_extreme:
                return TextExtremes(type, self._garbage, greatest)
            return TextFold(type, self._garbage, self._fn)
        if type not in (pa.int64(), pa.float64()):
            return None
        if kernel is None:
            return _NumberFold(type, self._fn)
        if is_extreme:
            return Extremes(VALUE, type, greatest)
        return IntegerSums(VALUE, type) if type == pa.int64() else FloatSums(VALUE, type)
