"""An accumulator for a Table's column whose type is not known until a batch arrives."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from mrgraph.data import categories
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import Accumulator, RowGroups
from mrgraph.functions.values import converted


class Deferred(Accumulator):
    """Creates the real accumulator when the first column with a non-null type arrives.

    That column may hold input values or partial states. Until it arrives, every state is null.
    """

    def __init__(
        self,
        result_type: Callable[[pa.DataType], pa.DataType],
        working_type: Callable[[pa.DataType], pa.DataType],
        make_accumulator: Callable[[pa.DataType], Accumulator],
    ) -> None:
        """Takes functions of a type, which are called once the column's type is known.

        `result_type` and `working_type` take the column's type. The working type is the one that
        values are converted to for accumulation, and `make_accumulator` takes it.
        """
        self._result_type, self._working_type, self._make_accumulator = (
            result_type,
            working_type,
            make_accumulator,
        )
        self._inner: Accumulator | None = None
        self._type: pa.DataType = pa.null()

    @property
    def nbytes(self) -> int:
        return self._inner.nbytes if self._inner else 0

    def add(self, rows: RowGroups, values: Any) -> None:
        if not pa.types.is_null(values.type):
            values, inner = self._prepare(values)
            inner.add(rows, values)

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        if not pa.types.is_null(states[0].type):
            first, inner = self._prepare(states[0])
            inner.merge(rows, [first, *states[1:]])

    def states(self, start: int, stop: int) -> list[Column]:
        """Returns the partial states.

        The first column has the result type, so that a receiver can learn that type.
        """
        if not self._inner:
            return [pa.nulls(stop - start)]
        first, *others = self._inner.states(start, stop)
        return [self._as_result(first), *others]

    def results(self, start: int, stop: int) -> Column:
        if not self._inner:
            return pa.nulls(stop - start)
        return self._as_result(self._inner.results(start, stop))

    def _as_result(self, working: pa.Array) -> pa.Array:
        if categories.is_categories(self._type):
            return self._type.wrap_array(self._type.values.take(working))
        return converted(working, self._type)

    def _prepare(self, values: pa.Array) -> tuple[pa.Array, Accumulator]:
        """Returns the values in the working type, and the accumulator that takes them."""
        if not self._inner:
            self._type = self._result_type(values.type)
        # An aggregate whose result is a category works on the categories' positions.
        if categories.is_categories(self._type):
            values = categories.to_positions(values, "the column")
        values = categories.to_values(values)
        working_type = self._working_type(values.type)
        self._inner = self._inner or self._make_accumulator(working_type)
        return converted(values, working_type), self._inner
