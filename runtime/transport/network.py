"""The MPI collectives that move the transport's data.

They are all nonblocking calls. Those of a round are `Steps`, so that a rank can compute between
them. The others are completed through a `wait` callback that can time out.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

import numpy as np
from mpi4py import MPI

from mrgraph.runtime.transport.hosts import Hosts

T = TypeVar("T")
# An operation that yields MPI requests, and returns a value. The caller must complete each request
# before it takes the next.
Steps = Generator[MPI.Request, None, T]

# One MPI call moves at most this many bytes, because counts are 32-bit before MPI 4.
MAX_MESSAGE_BYTES = 1 << 30


def allocate(size: int) -> memoryview:
    """Returns an aligned, uninitialized buffer of `size` bytes."""
    return np.empty(size, np.uint8).data


def clip(sizes: Sequence[int], limit: int, first: int = 0) -> Sequence[int]:
    """Reduces `sizes` to a total of at most `limit`, serving them cyclically from index `first`."""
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
    """Collective operations in which every rank communicates directly with every other.

    All methods are collective. `allreduce_max` implements the sync point, and the others may be
    called only after a sync point has shown that every rank will call them.
    """

    def __init__(
        self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None], hosts: Hosts | None = None
    ) -> None:
        self.comm = comm
        self.rank, self.size = comm.rank, comm.size
        self.wait = wait
        # The hosts are None until the first sync point.
        self.hosts = hosts
        self.max_round_bytes = MAX_MESSAGE_BYTES
        # The number of data messages that this rank has sent to other hosts.
        self.messages_between_hosts = 0

    def allreduce_max(self, values: array[int]) -> Iterator[MPI.Request]:
        """Reduces `values` in place to their maxima, which also acts as a barrier.

        The caller must complete each yielded request before it takes the next.
        """
        yield self.comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)

    def all_to_all(self, numbers: Sequence[int]) -> Steps[Sequence[int]]:
        """Sends `numbers[rank]` to each rank, and returns the number received from each."""
        outgoing = array("q", numbers)
        incoming = outgoing[:]
        yield self.comm.Ialltoall(outgoing, incoming)
        return incoming

    def exchange(
        self, data: bytes, sizes: Sequence[int]
    ) -> Steps[tuple[memoryview, Sequence[int]]]:
        """Sends each rank its segment of `data`, which has `sizes[rank]` bytes.

        Returns the received segments, concatenated in rank order, and their sizes.
        """
        incoming = yield from self.all_to_all(sizes)
        received = allocate(sum(incoming))
        yield self.comm.Ialltoallv([data, sizes, MPI.BYTE], [received, incoming, MPI.BYTE])
        if (hosts := self.hosts) and len(hosts.members) > 1:
            pairs = zip(sizes, hosts.host_of_rank, strict=True)
            self.messages_between_hosts += sum(
                1 for n, host in pairs if n and host != hosts.own_host
            )
        return received, incoming

    def broadcast(self, data: memoryview, root: int, comm: MPI.Intracomm | None = None) -> None:
        """Overwrites `data` with the root's, on `comm` or by default on all ranks."""
        for start in range(0, len(data), MAX_MESSAGE_BYTES):
            part = data[start : start + MAX_MESSAGE_BYTES]
            self.wait((comm or self.comm).Ibcast([part, MPI.BYTE], root))

    def allgather_in_place(
        self, data: memoryview, sizes: Sequence[int], comm: MPI.Intracomm
    ) -> None:
        """Fills in the other ranks' segments of `data`, in which rank `r` has `sizes[r]` bytes."""
        if len(data) <= MAX_MESSAGE_BYTES:
            self.wait(comm.Iallgatherv(MPI.IN_PLACE, [data, sizes, MPI.BYTE]))
            return
        for rank, size in enumerate(sizes):
            self.broadcast(data[:size], rank, comm)
            data = data[size:]

    def allgather(self, payload: bytes) -> list[bytes]:
        """Returns every rank's payload, using several MPI calls if the total is large."""
        remaining = array("q", [0]) * self.size
        self.wait(self.comm.Iallgather(array("q", [len(payload)]), remaining))
        parts: list[list[memoryview]] = [[] for _ in remaining]
        while any(remaining):
            sizes = list(clip(remaining, MAX_MESSAGE_BYTES))
            own_part = memoryview(payload)[len(payload) - remaining[self.rank] :][
                : sizes[self.rank]
            ]
            received = allocate(sum(sizes))
            self.wait(self.comm.Iallgatherv([own_part, MPI.BYTE], [received, sizes, MPI.BYTE]))
            for rank, size in enumerate(sizes):
                parts[rank].append(received[:size])
                received = received[size:]
                remaining[rank] -= size
        return [b"".join(pieces) for pieces in parts]
