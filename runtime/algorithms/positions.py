"""Row positions, by which results find their way back to the rows that they belong to.

A position is a rank and a row number on that rank, packed into one int64.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.lowering.rules.row_order import POSITION
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.sorting import sorted_batches
from mrgraph.runtime.memory.budget import Budget, Spool

_ROW_BITS = 40
# This many rows can be put in their places within the CPU cache.
_ROWS_PER_PART = 1 << 16


def positions(rank: int, first_row: int, rows: int) -> pa.Array:
    """Returns the positions of consecutive rows."""
    start = (rank << _ROW_BITS) + first_row
    return columns.from_numbers(np.arange(start, start + rows, dtype=np.int64))


def ranks_of(batch: Batch) -> Rows:
    ranks: Rows = (columns.numpy_view(batch[POSITION]) >> _ROW_BITS).astype(np.uint32)
    return ranks


class _PositionOrder(CanonicalOrder):
    """Any range of one rank's positions is complete, so each row's place follows from its own."""

    def argsort(self, batch: Batch) -> Rows:
        values = columns.numpy_view(batch[POSITION])
        if not batch.rows or values.max() - (first := values.min()) >= batch.rows:
            return super().argsort(batch)  # The sort has only sampled the rows.
        order = np.empty(batch.rows, np.uint32)
        order[values - first] = np.arange(batch.rows, dtype=np.uint32)
        return order


def in_position_order(spool: Spool, budget: Budget) -> Iterator[Batch]:
    """Empties a spool that has each of one rank's positions once, and yields its rows in order."""
    count = min(spool.rows // _ROWS_PER_PART, partitions.max_fan_out(budget, spool.batch_overhead))
    part_bits = (spool.rows // max(count, 1)).bit_length()

    def part_of(batch: Batch) -> Rows:
        rows = columns.numpy_view(batch[POSITION]) & ((1 << _ROW_BITS) - 1)
        parts: Rows = (rows >> part_bits).astype(np.uint32)
        return parts

    for part in partitions.split(spool, count, part_of, budget) if count > 2 else [spool]:
        for batch in sorted_batches(part, _PositionOrder([(POSITION, False)]), budget):
            yield batch.without(POSITION)
