"""The accumulator for a user-defined `Aggregate` over a Table's column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mrgraph.data import columns, keys, tables
from mrgraph.data.columns import Column
from mrgraph.data.sizes import object_size
from mrgraph.functions.accumulators.base import Accumulator, RowGroups


class Custom(Accumulator):
    """Calls `partial` on each group's values in a batch, and merges the states with `combine`.

    Each state is wrapped in a 1-tuple, so that None can stand for a group that has had no value.
    """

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
        return object_size(self._states)

    def add(self, rows: RowGroups, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        batch_groups, local_groups = np.unique(rows.groups, return_inverse=True)
        order, bounds = keys.group_rows(local_groups.astype(np.uint32), len(batch_groups))
        grouped_values = tables.to_numpy(self._column, columns.take(values, order))
        partial = self._partial
        states = [
            (partial(grouped_values[bounds[n] : bounds[n + 1]]),) for n in range(len(batch_groups))
        ]
        self.merge(rows._replace(groups=batch_groups), [states])

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        own_states, combine = self._grow_to(rows.group_count), self._combine
        for group, state in zip(rows.groups.tolist(), states[0], strict=True):
            if state:
                current = own_states[group]
                own_states[group] = (combine(current[0], state[0]),) if current else state

    def states(self, start: int, stop: int) -> list[Column]:
        return [self._grow_to(stop)[start:stop]]

    def results(self, start: int, stop: int) -> Column:
        finalize = self._finalize or (lambda state: state)
        return [state and finalize(state[0]) for state in self._grow_to(stop)[start:stop]]

    def _grow_to(self, size: int) -> list[tuple[Any] | None]:
        """Extends the list of states to at least `size` groups, and returns it."""
        self._states += [None] * (size - len(self._states))
        return self._states
