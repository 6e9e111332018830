"""The transport of one context on several ranks."""

from mrgraph.runtime.transport.base import Channel, Deliver, PeerFailed
from mrgraph.runtime.transport.channel import MpiChannel
from mrgraph.runtime.transport.link import Link
from mrgraph.runtime.transport.network import allocate
from mrgraph.runtime.transport.signals import shield


class MpiTransport:
    def __init__(self, link: Link, timeout: float | None) -> None:
        self.rank, self.size = link.rank, link.size
        self._link = link
        self._timeout = timeout
        # Given by the first call that all ranks open, so ranks agree on it.
        self._number = 0

    @property
    def hosts(self) -> tuple[int, ...]:
        return self._link.network.hosts

    def open(self, operation: str, digest: int) -> None:
        link = self._link
        with shield:
            link.meet(operation, digest ^ self._number, self._timeout)
            if not self._number:
                self._number = link.contexts = link.contexts + 1

    def broadcast(self, payload: bytes, root: int = 0) -> bytes:
        is_root = self.rank == root
        with shield:
            agreed = self._link.step("a broadcast", root, self._timeout, len(payload) * is_root)
            if agreed is None:
                raise PeerFailed
            data = memoryview(payload) if is_root else allocate(agreed[0])
            self._link.network.broadcast(data, root)
        return payload if is_root else bytes(data)

    def allgather(self, payload: bytes) -> list[bytes]:
        with shield:
            (longest,) = self._link.meet("the end of a run", 0, self._timeout, len(payload))
            return self._link.network.allgather(payload) if longest else [b""] * self.size

    def channel(self, buffer: int, digest: int, deliver: Deliver) -> Channel:
        return MpiChannel(self._link, self._timeout, buffer, digest, deliver)

    def fail(self) -> None:
        self._link.announce_failure(self._timeout)

    def close(self) -> None:
        """The link stays, for other contexts and to say bye."""
