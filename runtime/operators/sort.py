"""The operators of sorting and top-k. All keep equal keys in the order in which they came."""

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

# A position is a rank, and in these low bits a row number there.
_ROW_BITS = 40
_NO_ROWS = np.empty(0, np.uint32)
# Fewer rows than this are not worth a sort.
_LEAST_PRUNED_ROWS = 2048


def _order(op: physical.Ordering) -> Order:
    return PythonOrder(*op.by[0]) if op.as_python else CanonicalOrder(op.by)


class _Sorter(Operator[OrderingT], Generic[OrderingT]):
    def __init__(self, op: OrderingT, env: Environment) -> None:
        super().__init__(op, env)
        self._order = _order(op)
        self._spool = Spool(env.budget)
        self._types: Batch | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._types = self._types or batch.take(_NO_ROWS)
        if batch.rows:
            self._add(batch)
        return ()

    def _add(self, batch: Batch) -> None:
        self._spool.add(batch)

    def _sorted(self) -> Iterator[Batch]:
        if self._types and not self._spool.rows:
            yield self._types
        yield from sorted_batches(self._spool, self._order, self.env.budget)

    def close(self) -> None:
        self._spool.clear()


class Sort(_Sorter[physical.Sort]):
    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0:
            self.counts["sorts"] = 1
        return self._sorted()


class TopK(_Sorter[physical.TopK]):
    """Holds about `2k` rows, and lets in only those that beat the `k`-th at the last pruning."""

    _against_last: Search | None = None

    def _add(self, batch: Batch) -> None:
        k = self.op.k
        if not k:
            return
        if self._against_last:
            _, through = self._against_last(batch)
            batch = batch.take(np.flatnonzero(through == 0).astype(np.uint32))
        if batch.rows:
            self._spool.add(batch)
        is_large = self._spool.nbytes > self.env.batch_bytes
        if self._spool.rows >= max(2 * k, 0 if is_large else _LEAST_PRUNED_ROWS):
            kept = Spool(self.env.budget)
            for best in self.finish():
                kept.add(best)
            self._spool = kept
            self._against_last = self._order.search(best.slice(best.rows - 1, best.rows))

    def finish(self) -> Iterator[Batch]:
        wanted = self.op.k
        for batch in self._sorted():
            if batch.rows >= wanted:
                yield batch.take(np.arange(wanted, dtype=np.uint32))
                return
            wanted -= batch.rows
            yield batch


class SampleKeys(Operator[physical.SampleKeys]):
    def __init__(self, op: physical.SampleKeys, env: Environment) -> None:
        super().__init__(op, env)
        self._sample = Sample(op.rows, env.budget.memory // 16 // env.ranks, env.rank)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if batch.rows:
            self._sample.add(batch.select(name for name, _ in self.op.by))
        return ()

    def finish(self) -> Iterator[Batch]:
        if (sample := self._sample).seen:
            positions = sample.positions + (self.env.rank << _ROW_BITS)
            yield Batch.of_records([(sample.rows.columns, positions, sample.seen)])


class ChooseBounds(StatisticsReader[physical.ChooseBounds]):
    def finish(self) -> Iterator[Batch]:
        if not self.statistics[0]:
            return
        samples, positions, totals = zip(*self.statistics[0], strict=True)
        sizes = [len(some) for some in positions]
        keys = concat([Batch(sample) for sample in samples])
        arranged = _order(self.op).arrange(keys)
        weights = np.repeat(np.divide(totals, sizes), sizes)[arranged]
        reached = np.cumsum(weights) - weights / 2
        targets = np.arange(1, self.env.ranks) * sum(totals) / self.env.ranks
        chosen = arranged[np.searchsorted(reached, targets).clip(max=keys.rows - 1)]
        yield Batch.of_records([(keys.take(chosen).columns, np.concatenate(positions)[chosen])])


class RangePartition(Operator[physical.RangePartition]):
    _seen = 0

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if not batch.rows:
            return [batch] if port == 0 else ()
        if port == 0:
            return self._cut(batch)
        ((keys, positions),) = batch.records()
        self._search = _order(self.op).search(Batch(keys))
        # For each bound: the first bound with its key, and the first row here that lies past it.
        firsts = self._search(Batch(keys))[0].astype(np.int64)
        rows = (positions - (self.env.rank << _ROW_BITS)).clip(0, (1 << _ROW_BITS) - 1)
        self._cuts = firsts << _ROW_BITS | rows
        return ()

    def _cut(self, batch: Batch) -> Iterable[Batch]:
        below, through = self._search(batch)
        tied = np.flatnonzero(through > below)
        places = below[tied].astype(np.int64) << _ROW_BITS | tied + self._seen
        below[tied] = np.searchsorted(self._cuts, places, "right")
        self._seen += batch.rows
        return scatter(batch, below, self.env.ranks)
