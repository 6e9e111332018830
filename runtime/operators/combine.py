"""Runs the two sides of an aggregation: `Combiner` before the shuffle and `Combine` after it.

Both keep their groups in an `AggregationTable`. A batch between them holds either input rows or
*states*, which are partial aggregates. A key's *owner* is the rank that the key is partitioned to.
"""

import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from mrgraph.data import keys, tables
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows, numpy_view
from mrgraph.ir.aggregates import Builtin
from mrgraph.lowering.physical.relays import relays_of_host
from mrgraph.lowering.rules import combine as physical
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.combining import (
    BYTES_PER_GROUP,
    AggregationTable,
    aggregate_batch,
    sorted_runs,
)
from mrgraph.runtime.algorithms.shuffling import owner_ranks, scatter
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.jit.tiered_fold import Accumulators
from mrgraph.runtime.memory.budget import MemoryReservation, Spool
from mrgraph.runtime.operators.base import Operator

# With more groups per input row than this, pre-aggregation costs more than it saves.
_MAX_GROUPS_PER_ROW = 0.8
# The combiner is then bypassed for this many times the number of rows that filled its table.
_BYPASS_FACTOR = 16
# The miss rate of a full table is checked each time that the misses reach this fraction of its
# number of keys. The table is flushed after the maximum number of checks, whatever the rate.
_CHECK_INTERVAL_FRACTION = 1 / 8
_MAX_CHECKS = 512
# In a smaller batch, rising keys may be chance.
_MIN_SORTED_ROWS = 1024
# Repeated splitting never separates keys with equal hashes, so its depth is limited.
_MAX_SPLIT_DEPTH = 24


class _MissRateMonitor:
    """Decides whether to keep the keys of a full table, or to flush the table and refill it.

    A *miss* is a row whose key is not in the table, and which is therefore sent uncombined. Keeping
    the keys is better while there are no more misses per row than there were new groups per row
    when the table was filled.
    """

    def __init__(self, table: AggregationTable) -> None:
        self._max_miss_rate = table.groups / table.rows
        self._misses_per_check = table.groups * _CHECK_INTERVAL_FRACTION
        self._rows = self._misses = self._checks = 0

    def should_keep(self, rows: int, misses: int) -> bool:
        """Records that `misses` of `rows` rows missed, and returns whether to keep the keys."""
        self._rows += rows
        self._misses += misses
        if self._misses < self._misses_per_check:
            return True
        miss_rate = self._misses / self._rows
        self._rows = self._misses = 0
        self._checks += 1
        return miss_rate <= self._max_miss_rate and self._checks < _MAX_CHECKS


