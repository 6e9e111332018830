"""Accumulators whose states are text or bytes, kept end to end in a heap that reuses its holes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph._kernels import accumulate
from mrgraph._kernels.value_heap import ValueHeap
from mrgraph.data import columns
from mrgraph.data.columns import Rows
from mrgraph.functions.accumulators.base import Accumulator, Grouped, Validity
from mrgraph.functions.values import Mask, bitmap


class _Texts(Accumulator):
    def __init__(self, type: pa.DataType, garbage: int) -> None:
        self._type, self._heap, self._presence = type, ValueHeap(garbage), Validity()

    @property
    def nbytes(self) -> int:
        return self._heap.nbytes

    def results(self, start: int, stop: int) -> pa.Array:
        return self._take(
            np.arange(start, stop, dtype=np.uint32), self._presence.flags(start, stop)
        )

    def _take(self, groups: Rows, valid: Mask | None = None) -> pa.Array:
        buffers = map(pa.py_buffer, self._heap.take(groups))
        return pa.Array.from_buffers(self._type, len(groups), [bitmap(valid), *buffers])


class TextExtremes(_Texts):
    def __init__(self, type: pa.DataType, garbage: int, greatest: bool) -> None:
        super().__init__(type, garbage)
        self._greatest = greatest

    def add(self, rows: Grouped, values: Any) -> None:
        rows, values = rows.without_nulls(values)
        self._presence.mark(rows)
        self._heap.keep_extremes(rows.groups, values, self._greatest)


class TextFold(_Texts):
    """A Python function over a Bag's values. Only the groups of one batch become objects."""

    def __init__(self, type: pa.DataType, garbage: int, fn: Callable[[Any, Any], Any]) -> None:
        super().__init__(type, garbage)
        self._fn = fn
        # Set if the function gave what the heap cannot hold: all states, as objects.
        self.escaped: list[Any] | None = None

    def add(self, rows: Grouped, values: Any) -> None:
        self._presence.mark(rows)
        touched, places = np.unique(rows.groups, return_inverse=True)
        states = columns.to_list(self._take(touched[touched < rows.before]))
        accumulate.fold_objects(
            states, places.astype(np.uint32), columns.to_list(values), self._fn, None
        )
        packed = columns.pack(states)
        if not isinstance(packed, list) and packed.type == self._type:
            self._heap.store(touched, packed)
            return
        self.escaped = columns.to_list(self.results(0, rows.size))
        for group, state in zip(touched.tolist(), states, strict=True):
            self.escaped[group] = state
