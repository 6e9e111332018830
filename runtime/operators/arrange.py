"""Spreading, concatenation, sampling and unifying types."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.ir.identity import digest
from mrgraph.lowering.rules import arrange as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class CountRows(Operator[physical.CountRows]):
    _rows = 0

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._rows += batch.rows
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records([self._rows])]


class Rebalance(StatisticsReader[physical.Rebalance]):
    _seen = 0

    @functools.cached_property
    def _first_and_total(self) -> tuple[int, int]:
        counts = [self.statistics[port] for port in range(1, len(self.op.inputs))]
        totals, part = list(map(sum, counts)), self.op.part
        return sum(totals[:part]) + sum(counts[part][: self.env.rank]), sum(totals)

    def stream(self, batch: Batch) -> Iterator[Batch]:
        (first, total), ranks = self._first_and_total, self.env.ranks
        first += self._seen
        self._seen += batch.rows
        if not batch.rows:
            yield batch
        start = 0
        while start < batch.rows:
            to = (first + start) * ranks // total
            stop = -(-(to + 1) * total // ranks) - first
            yield batch.slice(start, stop).addressed((to,))
            start = stop


class Concat(Operator[physical.Concat]):
    def __init__(self, op: physical.Concat, env: Environment) -> None:
        super().__init__(op, env)
        self._spools = [Spool(env.budget) for _ in op.inputs if op.in_order]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if not self.op.in_order:
            return [batch]
        self._spools[port].add(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        for spool in self._spools:
            yield from spool.drain()

    def close(self) -> None:
        self._spools.clear()


class Sample(StatisticsReader[physical.Sample]):
    def __init__(self, op: physical.Sample, env: Environment) -> None:
        super().__init__(op, env)
        self._seed = [env.run_id, next(env.serials)] if op.seed is None else [op.seed]

    @functools.cached_property
    def _draws(self) -> "np.random.Generator":
        """One stream of draws for the whole collection, advanced to this rank's first row."""
        bits = np.random.PCG64(digest(self._seed))
        return np.random.Generator(bits.advance(sum(self.statistics[1][: self.env.rank])))

    def stream(self, batch: Batch) -> Iterable[Batch]:
        kept = np.flatnonzero(self._draws.random(batch.rows) < self.op.fraction)
        return [batch.take(kept.astype(np.uint32))]


class ListTypes(Operator[physical.ListTypes]):
    def __init__(self, op: physical.ListTypes, env: Environment) -> None:
        super().__init__(op, env)
        self._seen: dict[tuple[bool, pa.Schema], None] = {}

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._seen[bool(batch.rows), batch.schema] = None
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records(list(self._seen))]


class Unify(StatisticsReader[physical.Unify]):
    @functools.cached_property
    def _schema(self) -> pa.Schema:
        """The types of an empty batch may be guesses, so they count only if there is no other."""
        statistics = self.statistics[1]
        return tables.common_schema([s for filled, s in statistics if filled] or [statistics[0][1]])

    def stream(self, batch: Batch) -> Iterable[Batch]:
        return [tables.conform(batch, self._schema)] if batch.rows else ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.empty(self._schema)] if self.statistics[1] else ()
