"""Runs the operators for sorting and top-k. All of them keep equal keys in their input order.

`lowering/rules/sort.py` describes how they form a sample sort. A row's *position* is its rank and
its row number on that rank, packed into one integer. Positions break ties between equal keys.
"""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np

from mrgraph.data.batch import Batch, concat
from mrgraph.lowering.rules import sort as physical
from mrgraph.runtime.algorithms.ordering import CanonicalOrder, Order, PythonOrder, Search
from mrgraph.runtime.algorithms.shuffling import scatter
from mrgraph.runtime.algorithms.sorting import Sample, sorted_batches
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader

OrderingT = TypeVar("OrderingT", bound=physical.Ordering)

# A position has the row number in this many low bits, and the rank in the bits above.
_ROW_BITS = 40
_NO_ROWS = np.empty(0, np.uint32)
# Top-k does not sort and prune fewer rows than this, unless they take much memory.
_MIN_ROWS_TO_PRUNE = 2048


def _order(op: physical.Ordering) -> Order:
    return PythonOrder(*op.by[0]) if op.as_python else CanonicalOrder(op.by)


class _Sorter(Operator[OrderingT], Generic[OrderingT]):
    """The base class that spools its input and sorts it within the memory budget."""

    def __init__(self, op: OrderingT, env: Environment) -> None:
        super().__init__(op, env)
        self._order = _order(op)
        self._spool = Spool(env.budget)
        # An empty batch with the input's column types. It is the output if there are no rows.
        self._schema_batch: Batch | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema_batch = self._schema_batch or batch.take(_NO_ROWS)
        if batch.rows:
            self._add(batch)
        return ()

    def _add(self, batch: Batch) -> None:
        self._spool.add(batch)

    def _sorted(self) -> Iterator[Batch]:
        if self._schema_batch and not self._spool.rows:
            yield self._schema_batch
        yield from sorted_batches(self._spool, self._order, self.env.budget)

    def close(self) -> None:
        self._spool.clear()


class Sort(_Sorter[physical.Sort]):
    """Yields this rank's rows in sorted order."""

    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0:
            self.counts["sorts"] = 1
        return self._sorted()


class TopK(_Sorter[physical.TopK]):
    """Yields this rank's first `k` rows in sorted order.

    Whenever it has about `2 * k` rows, it prunes them to the first `k`. It then accepts only rows
    that sort before the last row that it kept.
    """

    _search_cutoff: Search | None = None

    def _add(self, batch: Batch) -> None:
        k = self.op.k
        if not k:
            return
        if self._search_cutoff:
            _, right = self._search_cutoff(batch)
            batch = batch.take(np.flatnonzero(right == 0).astype(np.uint32))
        if batch.rows:
            self._spool.add(batch)
        is_large = self._spool.nbytes > self.env.batch_bytes
        if self._spool.rows >= max(2 * k, 0 if is_large else _MIN_ROWS_TO_PRUNE):
            kept = Spool(self.env.budget)
            for top_rows in self.finish():
                kept.add(top_rows)
            self._spool = kept
            self._search_cutoff = self._order.search(
                top_rows.slice(top_rows.rows - 1, top_rows.rows)
            )

    def finish(self) -> Iterator[Batch]:
        remaining = self.op.k
        for batch in self._sorted():
            if batch.rows >= remaining:
                yield batch.take(np.arange(remaining, dtype=np.uint32))
                return
            remaining -= batch.rows
            yield batch


class SampleKeys(Operator[physical.SampleKeys]):
    """Yields one record: this rank's sampled keys, their positions, and its total row count."""

    def __init__(self, op: physical.SampleKeys, env: Environment) -> None:
        super().__init__(op, env)
        self._sample = Sample(op.rows, env.budget.memory // 16 // env.ranks, env.rank)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            self._sample.add(batch.select(name for name, _ in self.op.by))
        return ()

    def finish(self) -> Iterator[Batch]:
        if (sample := self._sample).rows_seen:
            positions = sample.positions + (self.env.rank << _ROW_BITS)
            yield Batch.of_records([(sample.rows.columns, positions, sample.rows_seen)])


class ChooseBounds(StatisticsReader[physical.ChooseBounds]):
    """Yields one record: the keys and positions that split all rows evenly among the ranks."""

    def finish(self) -> Iterator[Batch]:
        if not self.statistics[0]:
            return
        samples, positions, totals = zip(*self.statistics[0], strict=True)
        sizes = [len(rank_positions) for rank_positions in positions]
        keys = concat([Batch(sample) for sample in samples])
        sorted_rows = _order(self.op).argsort(keys)
        # Each sampled key is weighted by the number of rows that it represents on its rank.
        weights = np.repeat(np.divide(totals, sizes), sizes)[sorted_rows]
        cumulative_rows = np.cumsum(weights) - weights / 2
        targets = np.arange(1, self.env.ranks) * sum(totals) / self.env.ranks
        chosen = sorted_rows[np.searchsorted(cumulative_rows, targets).clip(max=keys.rows - 1)]
        yield Batch.of_records([(keys.take(chosen).columns, np.concatenate(positions)[chosen])])


class RangePartition(Operator[physical.RangePartition]):
    """Addresses each row from port 0 to a rank, by the bounds that arrive first at port 1."""

    _rows_seen = 0

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if not batch.rows:
            return [batch] if port == 0 else ()
        if port == 0:
            return self._partition(batch)
        ((keys, positions),) = batch.records()
        self._search = _order(self.op).search(Batch(keys))
        # Ties are broken by a second search. Each bound is packed into one integer from the index
        # of the first bound with the same key, and the number of the first row on this rank that is
        # not before the bound's position.
        first_equal = self._search(Batch(keys))[0].astype(np.int64)
        rows = (positions - (self.env.rank << _ROW_BITS)).clip(0, (1 << _ROW_BITS) - 1)
        self._packed_bounds = first_equal << _ROW_BITS | rows
        return ()

    def _partition(self, batch: Batch) -> Iterable[Batch]:
        """Splits a batch by destination. A row's rank is the number of bounds at or before it."""
        destinations, right = self._search(batch)
        tied = np.flatnonzero(right > destinations)
        packed_rows = destinations[tied].astype(np.int64) << _ROW_BITS | tied + self._rows_seen
        destinations[tied] = np.searchsorted(self._packed_bounds, packed_rows, "right")
        self._rows_seen += batch.rows
        return scatter(batch, destinations, self.env.ranks)
