"""Implements the transport over MPI.

Every collective method begins with a sync point (see `group.py`), and then moves its data.
"""

from collections.abc import Sequence

from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport import sharing
from mrgraph.runtime.transport.base import Channel, Deliver, Mailbox, PeerFailed
from mrgraph.runtime.transport.channel import MpiChannel
from mrgraph.runtime.transport.group import RankGroup
from mrgraph.runtime.transport.network import allocate


class MpiTransport:
    """The `Transport` of one context. Contexts on the same ranks share their `RankGroup`."""

    def __init__(self, group: RankGroup, timeout: float | None) -> None:
        self.rank, self.size = group.rank, group.size
        self._group = group
        self._timeout = timeout
        # The first successful `open` assigns the id, so all ranks agree on it. Later calls mix it
        # into their digest, which detects ranks that use different contexts.
        self._context_id = 0

    @property
    def hosts(self) -> tuple[int, ...]:
        hosts = self._group.network.hosts
        return hosts.host_of_rank if hosts else (0,) * self.size

    def open(self, operation: str, digest: int) -> None:
        group = self._group
        with deferred_signals:
            self._sync(operation, digest ^ self._context_id)
            if not self._context_id:
                self._context_id = group.context_count = group.context_count + 1

    def broadcast(self, payload: bytes, root: int = 0) -> bytes:
        is_root = self.rank == root
        with deferred_signals:
            maxima = self._group.try_sync(
                "a broadcast", root, self._timeout, len(payload) * is_root
            )
            if maxima is None:
                raise PeerFailed
            data = memoryview(payload) if is_root else allocate(maxima[0])
            self._group.network.broadcast(data, root)
        return payload if is_root else bytes(data)

    def share(self, pieces: Sequence[memoryview], root: int) -> memoryview | None:
        group = self._group
        with deferred_signals:
            if not (size := self._largest_share(root, pieces)):
                return None
            return sharing.share_with_all(group.network, group.hosts, pieces, size, root)

    def share_within_host(
        self, sections: Sequence[Sequence[memoryview]]
    ) -> list[memoryview] | None:
        group = self._group
        with deferred_signals:
            if not self._largest_share(0, [piece for pieces in sections for piece in pieces]):
                return None
            return sharing.share_within_host(group.network, group.hosts, sections)

    def _largest_share(self, digest: int, pieces: Sequence[memoryview]) -> int:
        """Collective. Runs a sync point, and returns the most bytes that any rank has to share."""
        maxima = self._group.try_sync("sharing data", digest, self._timeout, sum(map(len, pieces)))
        if maxima is None:
            raise PeerFailed
        return maxima[0]

    def allgather(self, payload: bytes) -> list[bytes]:
        with deferred_signals:
            max_length = self._sync("the end of a run", 0, len(payload))
            return self._group.network.allgather(payload) if max_length else [b""] * self.size

    def channel(self, buffer: int, digest: int, deliver: Deliver) -> Channel:
        return MpiChannel(self._group, self._timeout, buffer, digest, deliver)

    @property
    def mailbox(self) -> Mailbox:
        return self._group.mailbox

    def fail(self) -> None:
        self._group.announce_failure(self._timeout)

    def close(self) -> None:
        """Does nothing, because other contexts and the exit barrier still need the group."""

    def _sync(self, operation: str, digest: int, value: int = 0) -> int:
        """Collective. Runs a sync point, and returns the maximum of `value` over all ranks.

        It also frees the shared-memory windows that no rank uses any more, and discards the
        messages that the mailboxes have left in flight.
        """
        group = self._group
        hosts = group.network.hosts
        unused = hosts is not None and hosts.windows.any_unused
        while True:
            values = value, unused, group.mailbox.has_messages_in_flight()
            maximum, any_unused, any_mail = group.sync(operation, digest, self._timeout, *values)
            if not any_mail:
                break
            group.mailbox.receive(None)
        if any_unused:
            self._group.hosts.windows.free_unused()
        return maximum
