"""Accumulators whose states are text or bytes.

The states are stored contiguously in a `ValueHeap`, which reuses the space of replaced values.
`garbage` is the number of unused bytes that the heap allows before it is compacted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph._kernels import accumulate
from mrgraph._kernels.value_heap import ValueHeap
from mrgraph.data import columns
from mrgraph.data.columns import Rows
from mrgraph.functions.accumulators.base import Accumulator, RowGroups, Validity
from mrgraph.functions.values import Mask, bitmap


class _TextAccumulator(Accumulator):
    """A base class that stores one value per group, and gives null for a group with none."""

    def __init__(self, type: pa.DataType, garbage: int) -> None:
        self._type, self._heap, self._validity = type, ValueHeap(garbage), Validity()

    @property
    def nbytes(self) -> int:
        return self._heap.nbytes

    def results(self, start: int, stop: int) -> pa.Array:
        return self._take(
            np.arange(start, stop, dtype=np.uint32), self._validity.flags(start, stop)
        )

    def _take(self, groups: Rows, valid: Mask | None = None) -> pa.Array:
        buffers = map(pa.py_buffer, self._heap.take(groups))
        return pa.Array.from_buffers(self._type, len(groups), [bitmap(valid), *buffers])


class TextExtremes(_TextAccumulator):
    """Keeps each group's maximum if `greatest`, or else its minimum."""

    def __init__(self, type: pa.DataType, garbage: int, greatest: bool) -> None:
        super().__init__(type, garbage)
        self._greatest = greatest

    def add(self, rows: RowGroups, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        self._validity.mark(rows)
        self._heap.min_max(rows.groups, values, self._greatest)


class TextFold(_TextAccumulator):
    """Folds a Bag's text or bytes with a Python function.

    Only the states of the groups in the current batch are converted to Python objects.
    """

    def __init__(self, type: pa.DataType, garbage: int, fn: Callable[[Any, Any], Any]) -> None:
        super().__init__(type, garbage)
        self._fn = fn
        # If the function returns a value that the heap cannot hold, this is set to all the states
        # as Python objects, and `Fold` continues from them.
        self.object_states: list[Any] | None = None

    def add(self, rows: RowGroups, values: Any) -> None:
        self._validity.mark(rows)
        batch_groups, local_groups = np.unique(rows.groups, return_inverse=True)
        states = columns.to_list(self._take(batch_groups[batch_groups < rows.first_new_group]))
        accumulate.fold_objects(
            states, local_groups.astype(np.uint32), columns.to_list(values), self._fn, None
        )
        packed = columns.pack(states)
        if not isinstance(packed, list) and packed.type == self._type:
            self._heap.store(batch_groups, packed)
            return
        self.object_states = columns.to_list(self.results(0, rows.group_count))
        for group, state in zip(batch_groups.tolist(), states, strict=True):
            self.object_states[group] = state
