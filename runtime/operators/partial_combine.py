"""Aggregates each batch by itself, ahead of a merge."""

from collections.abc import Iterator

import numpy as np

from mrgraph.data import keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.lowering.rules import combine as physical
from mrgraph.runtime.algorithms.combining import aggregate_batch, sorted_runs
from mrgraph.runtime.operators.base import Operator

# After a batch with more groups for each row than this, the next few batches are not grouped.
_MAX_GROUPS_PER_ROW = 0.7
_UNGROUPED_BATCHES = 8


class PartialCombine(Operator[physical.PartialCombine]):
    takes_encoded = True
    _batches_to_skip = 0

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        self._batches_to_skip -= 1
        if batch.rows and self._batches_to_skip < 0:
            try:
                aggregated = self._aggregated(batch, *self._groups(batch))
            except OverflowError:
                pass  # The merge may yet drop these rows, or later ones may bring a sum back.
            else:
                if aggregated.rows > _MAX_GROUPS_PER_ROW * batch.rows:
                    self._batches_to_skip = _UNGROUPED_BATCHES
                yield aggregated
                return
        rows = np.arange(batch.rows, dtype=np.uint32)
        yield self._aggregated(batch, rows, rows)

    def _groups(self, batch: Batch) -> tuple[Rows, Rows]:
        """Returns each row's group number, and the first row of each group."""
        key_columns = list(batch.select(self.op.keys).plain().columns.values())
        return sorted_runs(key_columns) or keys.KeyIndex().insert(key_columns)

    def _aggregated(self, batch: Batch, groups: Rows, first_rows: Rows) -> Batch:
        op, garbage = self.op, self.env.settings.garbage
        accumulators = [aggregate.accumulator(garbage) for _, aggregate in op.aggregates]
        return aggregate_batch(
            batch, op.keys, op.aggregates, accumulators, groups, first_rows, final=True
        )
