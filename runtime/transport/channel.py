"""A superstep's rounds."""

import time
from collections.abc import Sequence

from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport.base import Deliver, PeerFailed
from mrgraph.runtime.transport.frames import Inbox, Outbox
from mrgraph.runtime.transport.link import Link
from mrgraph.runtime.transport.network import clip

_SHORTEST_INTERVAL = 0.05
_LONGEST_INTERVAL = 2.0
# A round moves at most the send buffer's size in and out of a rank, held within these bounds.
# Small rounds stay in cache and save memory; with many ranks, messages must not get too small.
SMALLEST_ROUND = 1 << 14
_USUAL_ROUND = 1 << 20
LARGEST_ROUND = 1 << 22
_LARGEST_ROUND_PER_RANK = 1 << 15


class MpiChannel:
    def __init__(
        self, link: Link, timeout: float | None, buffer: int, digest: int, deliver: Deliver
    ) -> None:
        self.rounds = self.bytes_sent = self.bytes_received = self.messages_between_hosts = 0
        self.seconds_exchanging = self.seconds_waiting = 0.0
        self._link = link
        self._timeout = timeout
        self._digest = digest
        usual = min(max(buffer // 8, _USUAL_ROUND), LARGEST_ROUND)
        largest = max(usual, _LARGEST_ROUND_PER_RANK * link.size)
        self._limit = min(max(buffer, SMALLEST_ROUND), largest, link.network.largest_round)
        self._full = min(buffer, largest)
        self._outbox = Outbox(link.size)
        self._inbox = Inbox(deliver)
        self._interval = _SHORTEST_INTERVAL
        self._due = time.monotonic() + self._interval
        self._peer_failed = False

    def send(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        self._outbox.add(ranks, tag, pieces)
        if self._outbox.total >= self._full:
            self._flush(more=True, full=True)

    def poll(self) -> None:
        if time.monotonic() >= self._due:
            self._flush(more=True, full=False)

    def drain(self) -> None:
        while self._flush(more=False, full=False):
            pass

    def _flush(self, *, more: bool, full: bool) -> bool:
        """Runs rounds until every rank's outbox is empty. Returns whether any has more to come."""
        backlog = True
        any_full = False
        while backlog:
            any_more, came_full, backlog = self._round(more, full)
            any_full |= came_full
        longer = min(2 * self._interval, _LONGEST_INTERVAL)
        self._interval = _SHORTEST_INTERVAL if any_full else longer
        self._due = time.monotonic() + self._interval
        return any_more

    def _round(self, more: bool, full: bool) -> tuple[bool, bool, bool]:
        """Whether any rank has more to come, came with a full buffer, and may have a backlog."""
        link, outbox, limit = self._link, self._outbox, self._limit
        if self._peer_failed:
            raise PeerFailed
        # Each rank starts with its neighbour, lest all fill the same receiver.
        offers = clip(outbox.sizes, limit, link.rank + 1)
        over_quota = max(offers) * (link.size - 1) > limit
        state = more, full, outbox.total, outbox.total > limit, over_quota
        arrived = time.monotonic()
        with deferred_signals:
            agreed = link.step("a superstep", self._digest, self._timeout, *state)
            met = time.monotonic()
            self.rounds += 1
            self.seconds_waiting += met - arrived
            if agreed is None:
                self._peer_failed = True
                raise PeerFailed
            any_more, any_full, any_data, backlog, needs_grants = agreed
            if not any_data:
                return bool(any_more), bool(any_full), False
            network = link.network
            if needs_grants:
                offers = network.trade(clip(network.trade(offers), limit, link.rank + 1))
            sizes, messages = list(offers), network.messages_between_hosts
            received, incoming = network.exchange(outbox.pack(sizes), sizes)
        self.bytes_sent += sum(sizes)
        self.bytes_received += len(received)
        self.messages_between_hosts += network.messages_between_hosts - messages
        self.seconds_exchanging += time.monotonic() - met
        self._inbox.unpack(received, incoming)
        return bool(any_more), bool(any_full), bool(backlog or needs_grants)
