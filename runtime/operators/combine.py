"""The two sides of a combine."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from mrgraph.data import keys, tables
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import Rows
from mrgraph.lowering.physical.relays import relays_of_host
from mrgraph.lowering.rules import combine as physical
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.combining import AggregationTable
from mrgraph.runtime.algorithms.shuffling import owners, scatter
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import MemoryReservation, Spool
from mrgraph.runtime.operators.base import Operator

# Above this many groups for each row, combining costs more than it saves.
_FEW_REPEATS = 0.8
# Rows then pass straight through, for this many times as long as the buffer took to fill.
_PASSING_FILLS = 16
# A full buffer keeps its keys for as long as they serve, while other rows pass. It is judged each
# time that this share of its number of keys has passed, and is emptied after so many judgements.
_JUDGED_SHARE = 1 / 8
_MOST_JUDGEMENTS = 512
# The bytes that a new group may be taken to need, before any has been seen.
_GROUP_BYTES = 64
# Keys whose hashes are equal never part, however often they are split.
_MAX_SPLITS = 24


def _bounded_pieces(batch: Batch, room: int) -> Iterator[Batch]:
    """Pieces that could not overfill a container by much, even if every key were new."""
    return batch.pieces(
        max(room // 8, 1 << 10), max(16, min(BATCH_ROWS, room // (4 * _GROUP_BYTES)))
    )


class _Stay:
    """Tells whether a full buffer's keys still save more than filling it anew would."""

    def __init__(self, table: AggregationTable) -> None:
        self._sent_by_filling = table.groups / table.rows
        self._period = table.groups * _JUDGED_SHARE
        self._rows = self._passed = self._judgements = 0

    def pays(self, rows: int, passed: int) -> bool:
        self._rows += rows
        self._passed += passed
        if self._passed < self._period:
            return True
        sent = self._passed / self._rows
        self._rows = self._passed = 0
        self._judgements += 1
        return sent <= self._sent_by_filling and self._judgements < _MOST_JUDGEMENTS


