"""Runs the operators that keep the first `k` rows of each group.

Every step keeps a group's rows in their input order, so ties are broken as a stable sort would.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mrgraph.data import keys
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import NO_ROW
from mrgraph.functions.accumulators.top_rows import TopRows
from mrgraph.lowering.rules import sort as physical
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.sorting import sorted_batches
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import MemoryReservation, Spool
from mrgraph.runtime.operators.base import Operator

# If pruning keeps more than this share of the rows, it costs more than it saves.
_MAX_KEPT_SHARE = 0.7
# It is then skipped for this many times the number of rows that filled the table.
_BYPASS_FACTOR = 16
# Repeated splitting never separates keys with equal hashes, so its depth is limited.
_MAX_SPLIT_DEPTH = 24
# The assumed memory for a row of a new group, apart from its columns.
_BYTES_PER_ROW = 128


class _TopTable:
    """The first rows of groups in memory, and the index of their keys."""

    def __init__(self, op: physical.PerGroup, env: Environment) -> None:
        self._op, self._batch_bytes = op, env.batch_bytes
        self.reservation = MemoryReservation(env.budget)
        self.clear()

    def clear(self) -> None:
        self._index, self._top = keys.KeyIndex(), TopRows(self._op.k, self._op.by)
        self.rows_seen = 0
        self.reservation.release()

    def pieces(self, batch: Batch, limit: int) -> Iterable[Batch]:
        """Slices a batch so that no piece can overfill the table by much."""
        max_rows = min(max(limit // (4 * _BYTES_PER_ROW), 1), BATCH_ROWS)
        return batch.pieces(limit // 16, max_rows) if batch.rows else ()

    def add(self, batch: Batch) -> None:
        groups, _ = self._index.insert([batch[name] for name in self._op.per])
        self._top.add(groups, len(self._index), batch)
        self.rows_seen += batch.rows
        self.reservation.resize(self._top.nbytes + self._index.peak_nbytes_after(batch.rows))

    def drain(self, *, in_order: bool = False) -> Iterator[Batch]:
        """Empties the table. With `in_order`, each group's rows are together and sorted."""
        if held := self._top.rows():
            batch, groups = held
            order = self._top.sort_order(batch, groups) if in_order else None
            start = 0
            for piece in batch.pieces(self._batch_bytes):
                rows = slice(start, start := start + piece.rows)
                yield piece if order is None else batch.take(order[rows])
        self.clear()


class PruneGroups(Operator[physical.PruneGroups]):
    """Drops rows that cannot be among their group's first `k`, in a table of bounded size."""

    def __init__(self, op: physical.PruneGroups, env: Environment) -> None:
        super().__init__(op, env)
        self._table = _TopTable(op, env)
        self._rows_to_bypass = 0

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        table = self._table
        if not batch.rows or self._rows_to_bypass > 0:
            self._rows_to_bypass -= batch.rows
            yield batch
            return
        limit = min(self.env.buffer, partitions.memory_limit(table.reservation))
        for piece in table.pieces(batch, limit):
            if self._rows_to_bypass > 0:
                self._rows_to_bypass -= piece.rows
                yield piece
                continue
            table.add(piece)
            if table.reservation.size > limit:
                rows_seen, rows_kept = table.rows_seen, 0
                for kept in table.drain():
                    rows_kept += kept.rows
                    yield kept
                if rows_kept > _MAX_KEPT_SHARE * rows_seen:
                    self._rows_to_bypass = _BYPASS_FACTOR * rows_seen

    def finish(self) -> Iterable[Batch]:
        return self._table.drain()

    def close(self) -> None:
        self._table.clear()


class TopKPerGroup(Operator[physical.TopKPerGroup]):
    """Yields the first `k` rows of each group, together and in sorted order.

    If they exceed the memory limit, they are partitioned into spools by the hash of their key.
    `finish` takes each partition in turn, and sorts one with a single group on disk.
    """

    def __init__(self, op: physical.TopKPerGroup, env: Environment) -> None:
        super().__init__(op, env)
        self._table = _TopTable(op, env)
        self._splitter: partitions.Splitter | None = None
        self._schema_batch: Batch | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema_batch = self._schema_batch or batch.take(np.empty(0, np.uint32))
        self._add(batch, salt=1)
        return ()

    def _add(self, batch: Batch, salt: int) -> None:
        table = self._table
        limit = partitions.memory_limit(table.reservation)
        for piece in table.pieces(batch, limit):
            table.add(piece)
            if table.reservation.size > limit and salt <= _MAX_SPLIT_DEPTH:
                self._spill(salt)

    def _spill(self, salt: int) -> None:
        if not self._splitter:
            budget, per = self.env.budget, self.op.per
            overhead = self._schema_batch.overhead if self._schema_batch else 0
            count = max(partitions.max_fan_out(budget, overhead) // 4, 4)
            self._splitter = partitions.Splitter(
                count, lambda rows: keys.buckets([rows[name] for name in per], count, salt), budget
            )
        for batch in self._table.drain():
            self._splitter.add(batch)

    def finish(self) -> Iterator[Batch]:
        if self._schema_batch and not (self._splitter or self._table.rows_seen):
            yield self._schema_batch
        # The partitions that remain, each with the salt for its next split.
        pending: list[tuple[Spool, int]] = []
        salt = 1
        while True:
            if self._splitter:
                self._spill(salt)
                pending += [(part, salt + 1) for part in self._splitter.finish() if part.rows]
                self._splitter = None
            yield from self._table.drain(in_order=True)
            if not pending:
                return
            part, salt = pending.pop()
            if self._has_one_group(part):
                yield from self._first_sorted_rows(part)
            else:
                for batch in partitions.coalesced(part, self.env.batch_bytes):
                    self._add(batch, salt)

    def _has_one_group(self, spool: Spool) -> bool:
        index, per = keys.KeyIndex(), self.op.per
        index.insert([spool[0][name][:1] for name in per])
        return not any(NO_ROW in index.find([batch[name] for name in per]) for batch in spool)

    def _first_sorted_rows(self, spool: Spool) -> Iterator[Batch]:
        remaining = self.op.k
        for batch in sorted_batches(spool, CanonicalOrder(self.op.by), self.env.budget):
            yield batch.slice(0, remaining)
            if (remaining := remaining - batch.rows) <= 0:
                return

    def close(self) -> None:
        self._table.clear()
        self._splitter = None
