"""What the driver and the executor ask of a transport."""

from collections.abc import Callable, Sequence
from typing import Protocol

# (source rank, tag, payload). The payload is 8-byte aligned, writable, and the callee's to keep.
Deliver = Callable[[int, int, memoryview], None]


class PeerFailed(BaseException):
    """Another rank has failed. No round follows, and all ranks go on to the verdict."""


class Channel(Protocol):
    """One superstep's sequence of rounds. Every method is collective in effect.

    Frames from one source arrive whole and in order, during any of these calls. All ranks end with
    `drain` or `Transport.fail`, or get `PeerFailed`. An exception from `deliver` is raised once the
    round is complete, so that `fail` can follow.
    """

    rounds: int
    bytes_sent: int
    bytes_received: int
    messages_between_hosts: int
    seconds_exchanging: float
    seconds_waiting: float

    def send(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        """Queues a frame for other ranks, and runs rounds while the send buffer is full.

        The pieces are flat views of bytes. They are not copied yet, so must not change afterwards.
        """

    def poll(self) -> None:
        """Joins a round if one is due by time. Cheap enough to call between any two batches."""

    def drain(self) -> None:
        """This rank has no more to send. Takes part in rounds until no rank has."""


class Transport(Protocol):
    rank: int
    size: int

    @property
    def hosts(self) -> tuple[int, ...]:
        """Each rank's host, numbered from 0 in order of first appearance. Known after `open`."""

    def open(self, operation: str, digest: int) -> None:
        """Collective. Raises CollectiveError unless all ranks open the same call; 63-bit digest."""

    def broadcast(self, payload: bytes, root: int = 0) -> bytes:
        """Collective. The root's payload."""

    def share(self, pieces: Sequence[memoryview], root: int | None) -> memoryview | None:
        """Collective. The root's pieces end to end, read-only, in one copy on each host.

        With no root, each host's first rank gives to that host. Ranks that do not give pass no
        pieces. The result is None if no rank at all gave a byte.
        """

    def allgather(self, payload: bytes) -> list[bytes]:
        """Collective. Every rank's payload."""

    def channel(self, buffer: int, digest: int, deliver: Deliver) -> Channel:
        """Starts a superstep. Its first round checks that all ranks give the same plan digest."""

    def fail(self) -> None:
        """Tells all ranks that this one has failed, at any point between `open` and the verdict.

        Ranks in a round, a `broadcast` or a `share` get `PeerFailed`. Ranks in an `allgather` go
        on waiting: that is the verdict, which this rank must join next.
        """

    def close(self) -> None:
        """Ends this context's use of the ranks."""
