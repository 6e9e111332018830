"""Implements `Transport.share`: gives bytes to many ranks, with one copy per host if possible."""

from array import array
from collections.abc import Sequence

from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.network import Network, allocate


def share_within_host(network: Network, hosts: Hosts, pieces: Sequence[memoryview]) -> memoryview:
    """Collective. Returns the concatenated pieces of this host's first rank."""
    size = array("q", [sum(map(len, pieces))])
    network.wait(hosts.local_comm.Ibcast(size))
    copy = _HostCopy(network, hosts, size[0])
    copy.fill(pieces, 0)
    return copy.memory.toreadonly()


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

    def fill(self, pieces: Sequence[memoryview], source: int) -> None:
        """Collective over the host. Makes the memory of local rank `source` visible to all ranks.

        The source first writes its pieces, if it has any. The other ranks pass none.
        """
        start = 0
        for piece in pieces:
            self.memory[start : start + len(piece)] = piece
            start += len(piece)
        if self._window is None:
            self._network.broadcast(self.memory, source, self._hosts.local_comm)
        else:
            self._hosts.windows.publish()
