"""The two ends of an exchange. It only addresses batches; the dataflow carries them."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mrgraph.lowering.physical import Partitioning
from mrgraph.lowering.rules import exchange as physical
from mrgraph.runtime import columns, keys, wire
from mrgraph.runtime.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.runtime.columns import Rows
from mrgraph.runtime.memory import Spool
from mrgraph.runtime.operator import Environment, Operator

# A frame costs some microseconds of Python, whatever its size.
_WORTHWHILE_FRAME = 1 << 17
# With more ranks than this, frames shrink, so that memory need not grow.
_FEW_RANKS, _LEAST_FRAME = 4, 1 << 15
# Well under the 2 GiB of text that one Arrow array holds.
_LARGEST_SHARED = 1 << 29


def owners(batch: Batch, partitioning: Partitioning, ranks: int) -> Rows:
    """The rank of each row. A partitioner gets the key, or a tuple if it has several columns."""
    key_columns = [batch[name] for name in partitioning.keys or batch.columns]
    if (partitioner := partitioning.partitioner) is None:
        return keys.buckets(key_columns, ranks)
    values = [columns.to_list(column) for column in key_columns]
    chosen = []
    for key in values[0] if len(values) == 1 else zip(*values, strict=True):
        rank = partitioner(key, ranks)
        if not hasattr(rank, "__index__") or not 0 <= operator.index(rank) < ranks:
            raise ValueError(
                f"a partitioner must return a rank from 0 to {ranks - 1},"
                f" but gave {rank!r} for the key {key!r:.80}"
            )
        chosen.append(rank)
    return np.array(chosen, np.uint32)


def scatter(batch: Batch, destinations: Rows, count: int) -> Iterator[Batch]:
    """One addressed batch for each destination below `count` that has rows."""
    return (part.addressed((to,)) for to, part in keys.scatter(batch, destinations, count))


def before_scatter(env: Environment) -> Coalescer:
    """Joins batches until each rank's part of them is worth a frame."""
    frame = max(_WORTHWHILE_FRAME * _FEW_RANKS // max(env.ranks, _FEW_RANKS), _LEAST_FRAME)
    return Coalescer(min(env.buffer // 4, env.ranks * frame), env.ranks * BATCH_ROWS)


class Exchange(Operator[physical.Exchange]):
    def __init__(self, op: physical.Exchange, env: Environment) -> None:
        super().__init__(op, env)
        self._outgoing = before_scatter(env)
        self._incoming = Coalescer(min(env.buffer // 4, _WORTHWHILE_FRAME))
        self._by_source: dict[int, Spool] = defaultdict(lambda: Spool(env.budget))
        # An empty rank knows no types unless it is told, so all get rows or else these.
        self._types: Batch | None = None
        self._reached: set[int] = set()
        # Rows go only to the first rank of each host, which then shares them with the others.
        self.hosts_share = op.shared and env.ranks > 1 and len(set(env.hosts)) < env.ranks

    @property
    def _in_place(self) -> bool:
        causes = self.op.only_if_scattered
        return bool(causes) and causes.isdisjoint(self.env.scattered)

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        if self._types is None and batch.schema is not None:
            self._types = batch.take(np.empty(0, np.uint32))
        if not batch.rows:
            return
        if self.op.route == "addressed":
            self._reached.update(batch.to)
            yield batch
        else:
            yield from self._routed(self._outgoing.add(batch))

    def finish(self) -> Iterator[Batch]:
        yield from self._routed(self._outgoing.flush())
        if self._types and (others := [to for to in self._reach() if to not in self._reached]):
            yield self._types.addressed(others)
        if self.op.purpose == "shuffle" and self.env.rank == 0 and not self._in_place:
            self.counts["shuffles"] = 1

    @functools.cached_property
    def _first_of_hosts(self) -> list[int]:
        return [self.env.hosts.index(host) for host in dict.fromkeys(self.env.hosts)]

    def _reach(self) -> Any:
        if self._in_place:
            return (self.env.rank,)
        if self.hosts_share:
            return self._first_of_hosts
        return (self.op.root,) if self.op.route == "root" else range(self.env.ranks)

    def _routed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            for part in self._route(batch):
                self._reached.update(part.to)
                yield part

    def _route(self, batch: Batch) -> Iterable[Batch]:
        partitioning, ranks = self.op.layout.partitioning, self.env.ranks
        if self.op.route != "key" or self._in_place:
            return [batch.addressed(self._reach())]
        assert partitioning
        if ranks == 1 and not partitioning.partitioner:
            return [batch.addressed((0,))]
        return scatter(batch, owners(batch, partitioning, ranks), ranks)

    def receive(self, source: int, batch: Batch) -> Iterable[Batch]:
        if not (self.op.ordered or self.hosts_share):
            return self._incoming.add(batch)
        self._by_source[source].add(batch)
        return ()

    def release(self) -> Iterator[Batch]:
        """The superstep is over, and nothing more will arrive."""
        for batch in self._held():
            yield from self._incoming.add(batch)
        yield from self._incoming.flush()

    def to_share(self) -> Iterator[list[memoryview]]:
        """As one batch if memory allows, so that consumers need no copy to join the pieces."""
        largest = min(self.env.budget.memory // 4, _LARGEST_SHARED)
        run: list[Batch] = []
        size = 0
        for batch in self._held():
            if run and (size >= largest or batch.shape != run[0].shape):
                yield wire.encode_joined(run)
                run, size = [], 0
            run.append(batch)
            size += batch.nbytes
        if run:
            yield wire.encode_joined(run)

    def _held(self) -> Iterator[Batch]:
        for source in sorted(self._by_source):
            yield from self._by_source[source].drain()

    def close(self) -> None:
        self._by_source.clear()


class Buffer(Operator[physical.Buffer]):
    def __init__(self, op: physical.Buffer, env: Environment) -> None:
        super().__init__(op, env)
        self._spool = Spool(env.budget)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._spool.add(batch)
        return ()

    def finish(self) -> Iterable[Batch]:
        return self._spool.drain()

    def close(self) -> None:
        self._spool.clear()
