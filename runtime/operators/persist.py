"""Filling a holding, and reading one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mrgraph.data.batch import Batch, Coalescer
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.rules import persist as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class _Part(NamedTuple):
    rank: int
    ranks: int
    spool: Spool


class Store(Operator[physical.Store]):
    def __init__(self, op: physical.Store, env: Environment) -> None:
        super().__init__(op, env)
        self._spool = Spool(env.budget)
        self._small = Coalescer(env.batch_bytes // 4)
        self._schema = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema = self._schema or batch.schema
        for joined in self._small.add(batch.compact()):
            self._spool.add(joined)
        return ()

    def finish(self) -> Iterator[Batch]:
        spool = self._spool
        for joined in self._small.flush():
            spool.add(joined)
        self.op.handle.part = _Part(self.env.rank, self.env.ranks, spool)
        yield Batch.of_records([(spool.rows, spool.nbytes, self._schema)])


class RecordPersisted(StatisticsReader[physical.RecordPersisted]):
    def finish(self) -> Iterable[Batch]:
        rows, sizes, schemas = zip(*self.statistics[0], strict=True)
        layout = self.op.stored
        if partitioning := layout.partitioning:
            kept = partitioning.unless_broken_by.isdisjoint(self.env.broke_partitioning)
            partitioning = partitioning._replace(unless_broken_by=frozenset()) if kept else None
        self.op.handle.info = physical.PersistedInfo(
            name=self.env.run_id,
            layout=layout._replace(partitioning=partitioning),
            size=Size(sum(rows), sum(sizes), bounded=True),
            schema=next(filter(None, schemas), None),
        )
        return ()


class Persisted(Operator[physical.Persisted]):
    def finish(self) -> Iterable[Batch]:
        part = self.op.handle.part
        if not isinstance(part, _Part) or part[:2] != (self.env.rank, self.env.ranks):
            raise ValueError("this collection was persisted in a context with other ranks")
        return part.spool
