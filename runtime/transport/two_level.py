"""Runs collective operations in two levels: first within each host, then between hosts.

    source --(shared memory)--> relay, on the source's host --(network)--> destination

A *segment* is the data from one source to one destination. A *relay* is a rank that forwards its
host's segments for a destination. Each destination has one relay on every host, so it receives one
message per host instead of one per rank. A host's ranks share the destinations about equally.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mrgraph.lowering.physical.relays import relay_for, relays_of_host
from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.network import Network, Steps, allocate

Sizes = NDArray[np.int64]
_INT64_BYTES = 8


class Routes:
    """The orders in which one rank sends, relays and receives segments."""

    def __init__(self, hosts: Sequence[int], members: Sequence[Sequence[int]], rank: int) -> None:
        local_ranks = members[hosts[rank]]
        relays = np.array(relays_of_host(hosts, rank))
        # Outgoing segments are sorted by relay and then by destination. `relay_starts` holds the
        # index of each relay's first segment.
        self.by_relay = np.argsort(relays, kind="stable")
        self.relay_starts = np.searchsorted(relays[self.by_relay], local_ranks)
        # This rank is the relay for `destinations`. The segments that it relays arrive ordered by
        # source, and leave ordered by destination.
        self.destinations = np.flatnonzero(relays == rank)
        self.relayed_shape = (len(local_ranks), len(self.destinations))
        self.by_destination = (
            np.arange(np.prod(self.relayed_shape)).reshape(self.relayed_shape).T.ravel()
        )
        # Incoming segments arrive grouped by host, and each host's segments come from one relay.
        self.sources = np.concatenate(members)
        self.by_source = np.argsort(self.sources)
        self.host_starts = np.cumsum([0, *map(len, members[:-1])])
        self.incoming_relays = [
            rank if ranks is local_ranks else relay_for(rank, ranks) for ranks in members
        ]
        self.leaves_host = np.array(hosts)[self.destinations] != hosts[rank]


def reordered(data: bytes | memoryview, sizes: Sizes, order: Sizes) -> bytes | memoryview:
    """Returns the segments of `data`, which have the given sizes, rearranged into `order`."""
    order = order[sizes[order] > 0]
    if (order[:-1] < order[1:]).all():
        return data
    ends, view = np.cumsum(sizes), memoryview(data)
    bounds = zip((ends - sizes)[order].tolist(), ends[order].tolist(), strict=True)
    return b"".join([view[start:end] for start, end in bounds])


class TwoLevelNetwork(Network):
    """A `Network` whose all-reduce and all-to-all run within each host, then between hosts."""

    def __init__(
        self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None], hosts: Hosts
    ) -> None:
        super().__init__(comm, wait, hosts)
        self._hosts = hosts
        self._routes = Routes(hosts.host_of_rank, hosts.members, self.rank)
        # In the worst case, one relay receives everything that its host sends.
        self.max_round_bytes = max(1, self.max_round_bytes // max(map(len, hosts.members)))

    def allreduce_max(self, values: array[int]) -> Iterator[MPI.Request]:
        hosts = self._hosts
        yield hosts.local_comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)
        if hosts.leader_comm:
            yield hosts.leader_comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)
        yield hosts.local_comm.Ibcast(values)

    def all_to_all(self, numbers: Sequence[int]) -> Steps[Sequence[int]]:
        _, incoming = yield from self._relay_numbers(np.array(numbers, np.int64))
        received: list[int] = incoming.tolist()
        return received

    def exchange(
        self, data: bytes, sizes: Sequence[int]
    ) -> Steps[tuple[memoryview, Sequence[int]]]:
        routes, outgoing = self._routes, np.array(sizes, np.int64)
        relayed, incoming = yield from self._relay_numbers(outgoing)
        _, received = yield from self._relay(data, outgoing, relayed, incoming)
        bytes_to_other_hosts = relayed.reshape(routes.relayed_shape).sum(axis=0)[routes.leaves_host]
        self.messages_between_hosts += int(np.count_nonzero(bytes_to_other_hosts))
        return memoryview(received), incoming.tolist()

    def _relay_numbers(self, numbers: Sizes) -> Steps[tuple[Sizes, Sizes]]:
        """Sends one number to each rank. Returns those that this rank relayed and received."""
        sizes = np.full(self.size, _INT64_BYTES)
        relayed = np.full(len(self._routes.by_destination), _INT64_BYTES)
        relayed_numbers, received = yield from self._relay(numbers.tobytes(), sizes, relayed, sizes)
        return np.frombuffer(relayed_numbers, np.int64), np.frombuffer(received, np.int64)

    def _relay(
        self, data: bytes, outgoing: Sizes, relayed: Sizes, incoming: Sizes
    ) -> Steps[tuple[memoryview, bytes | memoryview]]:
        """Runs both levels of an all-to-all. Returns the data that this rank relayed and received.

        `outgoing`, `relayed` and `incoming` are the sizes of this rank's segments at each stage.
        """
        routes = self._routes
        to_relays = np.add.reduceat(outgoing[routes.by_relay], routes.relay_starts)
        size_matrix = relayed.reshape(routes.relayed_shape)
        gathered = allocate(int(relayed.sum()))
        send_spec = [reordered(data, outgoing, routes.by_relay), to_relays.tolist(), MPI.BYTE]
        receive_spec = [gathered, size_matrix.sum(axis=1).tolist(), MPI.BYTE]
        yield self._hosts.local_comm.Ialltoallv(send_spec, receive_spec)

        send_counts, receive_counts, receive_offsets = np.zeros((3, self.size), np.int64)
        send_counts[routes.destinations] = size_matrix.sum(axis=0)
        by_host = np.add.reduceat(incoming[routes.sources], routes.host_starts)
        receive_counts[routes.incoming_relays] = by_host
        receive_offsets[routes.incoming_relays] = np.cumsum(by_host) - by_host
        received = allocate(int(by_host.sum()))
        send_spec = [
            reordered(gathered, relayed, routes.by_destination),
            send_counts.tolist(),
            MPI.BYTE,
        ]
        receive_spec = [received, (receive_counts.tolist(), receive_offsets.tolist()), MPI.BYTE]
        yield self.comm.Ialltoallv(send_spec, receive_spec)
        return gathered, reordered(received, incoming[routes.sources], routes.by_source)
