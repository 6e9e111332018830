"""The transport of one context on several ranks."""

from collections.abc import Sequence

from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport import sharing
from mrgraph.runtime.transport.base import Channel, Deliver, PeerFailed
from mrgraph.runtime.transport.channel import MpiChannel
from mrgraph.runtime.transport.link import Link
from mrgraph.runtime.transport.network import allocate


class MpiTransport:
    def __init__(self, link: Link, timeout: float | None) -> None:
        self.rank, self.size = link.rank, link.size
        self._link = link
        self._timeout = timeout
        # Given by the first call that all ranks open, so ranks agree on it.
        self._number = 0

    @property
    def hosts(self) -> tuple[int, ...]:
        hosts = self._link.network.hosts
        return hosts.numbers if hosts else (0,) * self.size

    def open(self, operation: str, digest: int) -> None:
        link = self._link
        with deferred_signals:
            self._meet(operation, digest ^ self._number)
            if not self._number:
                self._number = link.contexts = link.contexts + 1

    def broadcast(self, payload: bytes, root: int = 0) -> bytes:
        is_root = self.rank == root
        with deferred_signals:
            agreed = self._link.step("a broadcast", root, self._timeout, len(payload) * is_root)
            if agreed is None:
                raise PeerFailed
            data = memoryview(payload) if is_root else allocate(agreed[0])
            self._link.network.broadcast(data, root)
        return payload if is_root else bytes(data)

    def share(self, pieces: Sequence[memoryview], root: int | None) -> memoryview | None:
        link, size = self._link, sum(map(len, pieces))
        with deferred_signals:
            agreed = link.step("sharing data", root or 0, self._timeout, size)
            if agreed is None:
                raise PeerFailed
            if not agreed[0]:
                return None
            if root is None:
                return sharing.share_within_host(link.network, link.hosts, pieces)
            return sharing.share_with_all(link.network, link.hosts, pieces, agreed[0], root)

    def allgather(self, payload: bytes) -> list[bytes]:
        with deferred_signals:
            longest = self._meet("the end of a run", 0, len(payload))
            return self._link.network.allgather(payload) if longest else [b""] * self.size

    def channel(self, buffer: int, digest: int, deliver: Deliver) -> Channel:
        return MpiChannel(self._link, self._timeout, buffer, digest, deliver)

    def fail(self) -> None:
        self._link.announce_failure(self._timeout)

    def close(self) -> None:
        """The link stays, for other contexts and to say bye."""

    def _meet(self, doing: str, digest: int, number: int = 0) -> int:
        """The largest rank's number. Windows that nobody views any more are freed on the way."""
        hosts = self._link.network.hosts
        unused = hosts is not None and hosts.windows.any_unused
        largest, any_unused = self._link.meet(doing, digest, self._timeout, number, unused)
        if any_unused:
            self._link.hosts.windows.free_unused()
        return largest
