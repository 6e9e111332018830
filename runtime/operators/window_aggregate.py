"""Runs the operators that give each row the aggregates of its group.

`lowering/rules/window_aggregate.py` describes how they work together.
"""

from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import Rows
from mrgraph.lowering.rules import window_aggregate as physical
from mrgraph.lowering.rules.row_order import POSITION
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.grouping import grouped
from mrgraph.runtime.algorithms.positions import in_position_order, positions
from mrgraph.runtime.algorithms.row_cursor import RowCursor
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import MemoryReservation, Spool
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader

LookupT = TypeVar("LookupT", bound=physical.GroupLookup)

# The column with the number of the request that has each row's key.
_REQUEST = "\0request"
_INDEX_BYTES_PER_GROUP = 40
# This keeps the groups well under the 2 GiB of text that one Arrow array can hold.
_MAX_BROADCAST_BYTES = 1 << 29
# Indexing a broadcast group costs about half as much as requesting one row's key.
_GROUPS_PER_REQUEST = 2


class _Sizes(NamedTuple):
    """One rank's record. The schema of the aggregates is None if it has had no batch of them."""

    rows: int
    groups: int
    group_bytes: int
    memory: int
    schema: pa.Schema | None


class _Held:
    """The inputs on this rank. The rows may start with an empty batch, which has their types."""

    def __init__(self, env: Environment) -> None:
        self.rows, self.groups = Spool(env.budget), Spool(env.budget)


class MeasureGroups(Operator[physical.MeasureGroups]):
    """Leaves its inputs in `env.shared`, so that the later operators read one copy of them."""

    _schema: pa.Schema | None = None

    def __init__(self, op: physical.MeasureGroups, env: Environment) -> None:
        super().__init__(op, env)
        self._held = env.shared[op] = _Held(env)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        rows, groups = self._held.rows, self._held.groups
        if port == 0 and (batch.rows or not rows.batch_count):
            rows.add(batch)
        if port == 1 and not groups.rows:
            self._schema = batch.select(self.op.aggregates).schema
        if port == 1 and batch.rows:
            groups.add(batch.select((*self.op.by, *self.op.aggregates)))
        return ()

    def finish(self) -> Iterable[Batch]:
        rows, groups, memory = self._held.rows, self._held.groups, self.env.budget.memory
        sizes = _Sizes(rows.rows, groups.rows, groups.nbytes, memory, self._schema)
        return [Batch.of_records([sizes])]


