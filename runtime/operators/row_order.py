"""Runs the operators that return computed columns to the rows that they belong to.

`lowering/rules/row_order.py` describes how they work together.
"""

from collections.abc import Iterable, Iterator

from mrgraph.data.batch import Batch
from mrgraph.lowering.rules import row_order as physical
from mrgraph.lowering.rules.row_order import POSITION
from mrgraph.runtime.algorithms.positions import in_position_order, positions, ranks_of
from mrgraph.runtime.algorithms.row_cursor import RowCursor
from mrgraph.runtime.algorithms.shuffling import scatter, shuffle_coalescer
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator


class AddPositions(Operator[physical.AddPositions]):
    """Numbers the rows in the order in which they arrive."""

    _rows_seen = 0

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        column = positions(self.env.rank, self._rows_seen, batch.rows)
        self._rows_seen += batch.rows
        return [Batch(batch.select(self.op.names).columns | {POSITION: column})]


class ReturnRows(Operator[physical.ReturnRows]):
    """Splits batches by the rank in each row's position."""

    def __init__(self, op: physical.ReturnRows, env: Environment) -> None:
        super().__init__(op, env)
        self._coalescer = shuffle_coalescer(env)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if self.op.names is not None:
            batch = batch.select((*self.op.names, POSITION))
        return self._addressed(self._coalescer.add(batch)) if batch.rows else [batch]

    def finish(self) -> Iterable[Batch]:
        return self._addressed(self._coalescer.flush())

    def _addressed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from scatter(batch, ranks_of(batch), self.env.ranks)


class AttachColumns(Operator[physical.AttachColumns]):
    """Spools the returned columns, and reads them in order as the rows stream past."""

    def __init__(self, op: physical.AttachColumns, env: Environment) -> None:
        super().__init__(op, env)
        self._spool = Spool(env.budget)
        self._cursor: RowCursor | None = None
        # An empty batch with the types of the returned columns.
        self._empty = Batch({})

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 0:
            return self._attach(batch.without(*self.op.dropped))
        if not self._spool.rows:
            self._empty = Batch.empty(batch.without(POSITION).schema)
        if batch.rows:
            self._spool.add(batch)
        return ()

    def _attach(self, batch: Batch) -> Iterator[Batch]:
        self._cursor = self._cursor or RowCursor(in_position_order(self._spool, self.env.budget))
        if not batch.rows:
            yield Batch(batch.columns | self._empty.columns, 0)
        while batch.rows:
            count = self._cursor.available(batch.rows, self.env.batch_bytes)
            yield Batch(batch.slice(0, count).columns | self._cursor.read(count).columns, count)
            batch = batch.slice(count, batch.rows)

    def close(self) -> None:
        self._cursor = None
        self._spool.clear()
