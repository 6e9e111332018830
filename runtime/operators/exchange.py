"""Runs the sending and the receiving end of an exchange, and the buffer operator.

An exchange only sets the destinations of batches. `runtime/execution/dataflow.py` sends them, and
passes the batches that arrive to `receive`.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from mrgraph.data.batch import Batch, Coalescer
from mrgraph.data.encoded import narrowed
from mrgraph.lowering.physical import exchange as physical
from mrgraph.lowering.physical.relays import relay_for
from mrgraph.runtime.algorithms.partitioner_check import PartitionerCheck, is_check
from mrgraph.runtime.algorithms.shuffling import (
    TARGET_FRAME_BYTES,
    owner_ranks,
    scatter,
    shuffle_coalescer,
)
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Spool
from mrgraph.runtime.operators.base import Operator


class Exchange(Operator[physical.Exchange]):
    """Addresses outgoing batches in `push` and `finish`, and takes incoming ones in `receive`."""

    takes_tuple_columns = True

    def __init__(self, op: physical.Exchange, env: Environment) -> None:
        super().__init__(op, env)
        self._outgoing = shuffle_coalescer(env)
        self._incoming = Coalescer(min(env.buffer // 4, TARGET_FRAME_BYTES))
        self._by_source: dict[int, Spool] = defaultdict(lambda: Spool(env.budget))
        # An empty batch with the column types. It is sent to each destination that got no rows from
        # this rank, because a rank without rows has no other way to learn the types.
        self._schema_batch: Batch | None = None
        # The destinations that this rank has sent rows to.
        self._sent_to: set[int] = set()
        # If true, rows go to only one rank of each host, which shares them with the others there.
        self.shares_within_host = op.shared and env.ranks > 1 and len(set(env.hosts)) < env.ranks
        self._check: PartitionerCheck | None = None
        partitioning = op.layout.partitioning
        if partitioning and id(partitioning.partitioner) in env.required_partitioners:
            self._check = PartitionerCheck(partitioning, env.rank, env.ranks)

    @property
    def _already_partitioned(self) -> bool:
        """Returns whether this shuffle is conditional and its rows are on the right ranks."""
        breaking_ops = self.op.only_if_broken_by
        return bool(breaking_ops) and breaking_ops.isdisjoint(self.env.broke_partitioning)

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        if self._schema_batch is None and batch.schema is not None:
            self._schema_batch = batch.take(np.empty(0, np.uint32))
        if not batch.rows:
            return
        if self.op.route == "addressed":
            self._sent_to.update(batch.destinations)
            yield batch
        else:
            yield from self._route_all(self._outgoing.add(batch))

    def finish(self) -> Iterator[Batch]:
        yield from self._route_all(self._outgoing.flush())
        if self._schema_batch and (
            remaining := [to for to in self._destinations() if to not in self._sent_to]
        ):
            yield self._schema_batch.addressed(remaining)
        if self.op.purpose == "shuffle" and self.env.rank == 0 and not self._already_partitioned:
            self.counts["shuffles"] = 1

    @functools.cached_property
    def _one_rank_per_host(self) -> list[int]:
        """Returns this rank, and one rank of each other host, which differs between senders."""
        members: dict[int, list[int]] = defaultdict(list)
        for rank, host in enumerate(self.env.hosts):
            members[host].append(rank)
        own = self.env.rank
        return [own if own in ranks else relay_for(own, ranks) for ranks in members.values()]

    def _destinations(self) -> Any:
        """Returns all the ranks that this rank may send to."""
        if self._already_partitioned:
            return (self.env.rank,)
        if self.shares_within_host:
            return self._one_rank_per_host
        return (self.op.root,) if self.op.route == "root" else range(self.env.ranks)

    def _route_all(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yields the batches split up and addressed, and records which ranks they go to."""
        for batch in batches:
            parts = deque(self._route(batch))
            del batch  # Sending may join a round, which needs memory of its own.
            while parts:
                self._sent_to.update(() if is_check(parts[0]) else parts[0].destinations)
                yield parts.popleft()

    def _route(self, batch: Batch) -> Iterable[Batch]:
        partitioning, ranks = self.op.layout.partitioning, self.env.ranks
        if self.op.route != "key" or self._already_partitioned:
            return [batch.addressed(self._destinations())]
        assert partitioning
        if ranks == 1 and not partitioning.partitioner:
            return [batch.addressed((0,))]
        owners = owner_ranks(batch, partitioning, ranks)
        checks = self._check.requests(batch, owners) if self._check and ranks > 1 else ()
        return chain(checks, scatter(batch, owners, ranks))

    def receive(self, source: int, batch: Batch) -> Iterable[Batch]:
        """Takes a batch from rank `source`, and yields what the consumers can have now.

        An ordered or shared exchange spools all batches until the superstep ends.
        """
        if self._check and is_check(batch):
            self._check.verify(source, batch)
            return ()
        if not (self.op.ordered or self.shares_within_host):
            return self._incoming.add(batch)
        if self.op.narrows:
            batch = Batch({name: narrowed(c) for name, c in batch.columns.items()}, batch.rows)
        self._by_source[source].add(batch)
        return ()

    def release(self) -> Iterator[Batch]:
        """Yields the remaining batches, once the superstep has ended and no more can arrive."""
        for batch in self.drain_received():
            yield from self._incoming.add(batch)
        yield from self._incoming.flush()

    def drain_received(self) -> Iterator[Batch]:
        """Removes and yields the spooled batches, in the order of their source ranks."""
        for source in sorted(self._by_source):
            yield from self._by_source[source].drain()

    def close(self) -> None:
        self._by_source.clear()


class Buffer(Operator[physical.Buffer]):
    """Spools its input, and yields it when it finishes."""

    def __init__(self, op: physical.Buffer, env: Environment) -> None:
        super().__init__(op, env)
        self._spool = Spool(env.budget)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        # One empty batch carries the types. A filter may give any number of them.
        if batch.rows or not self._spool.batch_count:
            self._spool.add(batch)
        return ()

    def finish(self) -> Iterable[Batch]:
        return self._spool.drain()

    def close(self) -> None:
        self._spool.clear()
