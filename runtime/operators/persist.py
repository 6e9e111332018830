"""Runs the operators that persist a collection and that read it in a later run.

Each rank's rows stay in a spool, a list of batches that spills to disk, which the collection's
`PersistedHandle` refers to.
"""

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
    """One rank's persisted rows, with the rank and the number of ranks that stored them."""

    rank: int
    ranks: int
    spool: Spool


class Store(Operator[physical.Store]):
    """Spools this rank's rows into the handle, and yields their count, size and schema."""

    def __init__(self, op: physical.Store, env: Environment) -> None:
        super().__init__(op, env)
        self._spool = Spool(env.budget, lasts=True)
        self._coalescer = Coalescer(env.batch_bytes // 4)
        self._schema = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema = self._schema or batch.schema
        for coalesced in self._coalescer.add(batch.compact()):
            self._spool.add(coalesced)
        return ()

    def finish(self) -> Iterator[Batch]:
        spool = self._spool
        for coalesced in self._coalescer.flush():
            spool.add(coalesced)
        self.op.handle.part = _Part(self.env.rank, self.env.ranks, spool)
        yield Batch.of_records([(spool.rows, spool.nbytes, self._schema)])


class RecordPersisted(StatisticsReader[physical.RecordPersisted]):
    """Records the collection's total size, layout and schema in the handle."""

    def finish(self) -> Iterable[Batch]:
        rows, sizes, schemas = zip(*self.statistics[0], strict=True)
        layout = self.op.stored_layout
        # Later runs cannot know which operators broke the partitioning, so that is resolved here.
        if partitioning := layout.partitioning:
            is_intact = partitioning.unless_broken_by.isdisjoint(self.env.broke_partitioning)
            partitioning = (
                partitioning._replace(unless_broken_by=frozenset()) if is_intact else None
            )
        self.op.handle.info = physical.PersistedInfo(
            name=self.env.run_id,
            layout=layout._replace(partitioning=partitioning),
            size=Size(sum(rows), sum(sizes), bounded=True),
            schema=next(filter(None, schemas), None),
        )
        return ()


class Persisted(Operator[physical.Persisted]):
    """Yields this rank's persisted batches, and leaves them in the handle."""

    def finish(self) -> Iterable[Batch]:
        part = self.op.handle.part
        if not isinstance(part, _Part) or part[:2] != (self.env.rank, self.env.ranks):
            raise ValueError("this collection was persisted in a context with other ranks")
        return part.spool
