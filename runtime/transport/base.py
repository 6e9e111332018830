"""The interface through which the driver and the executor communicate with other ranks.

A *frame* is a tagged payload for another rank. A *round* is one all-to-all exchange of queued
frames. The *verdict* is the all-gather of success or failure that ends every run.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

# A callback that receives each frame as (source rank, tag, payload). The payload is 8-byte aligned
# and writable, and the callback may keep it.
Deliver = Callable[[int, int, memoryview], None]


class PeerFailed(BaseException):
    """Another rank has failed. No further round takes place, and all ranks go on to the verdict."""


class Channel(Protocol):
    """The sequence of rounds of one superstep. Rounds are collective, and a method may join one.

    A round stays in flight between calls. Frames from one source arrive whole and in order, during
    any call but `queue`. Every rank ends by calling `drain` or `Transport.fail`, or by getting
    `PeerFailed`. An exception from `deliver` is raised only between rounds.
    """

    rounds: int
    bytes_sent: int
    bytes_received: int
    messages_between_hosts: int
    seconds_exchanging: float
    seconds_waiting: float
    # A rank adds one when it reaches a barrier. It has passed it once every rank has reached it.
    barriers_reached: int
    barriers_passed: int

    def send(
        self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview], share: float = 1
    ) -> None:
        """Queues a frame for other ranks, and waits for rounds while the send buffer is full.

        The pieces are flat byte views. They are copied later, so the caller must not change them.
        Queued frames may take this `share` of the buffer, or two rounds' worth if that is more.
        """

    def queue(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        """Queues a small frame, and runs no round. It may be called while a frame is delivered."""

    def flush(self, is_interrupted: Callable[[], bool] | None = None) -> None:
        """Joins a round, and waits until it ends or the condition holds, which must not raise."""

    def poll(self) -> None:
        """Advances the round in flight, or joins one that is due. Any batch can afford it."""

    def drain(self) -> None:
        """Declares that this rank has finished sending, and joins rounds until all ranks have."""


class Mailbox(Protocol):
    """Messages between two ranks, outside the rounds. No method waits, and none is collective.

    The verdict discards the messages that have not been received. One thread at a time may call.
    """

    # Whether a thread other than the one that runs the rounds may use it.
    allows_threads: bool

    def send(self, rank: int, tag: int, pieces: Sequence[memoryview]) -> None: ...

    def receive(self, tag: int) -> list[tuple[int, memoryview]]:
        """Returns the source and payload of each message with this tag that has arrived."""


class Transport(Protocol):
    """The communication between the ranks of one context."""

    rank: int
    size: int

    @property
    def hosts(self) -> tuple[int, ...]:
        """Each rank's host, numbered from 0 in order of first appearance. Valid after `open`."""

    def open(self, operation: str, digest: int) -> None:
        """Collective. Begins an operation such as `compute`, identified by a 63-bit digest.

        Raises CollectiveError unless all ranks pass the same operation and digest.
        """

    def broadcast(self, payload: bytes, root: int = 0) -> bytes:
        """Collective. Returns the root's payload."""

    def share(self, pieces: Sequence[memoryview], root: int) -> memoryview | None:
        """Collective. Returns the root's pieces, concatenated and read-only, in one copy per host.

        The other ranks pass no pieces. The result is None if there are no bytes.
        """

    def share_within_host(
        self, sections: Sequence[Sequence[memoryview]]
    ) -> list[memoryview] | None:
        """Collective. Returns each section's pieces from all ranks of this host, in rank order.

        The ranks of a host pass the same number of sections, and get one read-only copy between
        them. Each section is 8-byte aligned. The result is None if no host has any bytes.
        """

    def allgather(self, payload: bytes) -> list[bytes]:
        """Collective. Returns every rank's payload, in rank order."""

    def channel(self, buffer: int, digest: int, deliver: Deliver) -> Channel:
        """Starts a superstep with a send buffer of `buffer` bytes.

        Its rounds check that all ranks passed the same plan digest.
        """

    @property
    def mailbox(self) -> Mailbox:
        """Valid after `open`, if there are several ranks."""

    def fail(self) -> None:
        """Tells all ranks that this one has failed, at any point between `open` and the verdict.

        Ranks in a round, a `broadcast` or a `share` get `PeerFailed`. Ranks in an `allgather` keep
        waiting, because that call is the verdict, which this rank must join next.
        """

    def close(self) -> None:
        """Ends this context's use of the ranks."""