class Combiner(Operator[physical.Combiner]):
    """Pre-aggregates rows before the shuffle, in a table that serves as the send buffer.

    In mode "pipeline" the table's memory is limited, and a full table is handled in one of two
    ways. If keys rarely repeated, the table is flushed and the combiner is bypassed for a while.
    Otherwise the table keeps its keys and goes on aggregating their rows, while rows with other
    keys pass through, until `_MissRateMonitor` finds that refilling it would be better.
    Rows that are sorted by an integer key bypass the table, and are aggregated run by run.
    """

    takes_tuple_columns = takes_encoded = True

    def __init__(self, op: physical.Combiner, env: Environment) -> None:
        super().__init__(op, env)
        self._accumulators = Accumulators(op, env)
        self._table: AggregationTable | None = None
        self._reservation = MemoryReservation(env.budget)
        self._aggregate_names = [name for name, _ in op.aggregates]
        value_columns = [name for _, a in op.aggregates for name in a.columns]
        self._input_columns = (
            None if op.keys is None else list(dict.fromkeys([*op.keys, *value_columns]))
        )
        self._rows_to_bypass = 0
        # The last key so far, or None if the keys are not known to rise.
        is_builtin = all(isinstance(aggregate, Builtin) for _, aggregate in op.aggregates)
        self._last_key: float | None = -math.inf if op.tabular and op.keys and is_builtin else None
        # This is set while the table is full and accepts no new keys.
        self._monitor: _MissRateMonitor | None = None

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        op = self.op
        batch = batch if self._input_columns is None else batch.select(self._input_columns)
        if self._table is None:
            self._table = AggregationTable(op.keys, op.aggregates, self._accumulators.new)
            if op.tabular and op.keys != ():
                # The exchange sends the column types of its first batch to all ranks.
                yield batch.slice(0, 0)
        if self._rows_to_bypass > 0 or self._always_bypasses():
            self._rows_to_bypass -= batch.rows
            yield from self._addressed(batch, holds_states=False)
        elif op.mode == "naive":
            self._table.add(batch, self._aggregate_names)
        elif runs := self._runs(batch):
            yield from self._aggregated_runs(batch, *runs)
        elif batch.rows:
            yield from self._combine(self._table, batch)

    def _runs(self, batch: Batch) -> tuple[Rows, Rows] | None:
        """Returns the runs of equal keys, as long as the keys of all large batches have risen."""
        if self._last_key is None or batch.rows < _MIN_SORTED_ROWS:
            return None
        key_columns = [batch[name] for name in self.op.keys or ()]
        runs = sorted_runs(key_columns)
        if runs is None or numpy_view(key_columns[0])[0] < self._last_key:
            self._last_key = None
            return None
        self._last_key = numpy_view(key_columns[0])[-1]
        return runs

    def _aggregated_runs(self, batch: Batch, groups: Rows, first_rows: Rows) -> Iterable[Batch]:
        """Sends a state for each run. A key that has risen never returns, so no table is needed."""
        if len(first_rows) > _MAX_GROUPS_PER_ROW * batch.rows:
            return self._addressed(batch, holds_states=False)
        op = self.op
        accumulators = [self._accumulators.new(aggregate) for _, aggregate in op.aggregates]
        states = aggregate_batch(
            batch, op.keys or (), op.aggregates, accumulators, groups, first_rows, final=False
        )
        return self._addressed(states, holds_states=True)

    def _always_bypasses(self) -> bool:
        """Returns whether pre-aggregation is turned off or cannot save anything.

        Rows that stay on this rank are best aggregated only once, by the receiving side.
        """
        op, partitioning = self.op, self.op.layout.partitioning
        stays_local = self.env.ranks == 1 or bool(
            partitioning and partitioning.unless_broken_by.isdisjoint(self.env.broke_partitioning)
        )
        return op.mode == "off" or (stays_local and op.keys != ())

    def _combine(self, table: AggregationTable, batch: Batch) -> Iterator[Batch]:
        """Adds a batch to the table within its memory limit, and yields what must be sent."""
        memory_limit = min(self.env.buffer, self._reservation.allowance // 2)
        for piece in table.pieces(batch, memory_limit):
            if self._monitor:
                missed = table.add_existing(piece)
                yield from self._addressed(missed, holds_states=False)
                # A full table can still outgrow its limit, because states may grow and other
                # operators may reserve memory.
                fits = table.peak_nbytes_after(0) <= memory_limit
                if not (fits and self._monitor.should_keep(piece.rows, missed.rows)):
                    self._monitor = None
                    yield from self._flush(table, will_refill=True)
                    self.env.full_combiners.discard(self.op)
                continue
            groups_before = table.groups
            table.add(piece, self._aggregate_names)
            self._reservation.resize(table.peak_nbytes_after(0))
            expected_groups = min(piece.rows, 2 * (table.groups - groups_before))
            if table.peak_nbytes_after(expected_groups) <= memory_limit:
                continue
            if table.groups > _MAX_GROUPS_PER_ROW * table.rows:
                self._rows_to_bypass = _BYPASS_FACTOR * table.rows
            elif self.op.keys != ():
                self._monitor = _MissRateMonitor(table)
                self.env.full_combiners.add(self.op)
                continue
            yield from self._flush(table, will_refill=True)

    def finish(self) -> Iterator[Batch]:
        if self._table and self._table.groups:
            yield from self._flush(self._table, will_refill=False)

    def _flush(self, table: AggregationTable, will_refill: bool) -> Iterator[Batch]:
        for states in table.drain(self.env.batch_bytes, will_refill=will_refill):
            yield from self._addressed(states, holds_states=True)

    def _addressed(self, batch: Batch, holds_states: bool) -> Iterable[Batch]:
        """Sets the destinations for aggregation in two levels. Otherwise the exchange sets them.

        States for another host go to a relay on this host. Input rows go directly to their owners.
        """
        partitioning, hosts = self.op.final_partitioning, self.op.hosts
        if partitioning is None:
            return [batch]
        batch = batch.plain()
        ranks = owner_ranks(batch, partitioning, len(hosts))
        if holds_states:
            ranks = np.array(relays_of_host(hosts, self.env.rank), np.uint32)[ranks]
        return scatter(batch, ranks, len(hosts))

    def close(self) -> None:
        self._table = None
        self.env.full_combiners.discard(self.op)
        self._accumulators.close()
        self._reservation.release()


class Combine(Operator[physical.Combine]):
    """Aggregates batches as they arrive, and spills if the groups exceed its memory limit.

    Spilled states are partitioned into spools by the hash of their key. `finish` then aggregates
    each partition in turn, and splits it again with a new salt if it still does not fit. If keys
    rarely repeated in a full table, the next rows bypass it and go straight to the partitions.
    """

    takes_tuple_columns = takes_encoded = True

    def __init__(self, op: physical.Combine, env: Environment) -> None:
        super().__init__(op, env)
        self._accumulators = Accumulators(op, env)
        # The fraction of the results that has been yielded, if it is known.
        self._progress: float | None = None
        self._reservation = MemoryReservation(env.budget)
        # For each port, the names of the aggregates that its rows feed.
        self._aggregates_by_port = [
            [
                name
                for (name, _), input_port in zip(op.aggregates, op.ports, strict=True)
                if input_port == port
            ]
            for port in range(len(op.inputs))
        ]
        is_builtin = all(isinstance(aggregate, Builtin) for _, aggregate in op.aggregates)
        self._may_bypass = is_builtin and len(op.inputs) == 1
        self._start()

    def _start(self, salt: int = 1, fan_out: int | None = None) -> None:
        """Starts an empty table, which spills into `fan_out` partitions by a hash with `salt`."""
        self._table = AggregationTable(self.op.keys, self.op.aggregates, self._accumulators.new)
        self._salt, self._fan_out = salt, fan_out
        self._splitter: partitions.Splitter | None = None
        self._rows_to_bypass = 0

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._add(batch, self._aggregates_by_port[port])
        return ()

    def _add(self, batch: Batch, aggregate_names: Collection[str]) -> None:
        table = self._table
        memory_limit = max(self._reservation.allowance, partitions.memory_limit(self._reservation))
        for piece in table.pieces(batch, memory_limit):
            needed_bytes = table.peak_nbytes_after(piece.rows)
            if needed_bytes > memory_limit and table.groups > 1 and self._salt <= _MAX_SPLIT_DEPTH:
                if self._may_bypass and table.groups > _MAX_GROUPS_PER_ROW * table.rows:
                    self._rows_to_bypass = _BYPASS_FACTOR * table.rows
                self._spill(will_refill=True)
            elif self._rows_to_bypass <= 0:
                self._reservation.resize(needed_bytes)
            # The table is empty while it is bypassed, so each key's states stay in order.
            if self._splitter and self._rows_to_bypass > 0:
                self._rows_to_bypass -= piece.rows
                self._splitter.add(table.ungrouped_states(piece))
            else:
                table.add(piece, aggregate_names)

    def _spill(self, will_refill: bool) -> None:
        """Moves all states from the table to the spill partitions."""
        budget, table, salt = self.env.budget, self._table, self._salt
        count = self._fan_out or max(partitions.max_fan_out(budget, table.batch_overhead) // 2, 4)

        def part_of(states: Batch) -> Rows:
            return keys.buckets([states[name] for name in table.key_names(states)], count, salt)

        self._splitter = self._splitter or partitions.Splitter(count, part_of, budget)
        for states in table.drain(partitions.batch_bytes(budget), will_refill=will_refill):
            self._splitter.add(states)

    def finish(self) -> Iterator[Batch]:
        # The partitions that remain to be aggregated, each with the salt for its next split.
        pending: list[tuple[Spool, int]] = []
        while True:
            if self._splitter:
                self._spill(will_refill=False)
                pending += [(part, self._salt + 1) for part in self._splitter.finish() if part.rows]
            else:
                yield from self._results()
            if not pending:
                return
            part, salt = pending.pop()
            needed_bytes = 2 * part.nbytes + BYTES_PER_GROUP * part.rows
            memory_limit = partitions.memory_limit(self._reservation)
            budget = self.env.budget
            count = partitions.part_count(needed_bytes, memory_limit, budget, part.batch_overhead)
            self._start(salt, max(4, count))
            for states in partitions.coalesced(part, self.env.batch_bytes):
                self._add(states, ())

    def progress(self) -> float | None:
        return self._progress

    def _results(self) -> Iterator[Batch]:
        op, groups, done = self.op, self._table.groups, 0
        for batch in self._table.drain(self.env.batch_bytes, final=op.final, will_refill=False):
            done += batch.rows
            # After a spill, the table has only one partition of the groups.
            self._progress = done / groups if groups and self._salt == 1 else None
            if op.tabular and op.final and op.keys != () and batch.schema is None:
                # A user's aggregate returns Python objects, but a Table needs Arrow columns.
                batch = tables.from_user(batch.columns)
            yield batch

    def close(self) -> None:
        self._start()
        self._accumulators.close()
        self._reservation.release()
