"""The runtime operators of a merge.

`lowering.physical.merge` describes each operator's inputs and output, and `lowering.rules.merge`
shows how they are connected. The algorithms are in `runtime.algorithms.joining`.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mrgraph.data import categories, columns
from mrgraph.data.batch import Batch
from mrgraph.data.narrow import NarrowIntegers
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.lowering.cost.grid import Load, choose_grid
from mrgraph.lowering.cost.joins import format_size, side_to_broadcast, transfer_cost
from mrgraph.lowering.physical import merge as physical
from mrgraph.runtime.algorithms.joining.hot_keys import HashRouting, find_hot_keys
from mrgraph.runtime.algorithms.joining.local import LocalJoin
from mrgraph.runtime.algorithms.joining.probing import BuildSide
from mrgraph.runtime.algorithms.joining.ranges import plan_range_routing
from mrgraph.runtime.algorithms.joining.routing import (
    BroadcastRouting,
    GridRouting,
    Routing,
    Sender,
)
from mrgraph.runtime.algorithms.joining.side_statistics import RankStatistics, SideStatistics
from mrgraph.runtime.algorithms.joining.sort_merge import sort_merge_join
from mrgraph.runtime.algorithms.joining.spec import MATCHED_IDS, ROW_ID, JoinSpec
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.shuffling import scatter, shuffle_coalescer
from mrgraph.runtime.algorithms.sorting import Sample, sorted_batches
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.exchange import Exchange
from mrgraph.runtime.operators.statistics_reader import StatisticsReader

# A row id holds the row's position on its rank in this many low bits, and the rank above them.
_ROW_BITS = 40
_BUCKETS_PER_RANK = 128
# The cost of testing one pair, expressed as bytes moved.
_PAIR_COST = 8


class _Choice(NamedTuple):
    """The record that `ChooseRouting` yields."""

    routing: Routing
    # The schema of each side, which a rank without rows may not otherwise know.
    schemas: list[Any]


class Join(Operator[physical.Join]):
    """Joins the rows on this rank.

    Input is collected in spools, which spill to disk, and joined in `finish`. A streamed side
    instead probes the build side batch by batch, provided that the build side fits in memory.
    """

    takes_encoded = True

    def __init__(self, op: physical.Join, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in SIDES]
        self._schemas: list[Any] = [None, None]
        self._routing: Routing | None = None
        self._local: LocalJoin | None = None
        self._build_side: BuildSide | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port not in SIDES:
            ((self._routing, self._schemas),) = batch.records()
            return ()
        # Only a broadcast side stays narrow, since every rank holds all of it.
        if not any(isinstance(column, NarrowIntegers) for column in batch.columns.values()):
            batch = batch.plain()
        if self._schemas[port] is None:
            self._schemas[port] = batch.schema
        if not batch.rows:
            return ()
        self.counts[("left_rows", "right_rows")[port]] += batch.rows
        if port == self.op.streamed:
            return self._stream(port, batch)
        self._spools[port].add(batch)
        return ()

    def _local_join(self) -> LocalJoin:
        """Returns the local join, which is created on first use, when the schemas have arrived."""
        if self._local is None:
            spec = JoinSpec(self.op.merge, self._schemas, self.op.has_row_ids)
            if self._routing:
                spec.replicated_keys = [self._routing.replicated_keys(side) for side in SIDES]
            self._local = LocalJoin(spec, self.env.budget)
        return self._local

    def _stream(self, side: int, batch: Batch) -> Iterator[Batch]:
        """Probes with a batch of the streamed side, or spools it if the build side is too large."""
        is_first, local, build_rows = (
            self._local is None,
            self._local_join(),
            self._spools[1 - side],
        )
        if is_first and build_rows.rows and local.fits(build_rows):
            self._build_side = local.build(1 - side, build_rows)
        if self._build_side:
            for piece in batch.pieces(local.batch_bytes):
                yield from self._build_side.join(piece)
        elif build_rows.rows:
            self._spools[side].add(batch)
        else:
            yield from local.unmatched(side, [batch])

    def finish(self) -> Iterator[Batch]:
        op, streamed = self.op, self.op.streamed
        if op.merge.tabular and streamed is not None and self._schemas[streamed] is None:
            # This rank has no probe rows and no schema for them. Other ranks may know the types, so
            # it must not guess them unless it has build rows to emit.
            emits_build_rows = (
                op.merge.emits_by_match(1 - streamed) and not op.has_row_ids[1 - streamed]
            )
            if not emits_build_rows:
                return
        local = self._local_join()
        if self._build_side:
            yield from self._build_side.emit_by_match()
        elif op.method == "sort":
            yield from self._in_table_order(
                sort_merge_join(local, [self._sorted(side) for side in SIDES])
            )
        else:
            yield from local.join(self._spools)
        yield from local.spec.empty_output()

    def _sorted(self, side: int) -> Iterator[Batch]:
        """Returns one side's rows in key order, and sorts them only if necessary."""
        if (
            self.op.in_order[side]
            and self.op.order_broken_by[side] not in self.env.broke_partitioning
            and not self._has_category_keys(side)
        ):
            return self._spools[side].drain()
        if self.env.rank == 0:
            self.counts["sorts"] += 1
        order = CanonicalOrder([(name, False) for name in self.op.merge.keys[side]], by_value=True)
        return sorted_batches(self._spools[side], order, self.env.budget)

    def _has_category_keys(self, side: int) -> bool:
        """Returns whether a Table's order on these keys differs from the order of their values."""
        spec = self._local_join().spec
        names = spec.merge.keys[side] if spec.merge.tabular else ()
        return any(categories.are_in(spec.schemas[side].field(name).type) for name in names)

    def _in_table_order(self, joined: Iterator[Batch]) -> Iterator[Batch]:
        """Sorts the output again if the plan counts on an order that ordered categories change."""
        if not (self.op.layout.order and self._has_category_keys(LEFT)):
            return joined
        spool = Spool(self.env.budget)
        for batch in joined:
            spool.add(batch)
        # Categories of unknown order cannot be sorted by, so nothing counts on their order.
        keys = self._local_join().spec.schemas[LEFT].field
        is_known = not any(categories.lacks_order(keys(n).type) for n in self.op.merge.keys[LEFT])
        order = CanonicalOrder(self.op.layout.order, by_value=not is_known)
        return sorted_batches(spool, order, self.env.budget)

    def close(self) -> None:
        self._local = self._build_side = None
        for spool in self._spools:
            spool.clear()


