"""The two ends of an exchange. It only addresses batches; the dataflow carries them."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mrgraph.data import wire
from mrgraph.data.batch import Batch, Coalescer
from mrgraph.lowering.physical import exchange as physical
from mrgraph.runtime.algorithms.shuffling import (
    TARGET_FRAME_BYTES,
    owners,
    scatter,
    shuffle_coalescer,
)
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator

# Well under the 2 GiB of text that one Arrow array holds.
_LARGEST_SHARED = 1 << 29


class Exchange(Operator[physical.Exchange]):
    def __init__(self, op: physical.Exchange, env: Environment) -> None:
        super().__init__(op, env)
        self._outgoing = shuffle_coalescer(env)
        self._incoming = Coalescer(min(env.buffer // 4, TARGET_FRAME_BYTES))
        self._by_source: dict[int, Spool] = defaultdict(lambda: Spool(env.budget))
        # An empty rank knows no types unless it is told, so all get rows or else these.
        self._types: Batch | None = None
        self._reached: set[int] = set()
        # Rows go only to the first rank of each host, which then shares them with the others.
        self.hosts_share = op.shared and env.ranks > 1 and len(set(env.hosts)) < env.ranks

    @property
    def _in_place(self) -> bool:
        causes = self.op.only_if_broken_by
        return bool(causes) and causes.isdisjoint(self.env.broke_partitioning)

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
