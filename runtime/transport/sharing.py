"""Giving bytes to many ranks, with one copy on each host."""

from array import array
from collections.abc import Sequence

from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.network import Network, allocate


def share_within_host(network: Network, hosts: Hosts, pieces: Sequence[memoryview]) -> memoryview:
    """Collective. The pieces of this host's first rank, end to end."""
    size = array("q", [sum(map(len, pieces))])
    network.wait(hosts.within.Ibcast(size))
    copy = _HostCopy(network, hosts, size[0])
    copy.fill(pieces, 0)
    return copy.memory.toreadonly()


def share_with_all(
    network: Network, hosts: Hosts, pieces: Sequence[memoryview], size: int, root: int
) -> memoryview:
    """Collective. The root's pieces, end to end. They cross to each other host once."""
    copy, origin = _HostCopy(network, hosts, size), hosts.numbers[root]
    if hosts.here == origin:
        copy.fill(pieces, hosts.members[origin].index(root))
    if hosts.leaders:
        network.broadcast(copy.memory, origin, hosts.leaders)
    if hosts.here != origin:
        copy.fill((), 0)
    return copy.memory.toreadonly()


class _HostCopy:
    """A window if it is worth one and there is room, else private memory on each rank."""

    def __init__(self, network: Network, hosts: Hosts, size: int) -> None:
        self._network, self._hosts = network, hosts
        self._window = hosts.windows.allocate(size)
        self.memory = allocate(size) if self._window is None else self._window

    def fill(self, pieces: Sequence[memoryview], giver: int) -> None:
        """Collective over the host. The giver writes any pieces, and all then have what it has."""
        start = 0
        for piece in pieces:
            self.memory[start : start + len(piece)] = piece
            start += len(piece)
        if self._window is None:
            self._network.broadcast(self.memory, giver, self._hosts.within)
        else:
            self._hosts.windows.publish()
