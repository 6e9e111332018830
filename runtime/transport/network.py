"""The collective operations that steps are made of, with every rank talking to every other."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from mpi4py import MPI

from mrgraph.runtime.transport.hosts import Hosts

# The most bytes in one MPI call: before MPI 4, counts are 32-bit.
MESSAGE_LIMIT = 1 << 30


def allocate(size: int) -> memoryview:
    """Aligned, and not filled."""
    return np.empty(size, np.uint8).data


def clip(sizes: Sequence[int], limit: int, first: int = 0) -> Sequence[int]:
    """Cuts `sizes` to a total of `limit`, serving them in turn from `first`."""
    if sum(sizes) <= limit:
        return sizes
    clipped = [0] * len(sizes)
    for index in range(first - len(sizes), first):
        clipped[index] = min(sizes[index], limit)
        limit -= clipped[index]
        if not limit:
            break
    return clipped


class Network:
    """All methods are collective, and rely on a step to have brought every rank here."""

    def __init__(
        self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None], hosts: Hosts | None = None
    ) -> None:
        self.comm = comm
        self.rank, self.size = comm.rank, comm.size
        self.wait = wait
        # None until the ranks have first met.
        self.hosts = hosts
        self.largest_round = MESSAGE_LIMIT
        # Messages of data that this rank has sent to other hosts.
        self.messages_between_hosts = 0

    def maximum(self, words: array[int]) -> Iterator[MPI.Request]:
        """Reduces in place, once each request has been completed in turn. It is a barrier."""
        yield self.comm.Iallreduce(MPI.IN_PLACE, words, MPI.MAX)

    def trade(self, numbers: Sequence[int]) -> Sequence[int]:
        """Gives each rank a number, and returns the number from each."""
        given = array("q", numbers)
        taken = given[:]
        self.wait(self.comm.Ialltoall(given, taken))
        return taken

    def exchange(self, data: bytes, sizes: Sequence[int]) -> tuple[memoryview, Sequence[int]]:
        """Gives each rank its stretch of `data`. Returns what came, in the same form."""
        incoming = self.trade(sizes)
        received = allocate(sum(incoming))
        self.wait(self.comm.Ialltoallv([data, sizes, MPI.BYTE], [received, incoming, MPI.BYTE]))
        if (hosts := self.hosts) and len(hosts.members) > 1:
            pairs = zip(sizes, hosts.numbers, strict=True)
            self.messages_between_hosts += sum(1 for n, host in pairs if n and host != hosts.here)
        return received, incoming

    def broadcast(self, data: memoryview, root: int, comm: MPI.Intracomm | None = None) -> None:
        """In place."""
        for start in range(0, len(data), MESSAGE_LIMIT):
            part = data[start : start + MESSAGE_LIMIT]
            self.wait((comm or self.comm).Ibcast([part, MPI.BYTE], root))

    def allgather(self, payload: bytes) -> list[bytes]:
        left = array("q", [0]) * self.size
        self.wait(self.comm.Iallgather(array("q", [len(payload)]), left))
        parts: list[list[memoryview]] = [[] for _ in left]
        while any(left):
            sizes = list(clip(left, MESSAGE_LIMIT))
            mine = memoryview(payload)[len(payload) - left[self.rank] :][: sizes[self.rank]]
            received = allocate(sum(sizes))
            self.wait(self.comm.Iallgatherv([mine, MPI.BYTE], [received, sizes, MPI.BYTE]))
            for rank, size in enumerate(sizes):
                parts[rank].append(received[:size])
                received = received[size:]
                left[rank] -= size
        return [b"".join(pieces) for pieces in parts]