class _Lookup(StatisticsReader[LookupT], Generic[LookupT]):
    """The base class that knows the sizes, and spools what arrives at the other ports."""

    def __init__(self, op: LookupT, env: Environment) -> None:
        super().__init__(op, env)
        self._held: _Held = env.shared[op.held]
        self._by, self._aggregates = op.held.by, op.held.aggregates
        self._received = Spool(env.budget)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 0:
            return super().push(port, batch)
        if batch.rows:
            self._received.add(batch)
        return ()

    def _total(self, field: str) -> int:
        return sum(getattr(sizes, field) for sizes in self.statistics[0])

    @property
    def _index_bytes(self) -> int:
        return 2 * self._total("group_bytes") + _INDEX_BYTES_PER_GROUP * self._total("groups")

    @property
    def _is_broadcast(self) -> bool:
        """Whether the groups are few. Every rank comes to the same answer."""
        groups, memory = self._total("groups"), min(sizes.memory for sizes in self.statistics[0])
        return groups <= 1 or (
            self._index_bytes <= min(memory // 8, _MAX_BROADCAST_BYTES)
            and groups * self.env.ranks <= _GROUPS_PER_REQUEST * self._total("rows")
        )

    def close(self) -> None:
        self._received.clear()


class BroadcastGroups(_Lookup[physical.BroadcastGroups]):
    """Yields this rank's groups, or nothing."""

    def finish(self) -> Iterable[Batch]:
        return self._held.groups.drain() if self._is_broadcast else ()


class RequestGroups(_Lookup[physical.RequestGroups]):
    """Yields the requests, and adds to the held rows the number of each one's request.

    A key is requested once for each batch, so a large group does not overload its owner.
    """

    def finish(self) -> Iterator[Batch]:
        if self._is_broadcast or not self._held.rows.rows:
            return
        rows, self._held.rows, requested = self._held.rows, Spool(self.env.budget), 0
        for batch in partitions.coalesced(rows, self.env.batch_bytes):
            if not batch.rows:
                continue
            numbers, first_rows = keys.KeyIndex().insert([batch[name] for name in self._by])
            column = columns.from_numbers(numbers.astype(np.int64) + requested)
            self._held.rows.add(Batch(batch.columns | {_REQUEST: column}))
            places = positions(self.env.rank, requested, len(first_rows))
            yield Batch(batch.select(self._by).take(first_rows).columns | {POSITION: places})
            requested += len(first_rows)


class AnswerRequests(_Lookup[physical.AnswerRequests]):
    """Pairs the requests with this rank's groups, within the memory budget."""

    def finish(self) -> Iterator[Batch]:
        for paired in grouped([self._held.groups, self._received], self._by, self.env.budget):
            # The groups were made from the rows, so there is exactly one for each requested key.
            groups, requests = paired.sides
            if not requests.rows.rows:
                continue
            numbers = np.arange(groups.rows.rows, dtype=np.uint32).repeat(np.diff(requests.bounds))
            answers = _with_groups(
                requests.rows.select([POSITION]),
                groups.rows.select(self._aggregates),
                numbers,
                self.env,
            )
            yield from answers


class WindowAggregate(_Lookup[physical.WindowAggregate]):
    """Yields the held rows with their aggregates, from a broadcast or from the answers."""

    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0 and self._by:
            way = "broadcast" if self._is_broadcast else "looked up on their ranks"
            self.notes["groups"] = f"{self._total('groups'):,} groups, {way}"
        if not self._held.rows.rows:
            return self._empty_output()
        return self._from_broadcast() if self._is_broadcast else self._from_answers()

    def _empty_output(self) -> Iterator[Batch]:
        # The types of an empty batch may be guesses, so those of a rank with groups are preferred.
        known = [sizes for sizes in self.statistics[0] if sizes.schema is not None]
        untyped = pa.schema([(name, pa.null()) for name in self._aggregates])
        schema = max(known, key=lambda sizes: sizes.groups).schema if known else untyped
        for batch in self._held.rows.drain():
            yield Batch(batch.columns | Batch.empty(schema).columns)

    def _from_broadcast(self) -> Iterator[Batch]:
        reservation, index = MemoryReservation(self.env.budget), keys.KeyIndex()
        reservation.resize(self._index_bytes)
        groups = concat(list(self._received.drain()))
        if self._by:
            index.reserve(groups.rows)
            index.insert([groups[name] for name in self._by])
        groups = groups.select(self._aggregates)
        for batch in self._held.rows.drain():
            key_columns = [batch[name] for name in self._by]
            numbers = index.find(key_columns) if key_columns else np.zeros(batch.rows, np.uint32)
            yield from _with_groups(batch, groups, numbers, self.env)

    def _from_answers(self) -> Iterator[Batch]:
        answers = RowCursor(in_position_order(self._received, self.env.budget))
        for batch in self._held.rows:
            requests = columns.numpy_view(batch[_REQUEST])
            numbers = (requests - requests[0]).astype(np.uint32)
            groups = answers.read(int(numbers.max()) + 1)
            yield from _with_groups(batch.without(_REQUEST), groups, numbers, self.env)

    def close(self) -> None:
        super().close()
        self._held.rows.clear()


def _with_groups(batch: Batch, groups: Batch, numbers: Rows, env: Environment) -> Iterator[Batch]:
    """Yields each row with the numbered group, in pieces, since a large value may be repeated."""
    step = max(env.batch_bytes * groups.rows // max(groups.nbytes, 1), 1)
    for start in range(0, batch.rows, step):
        taken = groups.take(numbers[start : start + step])
        yield Batch(batch.slice(start, start + step).columns | taken.columns)
