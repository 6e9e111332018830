"""The operators of a merge. The algorithms are in `runtime.joining`."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.ir.merge import LEFT, RIGHT, SIDES
from mrgraph.lowering.cost.grid import Load, choose_grid
from mrgraph.lowering.cost.joins import shown, side_to_broadcast, weight
from mrgraph.lowering.rules import merge as physical
from mrgraph.runtime.algorithms.joining.hot_keys import ByKey, find_hot_keys
from mrgraph.runtime.algorithms.joining.local import LocalJoin
from mrgraph.runtime.algorithms.joining.probing import BuiltSide
from mrgraph.runtime.algorithms.joining.ranges import cut_ranges
from mrgraph.runtime.algorithms.joining.routing import Broadcast, OnGrid, Routing, Sender
from mrgraph.runtime.algorithms.joining.side_statistics import RankStatistics, SideStatistics
from mrgraph.runtime.algorithms.joining.sort_merge import sort_merge_join
from mrgraph.runtime.algorithms.joining.spec import NUMBER, REPORTS, JoinSpec
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.shuffling import scatter, shuffle_coalescer
from mrgraph.runtime.algorithms.sorting import Sample, sorted_batches
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.exchange import Exchange
from mrgraph.runtime.operators.statistics_reader import StatisticsReader

# A row's number is its rank, and in these low bits its position there.
_ROW_BITS = 40
_BUCKETS_A_RANK = 128
# Testing a pair, as bytes moved.
_PAIR_WEIGHT = 8


class _Choice(NamedTuple):
    routing: Routing
    # Each side's, as a rank without rows may not know it.
    schemas: list[Any]


class Join(Operator[physical.Join]):
    def __init__(self, op: physical.Join, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in SIDES]
        self._schemas: list[Any] = [None, None]
        self._routing: Routing | None = None
        self._local: LocalJoin | None = None
        self._built: BuiltSide | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port not in SIDES:
            ((self._routing, self._schemas),) = batch.records()
            return ()
        if self._schemas[port] is None:
            self._schemas[port] = batch.schema
        if not batch.rows:
            return ()
        self.counts[("left_rows", "right_rows")[port]] += batch.rows
        if port == self.op.streamed:
            return self._stream(port, batch)
        self._spools[port].add(batch)
        return ()

    def _started(self) -> LocalJoin:
        if self._local is None:
            spec = JoinSpec(self.op.merge, self._schemas, self.op.tracked)
            if self._routing:
                spec.copied = [self._routing.copied_keys(side) for side in SIDES]
            self._local = LocalJoin(spec, self.env.budget)
        return self._local

    def _stream(self, side: int, batch: Batch) -> Iterator[Batch]:
        is_first, local, other = self._local is None, self._started(), self._spools[1 - side]
        if is_first and other.rows and local.fits(other):
            self._built = local.build(1 - side, other)
        if self._built:
            for piece in batch.pieces(local.batch_bytes):
                yield from self._built.join(piece)
        elif other.rows:
            self._spools[side].add(batch)
        else:
            yield from local.unmatched(side, [batch])

    def finish(self) -> Iterator[Batch]:
        op, streamed = self.op, self.op.streamed
        if op.merge.tabular and streamed is not None and self._schemas[streamed] is None:
            # Other ranks may know the types that this one lacks, so it must not guess them.
            settles_here = op.merge.emits_by_match(1 - streamed) and not op.tracked[1 - streamed]
            if not settles_here:
                return
        local = self._started()
        if self._built:
            yield from self._built.emit_unmatched()
        elif op.method == "sort":
            yield from sort_merge_join(local, [self._in_order(side) for side in SIDES])
        else:
            yield from local.join(self._spools)
        yield from local.spec.no_rows()

    def _in_order(self, side: int) -> Iterator[Batch]:
        if self.op.in_order[side] and self.op.disturbed_by[side] not in self.env.broke_partitioning:
            return self._spools[side].drain()
        if self.env.rank == 0:
            self.counts["sorts"] += 1
        order = CanonicalOrder([(name, False) for name in self.op.merge.keys[side]])
        return sorted_batches(self._spools[side], order, self.env.budget)

    def close(self) -> None:
        self._local = self._built = None
        for spool in self._spools:
            spool.clear()


class MeasureSide(Operator[physical.MeasureSide]):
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
        answer = RankStatistics(self._rows, self._bytes, self._schema, self._sample.rows.columns)
        yield Batch.of_records([answer])


class ChooseRouting(StatisticsReader[physical.ChooseRouting]):
    def finish(self) -> Iterator[Batch]:
        if not self.statistics[LEFT]:
            return
        sides = [SideStatistics.of(self.statistics.pop(side)) for side in SIDES]
        schemas = [surveyed.schema for surveyed in sides]
        yield Batch.of_records(
            [_Choice(self._choose(JoinSpec(self.op.merge, schemas), sides), schemas)]
        )

    def _choose(self, spec: JoinSpec, sides: Sequence[SideStatistics]) -> Routing:
        merge, ranks = self.op.merge, self.env.ranks
        sizes = [surveyed.size for surveyed in sides]
        if merge.strategy == "broadcast":
            return Routing()
        if spec.band:
            watched = [side for side in SIDES if merge.emits_by_match(side)]
            cut = max(watched or SIDES, key=lambda side: sizes[side].rows)
            return cut_ranges(spec, sides, cut, merge.buckets or _BUCKETS_A_RANK * ranks, ranks)
        if not self.op.wanted:
            loads = [Load(weight(sizes[side]), (side,)) for side in SIDES]
            loads.append(Load(sizes[LEFT].rows * sizes[RIGHT].rows * _PAIR_WEIGHT, SIDES))
            return OnGrid(choose_grid(ranks, 2, loads))
        placed = [
            p is not None and p.unless_broken_by.isdisjoint(self.env.broke_partitioning)
            for p in self.op.present
        ]
        measured = " against ".join(map(shown, sizes))
        if merge.strategy == "auto" and not all(placed):
            side = side_to_broadcast(merge, sizes, placed, ranks, self.op.memory)
            if side is not None:
                return Broadcast(side, measured)
        return ByKey(placed, find_hot_keys(spec, sides, placed, ranks), measured)


class Route(Operator[physical.Route]):
    def __init__(self, op: physical.Route, env: Environment) -> None:
        super().__init__(op, env)
        self._outgoing = shuffle_coalescer(env)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 0:
            return self._route(self._outgoing.add(batch)) if batch.rows else ()
        (choice,) = batch.records()
        self._adopt(*choice)
        return ()

    def _adopt(self, routing: Routing, schemas: list[Any]) -> None:
        op, env = self.op, self.env
        self._routing = routing
        self._sender = Sender(JoinSpec(op.choice.merge, schemas), op.side, env, op.in_order)
        if isinstance(routing, ByKey):
            routing.partitionings = op.choice.wanted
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
    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        """The routing carries the types."""
        yield batch

    def finish(self) -> Iterator[Batch]:
        yield from ()


class NumberRows(Operator[physical.NumberRows]):
    _seen = 0

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        first = (self.env.rank << _ROW_BITS) + self._seen
        self._seen += batch.rows
        numbers = columns.from_numbers(np.arange(first, first + batch.rows, dtype=np.int64))
        yield Batch(batch.columns | {NUMBER: numbers}, batch.rows)


class SplitJoinOutput(Operator[physical.SplitJoinOutput]):
    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if self.op.side is None:
            return () if any(name in batch.columns for name in REPORTS) else [batch]
        if (numbers := batch.columns.get(REPORTS[self.op.side])) is None:
            return ()
        homes = (columns.numbers_of(numbers) >> _ROW_BITS).astype(np.uint32)
        return scatter(batch, homes, self.env.ranks)


class EmitUnmatched(Operator[physical.EmitUnmatched]):
    def __init__(self, op: physical.EmitUnmatched, env: Environment) -> None:
        super().__init__(op, env)
        # One bit for each of this rank's rows, as far as any has matched.
        self._matched = np.zeros(0, np.uint8)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 2:
            (self._choice,) = batch.records()
        elif batch.rows:
            places, bits = self._locate(batch[REPORTS[self.op.side] if port else NUMBER])
            if port == 0:
                return self._spec.emit_unmatched(
                    self.op.side, batch, self._matched[places] & bits != 0
                )
            np.bitwise_or.at(self._matched, places, bits)
        return ()

    @functools.cached_property
    def _spec(self) -> JoinSpec:
        return JoinSpec(self.op.merge, self._choice.schemas)

    def _locate(self, numbers: Any) -> tuple[Any, Any]:
        positions = columns.numbers_of(numbers) & ((1 << _ROW_BITS) - 1)
        places = positions >> 3
        if (needed := int(places.max()) + 1) > len(self._matched):
            self._matched = np.pad(self._matched, (0, 2 * needed - len(self._matched)))
        return places, (1 << (positions & 7)).astype(np.uint8)

    def finish(self) -> Iterable[Batch]:
        return self._spec.no_rows()
