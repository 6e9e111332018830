"""The accumulator of a user's own aggregate over a Table's column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mrgraph.data import columns, keys, tables
from mrgraph.data.columns import Column
from mrgraph.functions.accumulators.base import Accumulator, Grouped


class Custom(Accumulator):
    """Each state is in a tuple of its own, and None stands for a group that has had no value."""

    def __init__(
        self,
        column: str,
        partial: Callable[[Any], Any],
        combine: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any] | None,
    ) -> None:
        self._column, self._partial = column, partial
        self._combine, self._finalize = combine, finalize
        self._states: list[tuple[Any] | None] = []

    @property
    def nbytes(self) -> int:
        return columns.size_of(self._states)

    def add(self, rows: Grouped, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        touched, places = np.unique(rows.groups, return_inverse=True)
        order, bounds = keys.group_rows(places.astype(np.uint32), len(touched))
        placed = tables.to_numpy(self._column, columns.take(values, order))
        partial = self._partial
        states = [(partial(placed[bounds[n] : bounds[n + 1]]),) for n in range(len(touched))]
        self.merge(rows._replace(groups=touched), [states])

    def merge(self, rows: Grouped, states: Sequence[Any]) -> None:
        held, combine = self._upto(rows.size), self._combine
        for group, state in zip(rows.groups.tolist(), states[0], strict=True):
            if state:
                before = held[group]
                held[group] = (combine(before[0], state[0]),) if before else state

    def states(self, start: int, stop: int) -> list[Column]:
        return [self._upto(stop)[start:stop]]

    def results(self, start: int, stop: int) -> Column:
        finalize = self._finalize or (lambda state: state)
        return [state and finalize(state[0]) for state in self._upto(stop)[start:stop]]

    def _upto(self, size: int) -> list[tuple[Any] | None]:
        self._states += [None] * (size - len(self._states))
        return self._states
