"""Collective operations in two levels: within each host, then between hosts.

    source --(shared memory)--> relay, on the source's host --(network)--> destination

A destination has one relay on every host, so it gets one message a host and not one a rank. All
ranks are relays for equally many destinations.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mrgraph.lowering.physical.relays import relay_for, relays_of_host
from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.network import Network, allocate

Sizes = NDArray[np.int64]
_WORD = 8


class Routes:
    """How one rank orders the stretches of data, each from one source to one destination."""

    def __init__(self, hosts: Sequence[int], members: Sequence[Sequence[int]], rank: int) -> None:
        neighbours = members[hosts[rank]]
        relays = np.array(relays_of_host(hosts, rank))
        # Outgoing stretches, by relay and then destination; and where each relay's begin.
        self.by_relay = np.argsort(relays, kind="stable")
        self.relay_starts = np.searchsorted(relays[self.by_relay], neighbours)
        # Stretches to pass on come by source, and leave by destination.
        self.served = np.flatnonzero(relays == rank)
        self.grid = (len(neighbours), len(self.served))
        self.by_destination = np.arange(np.prod(self.grid)).reshape(self.grid).T.ravel()
        # Incoming stretches come host by host, each host's from one relay.
        self.sources = np.concatenate(members)
        self.by_source = np.argsort(self.sources)
        self.host_starts = np.cumsum([0, *map(len, members[:-1])])
        self.my_relays = [
            rank if ranks is neighbours else relay_for(rank, ranks) for ranks in members
        ]
        self.leaves_host = np.array(hosts)[self.served] != hosts[rank]


def reordered(data: bytes | memoryview, sizes: Sizes, order: Sizes) -> bytes | memoryview:
    """The stretches of `data`, which have these sizes, in another order."""
    order = order[sizes[order] > 0]
    if (order[:-1] < order[1:]).all():
        return data
    ends, view = np.cumsum(sizes), memoryview(data)
    bounds = zip((ends - sizes)[order].tolist(), ends[order].tolist(), strict=True)
    return b"".join([view[start:end] for start, end in bounds])


class TwoLevelNetwork(Network):
    def __init__(
        self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None], hosts: Hosts
    ) -> None:
        super().__init__(comm, wait, hosts)
        self._hosts = hosts
        self._routes = Routes(hosts.numbers, hosts.members, self.rank)
        # At worst, one relay gets all that its host sends.
        self.largest_round = max(1, self.largest_round // max(map(len, hosts.members)))

    def maximum(self, words: array[int]) -> Iterator[MPI.Request]:
        hosts = self._hosts
        yield hosts.within.Iallreduce(MPI.IN_PLACE, words, MPI.MAX)
        if hosts.leaders:
            yield hosts.leaders.Iallreduce(MPI.IN_PLACE, words, MPI.MAX)
        yield hosts.within.Ibcast(words)

    def trade(self, numbers: Sequence[int]) -> Sequence[int]:
        taken: list[int] = self._trade(np.array(numbers, np.int64))[1].tolist()
        return taken

    def exchange(self, data: bytes, sizes: Sequence[int]) -> tuple[memoryview, Sequence[int]]:
        routes, outgoing = self._routes, np.array(sizes, np.int64)
        passing, incoming = self._trade(outgoing)
        received = self._relay(data, outgoing, passing, incoming)[1]
        leaving = passing.reshape(routes.grid).sum(axis=0)[routes.leaves_host]
        self.messages_between_hosts += int(np.count_nonzero(leaving))
        return memoryview(received), incoming.tolist()

    def _trade(self, numbers: Sizes) -> tuple[Sizes, Sizes]:
        """The numbers that passed through this rank, and those that are for it."""
        words = np.full(self.size, _WORD)
        passing = np.full(len(self._routes.by_destination), _WORD)
        passed, taken = self._relay(numbers.tobytes(), words, passing, words)
        return np.frombuffer(passed, np.int64), np.frombuffer(taken, np.int64)

    def _relay(
        self, data: bytes, outgoing: Sizes, passing: Sizes, incoming: Sizes
    ) -> tuple[memoryview, bytes | memoryview]:
        """What passed through this rank and what came for it, given all stretches' sizes."""
        routes = self._routes
        to_relays = np.add.reduceat(outgoing[routes.by_relay], routes.relay_starts)
        grid = passing.reshape(routes.grid)
        gathered = allocate(int(passing.sum()))
        sending = [reordered(data, outgoing, routes.by_relay), to_relays.tolist(), MPI.BYTE]
        receiving = [gathered, grid.sum(axis=1).tolist(), MPI.BYTE]
        self.wait(self._hosts.within.Ialltoallv(sending, receiving))

        onward, coming, places = np.zeros((3, self.size), np.int64)
        onward[routes.served] = grid.sum(axis=0)
        by_host = np.add.reduceat(incoming[routes.sources], routes.host_starts)
        coming[routes.my_relays] = by_host
        places[routes.my_relays] = np.cumsum(by_host) - by_host
        received = allocate(int(by_host.sum()))
        sending = [reordered(gathered, passing, routes.by_destination), onward.tolist(), MPI.BYTE]
        receiving = [received, (coming.tolist(), places.tolist()), MPI.BYTE]
        self.wait(self.comm.Ialltoallv(sending, receiving))
        return gathered, reordered(received, incoming[routes.sources], routes.by_source)