class Combiner(Operator[physical.Combiner]):
    """The send buffer: repeated keys are combined in place."""

    def __init__(self, op: physical.Combiner, env: Environment) -> None:
        super().__init__(op, env)
        self._table: AggregationTable | None = None
        self._reservation = MemoryReservation(env.budget)
        self._names = [name for name, _ in op.aggregates]
        read = [a.column for _, a in op.aggregates if a.column is not None]
        self._read = None if op.keys is None else list(dict.fromkeys([*op.keys, *read]))
        self._rows_to_pass = 0
        self._stay: _Stay | None = None

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        op = self.op
        batch = batch if self._read is None else batch.select(self._read)
        if self._table is None:
            self._table = AggregationTable(op.keys, op.aggregates, self.env.settings.garbage)
            if op.tabular and op.keys != ():
                yield batch.slice(0, 0)  # An exchange tells all ranks the types of its first batch.
        if self._rows_to_pass > 0 or self._is_useless():
            self._rows_to_pass -= batch.rows
            yield from self._addressed(batch, combined=False)
        elif op.mode == "naive":
            self._table.add(batch, self._names)
        elif batch.rows:
            yield from self._combine(self._table, batch)

    def _is_useless(self) -> bool:
        """Rows that stay on this rank are best combined just once, by the receiving side."""
        op, placed = self.op, self.op.layout.partitioning
        stay = self.env.ranks == 1 or bool(
            placed and placed.unless_broken_by.isdisjoint(self.env.broke_partitioning)
        )
        return op.mode == "off" or (stay and op.keys != ())

    def _combine(self, table: AggregationTable, batch: Batch) -> Iterator[Batch]:
        room = min(self.env.buffer, self._reservation.allowance // 2)
        for piece in _bounded_pieces(batch, room):
            if self._stay:
                others = table.add_known(piece)
                yield from self._addressed(others, combined=False)
                # States may grow, and other operators may want the memory.
                fits = table.nbytes_with(0) <= room
                if not (fits and self._stay.pays(piece.rows, others.rows)):
                    self._stay = None
                    yield from self._flush(table, again=True)
                continue
            before = table.groups
            table.add(piece, self._names)
            self._reservation.resize(table.nbytes_with(0))
            coming = min(piece.rows, 2 * (table.groups - before))
            if table.nbytes_with(coming) <= room:
                continue
            if table.groups > _FEW_REPEATS * table.rows:
                self._rows_to_pass = _PASSING_FILLS * table.rows
            elif self.op.keys != ():
                self._stay = _Stay(table)
                continue
            yield from self._flush(table, again=True)

    def finish(self) -> Iterator[Batch]:
        if self._table and self._table.groups:
            yield from self._flush(self._table, again=False)

    def _flush(self, table: AggregationTable, again: bool) -> Iterator[Batch]:
        for states in table.drain(self.env.batch_bytes, again=again):
            yield from self._addressed(states, combined=True)

    def _addressed(self, batch: Batch, combined: bool) -> Iterable[Batch]:
        """States for another host go by way of a rank on this one. Rows go straight to owners."""
        placement, hosts = self.op.owners, self.op.hosts
        if placement is None:
            return [batch]
        ranks = owners(batch, placement, len(hosts))
        if combined:
            ranks = np.array(relays_of_host(hosts, self.env.rank), np.uint32)[ranks]
        return scatter(batch, ranks, len(hosts))

    def close(self) -> None:
        self._table = None
        self._reservation.resize(0)


class Combine(Operator[physical.Combine]):
    """Combines what arrives at once. Past its memory, it splits states among spools by key."""

    def __init__(self, op: physical.Combine, env: Environment) -> None:
        super().__init__(op, env)
        self._reservation = MemoryReservation(env.budget)
        self._fed = [
            [name for (name, _), at in zip(op.aggregates, op.ports, strict=True) if at == port]
            for port in range(len(op.inputs))
        ]
        self._start()

    def _start(self, salt: int = 1, split: int | None = None) -> None:
        self._table = AggregationTable(self.op.keys, self.op.aggregates, self.env.settings.garbage)
        self._salt, self._split = salt, split or partitions.max_fan_out(self.env.budget) // 2
        self._splitter: partitions.Splitter | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._add(batch, self._fed[port])
        return ()

    def _add(self, batch: Batch, fed: Collection[str]) -> None:
        table, room = (
            self._table,
            max(self._reservation.allowance, partitions.room(self._reservation)),
        )
        for piece in _bounded_pieces(batch, room):
            needed = table.nbytes_with(piece.rows)
            if needed > room and table.groups > 1 and self._salt <= _MAX_SPLITS:
                self._spill(again=True)
            else:
                self._reservation.resize(needed)
            table.add(piece, fed)

    def _spill(self, again: bool) -> None:
        budget, table, count, salt = self.env.budget, self._table, self._split, self._salt

        def part_of(states: Batch) -> Rows:
            return keys.buckets([states[name] for name in table.key_names(states)], count, salt)

        self._splitter = self._splitter or partitions.Splitter(count, part_of, budget)
        for states in table.drain(partitions.batch_bytes(budget), again=again):
            self._splitter.add(states)

    def finish(self) -> Iterator[Batch]:
        waiting: list[tuple[Spool, int]] = []
        while True:
            if self._splitter:
                self._spill(again=False)
                waiting += [(part, self._salt + 1) for part in self._splitter.finish() if part.rows]
            else:
                yield from self._results()
            if not waiting:
                return
            part, salt = waiting.pop()
            needed, room = (
                2 * part.nbytes + _GROUP_BYTES * part.rows,
                partitions.room(self._reservation),
            )
            self._start(salt, max(4, partitions.part_count(needed, room, self.env.budget)))
            for states in partitions.coalesced(part, self.env.batch_bytes):
                self._add(states, ())

    def _results(self) -> Iterator[Batch]:
        op = self.op
        for batch in self._table.drain(self.env.batch_bytes, final=op.final, again=False):
            if op.tabular and op.final and op.keys != () and batch.schema is None:
                batch = tables.from_user(batch.columns)  # A user's aggregate gives objects.
            yield batch

    def close(self) -> None:
        self._start()
        self._reservation.resize(0)
