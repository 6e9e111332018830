"""Accumulators that fold a Bag's values, whose types may differ from batch to batch."""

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
from mrgraph.data.record_notes import NO_RECORD, change_note
from mrgraph.data.sizes import object_size
from mrgraph.functions.accumulators.base import Accumulator, RowGroups, StateArray
from mrgraph.functions.accumulators.numeric import Extremes, FloatSums, IntegerSums
from mrgraph.functions.accumulators.text import TextExtremes, TextFold

# The folds that a native kernel can do in place of the user's function.
Kernel = Literal["sum", "min", "max"]

_IMMUTABLE_TYPES = (int, float, complex, bool, str, bytes, type(None))


def _to_python_ints(values: list[Any]) -> list[Any]:
    """Converts NumPy integers and booleans to Python integers, so that their sum is exact.

    NumPy would wrap integers around on overflow, and would add booleans as a logical or.
    """
    numpy_types = {cls for cls in set(map(type, values)) if issubclass(cls, np.integer | np.bool_)}
    numpy_types.discard(np.timedelta64)
    return (
        [int(value) if type(value) in numpy_types else value for value in values]
        if numpy_types
        else values
    )


class _ObjectFold(Accumulator):
    """Folds values with a Python function, and keeps each group's state as a Python object."""

    def __init__(self, fn: Callable[[Any, Any], Any], states: list[Any]) -> None:
        self._fn, self._states = fn, states

    @property
    def nbytes(self) -> int:
        return object_size(self._states)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        values = columns.to_list(states[0])
        accumulate.fold_objects(self._states, rows.groups, values, self._fn, None)

    def add(self, rows: RowGroups, values: Any) -> None:
        self.merge(rows, [values])

    def results(self, start: int, stop: int) -> Column:
        return columns.pack(self._states[start:stop])


class FoldFrom(_ObjectFold):
    """Folds values with `binop` from a copy of `initial`, and merges states with `combine`."""

    def __init__(
        self, binop: Callable[[Any, Any], Any], initial: Any, combine: Callable[[Any, Any], Any]
    ) -> None:
        super().__init__(combine, [])
        self._binop = binop
        is_immutable = type(initial) in _IMMUTABLE_TYPES
        self._new_state = (lambda: initial) if is_immutable else (lambda: copy.deepcopy(initial))

    def add(self, rows: RowGroups, values: Any) -> None:
        self.add_until(None, rows, values)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        try:
            super().merge(rows, states)
        except Exception as error:
            change_note(error, lambda state: NO_RECORD)
            raise

    def add_until(self, is_full: Callable[[], bool] | None, rows: RowGroups, values: Any) -> int:
        """Adds rows until `is_full()` is true, but at least one, and returns their number.

        The groups that first appear in the other rows have no state until those rows are added.
        """
        return accumulate.fold_objects(
            self._states,
            rows.groups,
            columns.to_list(values),
            self._binop,
            self._new_state,
            is_full,
        )

    @property
    def group_count(self) -> int:
        return len(self._states)


class _NumberFold(Accumulator):
    """Folds integers or floats with a Python function, and keeps the states in a NumPy array.

    A state is a Python object only during a call of the function.
    """

    def __init__(self, type: pa.DataType, fn: Callable[[Any, Any], Any]) -> None:
        self._fn = fn
        self._state_array = StateArray(np.int64 if type == pa.int64() else np.float64, [0])
        # If the function returns a value that the array cannot hold, this is set to all the states
        # as Python objects, and `Fold` continues from them.
        self.object_states: list[Any] | None = None

    @property
    def nbytes(self) -> int:
        return self._state_array.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        states, numbers = self._state_array.flat(rows.group_count), columns.numpy_view(values)
        if mismatch := accumulate.fold_numbers(
            states, rows.groups, numbers, rows.first_new_group, self._fn
        ):
            row, group_count, result = mismatch
            self.object_states = object_states = states[:group_count].tolist()
            object_states[rows.groups[row]] = result
            remaining = slice(row + 1, None)
            accumulate.fold_objects(
                object_states, rows.groups[remaining], numbers[remaining].tolist(), self._fn, None
            )

    def results(self, start: int, stop: int) -> Column:
        return columns.from_numbers(self._state_array.flat(stop, start).copy())


class Fold(Accumulator):
    """Folds a Bag's values with `fn`, using the fastest accumulator that their type allows.

    The states stay in native form as long as all values have the same supported type. After that
    they are Python objects. `kernel` names a native equivalent of `fn`, if there is one.
    """

    def __init__(self, fn: Callable[[Any, Any], Any], kernel: Kernel | None, garbage: int) -> None:
        self._fn, self._kernel, self._garbage = fn, kernel, garbage
        self._inner: Accumulator = _ObjectFold(fn, [])
        self._type: pa.DataType | None = None

    @property
    def nbytes(self) -> int:
        return self._inner.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        if not len(values):
            return
        if self._fn is operator.add and isinstance(values, list):
            values = _to_python_ints(values)
        type = None if isinstance(values, list) or values.null_count else values.type
        if not rows.first_new_group:
            self._type, self._inner = type, self._native_accumulator(type) or self._inner
        elif type != self._type and not isinstance(self._inner, _ObjectFold):
            self._inner = _ObjectFold(
                self._fn, columns.to_list(self.results(0, rows.first_new_group))
            )
        self._inner.add(rows, values)
        if (
            isinstance(self._inner, TextFold | _NumberFold)
            and self._inner.object_states is not None
        ):
            self._inner = _ObjectFold(self._fn, self._inner.object_states)

    def results(self, start: int, stop: int) -> Column:
        if isinstance(self._inner, IntegerSums) and self._inner.has_wrapped:
            return columns.pack(self._inner.exact_sums(start, stop))
        return self._inner.results(start, stop)

    def _native_accumulator(self, type: pa.DataType | None) -> Accumulator | None:
        """Returns an accumulator with native states for this type, or None if there is none."""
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
