"""The accumulator that counts rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import accumulate
from mrgraph.data import columns
from mrgraph.data.columns import Rows
from mrgraph.functions.accumulators.base import Accumulator, RowGroups, StateArray

# The 64-bit counts of this many groups stay in the CPU cache.
_MAX_CACHED_GROUPS = 1 << 15


class Counts(Accumulator):
    """Counts each group's rows, or its non-null values if it is given a column.

    A count is the sum of two parts. Once there are many groups, rows are counted in a byte, which
    carries into the 64-bit part. Common keys tend to appear early, so most groups never need that.
    """

    def __init__(self) -> None:
        self._totals, self._low_bytes = StateArray(np.int64, [0]), StateArray(np.uint8, [0])
        self._group_count = 0

    @property
    def nbytes(self) -> int:
        """Includes a 64-bit part for every group, because any group may carry in the next batch."""
        return self._low_bytes.nbytes + max(self._totals.nbytes, 8 * self._group_count)

    def add(self, rows: RowGroups, values: Any) -> None:
        if values is not None:
            rows, _ = rows.without_nulls(values)
        self._group_count = count = rows.group_count
        if count == 1:
            self._totals.flat(1)[0] += len(rows.groups)
        elif count <= _MAX_CACHED_GROUPS:
            accumulate.count(self._totals.flat(count), rows.groups)
        else:
            wrapped = accumulate.count_low_bytes(self._low_bytes.flat(count), rows.groups)
            self._carry(wrapped, np.full(len(wrapped), 256, np.int64))

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        self._group_count = count = rows.group_count
        counts = columns.numpy_view(states[0])
        if count <= _MAX_CACHED_GROUPS:
            accumulate.add_integers(self._totals.flat(count), rows.groups, counts)
        else:
            self._carry(*accumulate.add_low_bytes(self._low_bytes.flat(count), rows.groups, counts))

    def _carry(self, groups: Rows, amounts: NDArray[np.int64]) -> None:
        if len(groups):
            accumulate.add_integers(self._totals.flat(int(groups.max()) + 1), groups, amounts)

    def results(self, start: int, stop: int) -> pa.Array:
        if not len(self._low_bytes):
            counts = self._totals.flat(stop, start)
        else:
            counts = self._low_bytes.flat(stop, start).astype(np.int64)
            totals = self._totals.flat(min(stop, len(self._totals)), start)
            counts[: len(totals)] += totals
        return columns.from_buffers(pa.int64(), stop - start, counts)