class MeasureSide(Operator[physical.MeasureSide]):
    """Counts one side's rows and bytes on this rank, and samples its keys."""

    def __init__(self, op: physical.MeasureSide, env: Environment) -> None:
        super().__init__(op, env)
        self._sample = Sample(op.rows, env.budget.memory // 16 // env.ranks, env.rank)
        self._rows = self._bytes = 0
        self._schema = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema = self._schema or batch.schema
        self._rows += batch.rows
        self._bytes += batch.nbytes
        if batch.rows and self.op.keys:
            self._sample.add(batch.select(self.op.keys))
        return ()

    def finish(self) -> Iterator[Batch]:
        statistics = RankStatistics(
            self._rows, self._bytes, self._schema, self._sample.rows.columns
        )
        yield Batch.of_records([statistics])


class ChooseRouting(StatisticsReader[physical.ChooseRouting]):
    """Chooses the routing from the statistics of all ranks."""

    def finish(self) -> Iterator[Batch]:
        # If the statistics were gathered to the root, the other ranks have none.
        if not self.statistics[LEFT]:
            return
        sides = [SideStatistics.of(self.statistics.pop(side)) for side in SIDES]
        schemas = [statistics.schema for statistics in sides]
        yield Batch.of_records(
            [_Choice(self._choose(JoinSpec(self.op.merge, schemas), sides), schemas)]
        )

    def _choose(self, spec: JoinSpec, sides: Sequence[SideStatistics]) -> Routing:
        merge, ranks = self.op.merge, self.env.ranks
        sizes = [statistics.size for statistics in sides]
        if merge.strategy == "broadcast":
            # The plan already broadcasts one side, and needs only the schemas.
            return Routing()
        if spec.band:
            # Prefer to partition a preserved or semi-joined side, so that it is not replicated.
            by_match = [side for side in SIDES if merge.emits_by_match(side)]
            partitioned_side = max(by_match or SIDES, key=lambda side: sizes[side].rows)
            return plan_range_routing(
                spec, sides, partitioned_side, merge.buckets or _BUCKETS_PER_RANK * ranks, ranks
            )
        if not self.op.required:
            loads = [Load(transfer_cost(sizes[side]), (side,)) for side in SIDES]
            loads.append(Load(sizes[LEFT].rows * sizes[RIGHT].rows * _PAIR_COST, SIDES))
            return GridRouting(choose_grid(ranks, 2, loads))
        prepartitioned = [
            p is not None and p.unless_broken_by.isdisjoint(self.env.broke_partitioning)
            for p in self.op.existing
        ]
        measured = " against ".join(map(format_size, sizes))
        if merge.strategy == "auto" and not all(prepartitioned):
            side = side_to_broadcast(merge, sizes, prepartitioned, ranks, self.op.memory)
            if side is not None:
                return BroadcastRouting(side, measured)
        return HashRouting(
            prepartitioned, find_hot_keys(spec, sides, prepartitioned, ranks), measured
        )


class Route(Operator[physical.Route]):
    """Addresses one side's rows. The routing arrives at port 1 before any rows do."""

    def __init__(self, op: physical.Route, env: Environment) -> None:
        super().__init__(op, env)
        self._outgoing = shuffle_coalescer(env)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 0:
            return self._route(self._outgoing.add(batch)) if batch.rows else ()
        (choice,) = batch.records()
        self._set_routing(*choice)
        return ()

    def _set_routing(self, routing: Routing, schemas: list[Any]) -> None:
        """Installs the routing, and records which of the plan's partitionings it breaks."""
        op, env = self.op, self.env
        self._routing = routing
        self._sender = Sender(JoinSpec(op.choice.merge, schemas), op.side, env, op.in_order)
        if isinstance(routing, HashRouting):
            routing.partitionings = op.choice.required
        if not routing.keeps_partitioning:
            env.broke_partitioning.add(op.choice)
        if routing.moves(op.side):
            env.broke_partitioning.add(op)
        if env.rank == 0:
            self.counts["shuffles"] = int(routing.shuffles(op.side))
            if op.side == LEFT:
                self.notes["routing"] = routing.describe()

    def _route(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from self._routing.route(self._sender, batch)

    def finish(self) -> Iterable[Batch]:
        return self._route(self._outgoing.flush())


class Deliver(Exchange):
    """An exchange of batches that are already addressed.

    It sends no empty batches to announce the schema, because the schemas travel with the routing.
    """

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        yield batch

    def finish(self) -> Iterator[Batch]:
        yield from ()


class NumberRows(Operator[physical.NumberRows]):
    """Adds a column of row ids that are unique over all ranks."""

    _rows_seen = 0

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        first = (self.env.rank << _ROW_BITS) + self._rows_seen
        self._rows_seen += batch.rows
        row_ids = columns.from_numbers(np.arange(first, first + batch.rows, dtype=np.int64))
        yield Batch(batch.columns | {ROW_ID: row_ids}, batch.rows)


class SplitJoinOutput(Operator[physical.SplitJoinOutput]):
    """Passes on either the joined rows, or one side's matched ids addressed to their ranks."""

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if self.op.side is None:
            return () if any(name in batch.columns for name in MATCHED_IDS) else [batch]
        if (row_ids := batch.columns.get(MATCHED_IDS[self.op.side])) is None:
            return ()
        source_ranks = (columns.numpy_view(row_ids) >> _ROW_BITS).astype(np.uint32)
        return scatter(batch, source_ranks, self.env.ranks)


class EmitUnmatched(Operator[physical.EmitUnmatched]):
    """Collects the matched ids, then emits this rank's rows by whether they matched."""

    def __init__(self, op: physical.EmitUnmatched, env: Environment) -> None:
        super().__init__(op, env)
        # One bit per row of this rank, set if the row matched. It grows on demand.
        self._matched = np.zeros(0, np.uint8)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 2:
            (self._choice,) = batch.records()
        elif batch.rows:
            offsets, bits = self._locate(batch[MATCHED_IDS[self.op.side] if port else ROW_ID])
            if port == 0:
                return self._spec.emit_by_match(
                    self.op.side, batch, self._matched[offsets] & bits != 0
                )
            np.bitwise_or.at(self._matched, offsets, bits)
        return ()

    @functools.cached_property
    def _spec(self) -> JoinSpec:
        return JoinSpec(self.op.merge, self._choice.schemas)

    def _locate(self, row_ids: Any) -> tuple[Any, Any]:
        """Returns each row id's byte offset and bit mask in the bitmap, which it grows to fit."""
        positions = columns.numpy_view(row_ids) & ((1 << _ROW_BITS) - 1)
        offsets = positions >> 3
        if (needed := int(offsets.max()) + 1) > len(self._matched):
            self._matched = np.pad(self._matched, (0, 2 * needed - len(self._matched)))
        return offsets, (1 << (positions & 7)).astype(np.uint8)

    def finish(self) -> Iterable[Batch]:
        return self._spec.empty_output()
