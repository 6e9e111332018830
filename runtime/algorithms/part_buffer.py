"""Holds rows that are bound for many parts, until each part's share is worth storing.

Taking each part's rows from one large batch would need a copy of it, and would miss the CPU cache
for every value. So each small batch is ordered by part as it arrives, which makes it a *run*, and a
part's rows are later copied from all the runs in ranges.
"""

from collections.abc import Iterator

import numpy as np

from mrgraph._kernels.packing import Runs
from mrgraph.data import keys
from mrgraph.data.batch import COLUMN_OVERHEAD_BYTES, Batch
from mrgraph.data.columns import Rows
from mrgraph.runtime.memory.packed import FlatColumns, PackedRows


class PartBuffer:
    """Batches that have the same flat columns, with the part of each of their rows."""

    def __init__(self, columns: FlatColumns, count: int) -> None:
        self.columns, self._count = columns, count
        self._clear()

    def _clear(self) -> None:
        self._runs = Runs(self.columns.widths, self._count)
        self.nbytes = self._run_count = 0
        # The bounds that the parts would have if all runs were one.
        self._bounds = np.zeros(self._count + 1, np.int64)

    def add(self, batch: Batch, part_numbers: Rows) -> None:
        order, bounds = keys.group_rows(part_numbers, self._count)
        self._runs.add(list(batch.take(order).columns.values()), bounds)
        self._run_count += 1
        self._bounds += bounds
        self.nbytes += batch.nbytes + bounds.nbytes + len(batch.columns) * COLUMN_OVERHEAD_BYTES

    def drain(self, max_bytes: int) -> Iterator[tuple[int, PackedRows]]:
        """Empties the buffer, and yields each part's number and rows, in their input order.

        A part comes in several pieces if it has more than about `max_bytes`.
        """
        max_rows = int(self._bounds[-1]) * max_bytes // max(self.nbytes, 1)
        for part in np.flatnonzero(np.diff(self._bounds)).tolist():
            run = 0
            while run < self._run_count:
                block, rows, nbytes, run = self._runs.pack(part, run, max_rows)
                yield part, PackedRows(self.columns, rows, nbytes, block)
        self._clear()
