"""Gives bytes to many ranks, with one copy per host if possible."""

import mmap
from collections.abc import Sequence

import numpy as np

from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.network import Network, allocate

_SECTION_ALIGNMENT = 8


def share_within_host(
    network: Network, hosts: Hosts, sections: Sequence[Sequence[memoryview]]
) -> list[memoryview]:
    """Collective. Returns each section's pieces from all of this host's ranks, concatenated."""
    comm = hosts.local_comm
    sizes = np.empty((comm.size, len(sections)), np.int64)
    own_sizes = np.array([sum(map(len, pieces)) for pieces in sections], np.int64)
    network.wait(comm.Iallgather(own_sizes, sizes))
    totals = sizes.sum(axis=0)
    padded = totals + -totals % _SECTION_ALIGNMENT
    # Where each rank's part of each section begins.
    starts = (np.cumsum(padded) - padded + np.cumsum(sizes, axis=0) - sizes).tolist()
    window = hosts.windows.allocate(int(padded.sum()))
    memory = allocate(int(padded.sum())) if window is None else window
    for start, pieces in zip(starts[comm.rank], sections, strict=True):
        _write(memory, start, pieces)
    if window is not None:
        hosts.windows.publish()
    else:
        for section in np.flatnonzero(totals).tolist():
            data = memory[starts[0][section] :][: totals[section]]
            network.allgather_in_place(data, sizes[:, section].tolist(), comm)
    return [memory[a : a + n].toreadonly() for a, n in zip(starts[0], totals, strict=True)]


def _write(memory: memoryview, start: int, pieces: Sequence[memoryview]) -> None:
    for piece in pieces:
        memory[start : start + len(piece)] = piece
        start += len(piece)


def share_with_all(
    network: Network, hosts: Hosts, pieces: Sequence[memoryview], size: int, root: int
) -> memoryview:
    """Collective. Returns the root's concatenated pieces, sending them once to each host."""
    copy, root_host = _HostCopy(network, hosts, size), hosts.host_of_rank[root]
    if hosts.own_host == root_host:
        copy.fill(pieces, hosts.members[root_host].index(root))
    if hosts.leader_comm:
        network.broadcast(copy.memory, root_host, hosts.leader_comm)
    if hosts.own_host != root_host:
        copy.fill((), 0)
    return copy.memory.toreadonly()


class _HostCopy:
    """A host's copy of the data: a shared-memory window if possible, else a buffer per rank."""

    def __init__(self, network: Network, hosts: Hosts, size: int) -> None:
        self._network, self._hosts = network, hosts
        self._window = hosts.windows.allocate(size)
        self.memory = allocate(size) if self._window is None else self._window
        if self._window is not None:
            # Page faults are slow, so each rank touches some pages before one rank fills them.
            rank, ranks = hosts.local_comm.rank, hosts.local_comm.size
            own_part = self._window[size * rank // ranks : size * (rank + 1) // ranks]
            np.frombuffer(own_part, np.uint8)[:: mmap.PAGESIZE] = 0
            hosts.windows.publish()

    def fill(self, pieces: Sequence[memoryview], source: int) -> None:
        """Collective over the host. Makes the memory of local rank `source` visible to all ranks.

        The source first writes its pieces, if it has any. The other ranks pass none.
        """
        _write(self.memory, 0, pieces)
        if self._window is None:
            self._network.broadcast(self.memory, source, self._hosts.local_comm)
        else:
            self._hosts.windows.publish()
