"""The transport of a single process, which needs no MPI library."""

from collections.abc import Callable, Sequence

from mrgraph.runtime.transport.base import Channel, Deliver, Mailbox


class _LocalChannel:
    """A channel that never runs a round."""

    rounds = bytes_sent = bytes_received = messages_between_hosts = 0
    seconds_exchanging = seconds_waiting = 0.0
    barriers_reached = barriers_passed = 0

    def send(
        self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview], share: float = 1
    ) -> None:
        raise AssertionError("a single process has no other rank to send to")

    def poll(self) -> None:
        pass

    def flush(self, is_interrupted: Callable[[], bool] | None = None) -> None:
        pass

    queue = send
    drain = poll


class LocalTransport:
    """The `Transport` of a single rank, whose collective calls return at once."""

    rank = 0
    size = 1
    hosts: tuple[int, ...] = (0,)

    def open(self, operation: str, digest: int) -> None:
        pass

    def broadcast(self, payload: bytes, root: int = 0) -> bytes:
        return payload

    def share(self, pieces: Sequence[memoryview], root: int) -> memoryview | None:
        return memoryview(b"".join(pieces)) or None

    def share_within_host(
        self, sections: Sequence[Sequence[memoryview]]
    ) -> list[memoryview] | None:
        joined = [memoryview(b"".join(pieces)) for pieces in sections]
        return joined if any(joined) else None

    def allgather(self, payload: bytes) -> list[bytes]:
        return [payload]

    def channel(self, buffer: int, digest: int, deliver: Deliver) -> Channel:
        return _LocalChannel()

    @property
    def mailbox(self) -> Mailbox:
        raise AssertionError("a single process has no other rank to write to")

    def fail(self) -> None:
        pass

    close = fail
