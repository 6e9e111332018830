"""Runs the rounds of a superstep over MPI.

A round is a sync point (see `group.py`) followed by an all-to-all of queued bytes. A rank joins a
round when its send buffer is full, when the polling interval has passed, or when it has finished.
"""

import time
from collections.abc import Sequence

from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport.base import Deliver, PeerFailed
from mrgraph.runtime.transport.frames import Inbox, Outbox
from mrgraph.runtime.transport.group import RankGroup
from mrgraph.runtime.transport.network import clip

_MIN_POLL_SECONDS = 0.05
_MAX_POLL_SECONDS = 2.0
# In one round, a rank sends and receives at most the send buffer's size, clamped to these bounds.
# Small rounds stay in cache and save memory. With many ranks, the upper bound grows by
# `_ROUND_BYTES_PER_RANK`, so that the individual messages do not get too small.
MIN_ROUND_BYTES = 1 << 14
_DEFAULT_ROUND_BYTES = 1 << 20
MAX_ROUND_BYTES = 1 << 22
_ROUND_BYTES_PER_RANK = 1 << 15


class MpiChannel:
    """The `Channel` of a superstep that runs on several ranks."""

    def __init__(
        self, group: RankGroup, timeout: float | None, buffer: int, digest: int, deliver: Deliver
    ) -> None:
        self.rounds = self.bytes_sent = self.bytes_received = self.messages_between_hosts = 0
        self.seconds_exchanging = self.seconds_waiting = 0.0
        self._group = group
        self._timeout = timeout
        self._digest = digest
        preferred_bytes = min(max(buffer // 8, _DEFAULT_ROUND_BYTES), MAX_ROUND_BYTES)
        max_bytes = max(preferred_bytes, _ROUND_BYTES_PER_RANK * group.size)
        self._round_limit = min(
            max(buffer, MIN_ROUND_BYTES), max_bytes, group.network.max_round_bytes
        )
        self._flush_threshold = min(buffer, max_bytes)
        self._outbox = Outbox(group.size)
        self._inbox = Inbox(deliver)
        self._poll_interval = _MIN_POLL_SECONDS
        self._next_poll = time.monotonic() + self._poll_interval
        self._peer_failed = False

    def send(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        self._outbox.add(ranks, tag, pieces)
        if self._outbox.total >= self._flush_threshold:
            self._flush(has_more=True, is_full=True)

    def queue(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        self._outbox.add(ranks, tag, pieces)

    def flush(self) -> None:
        self._flush(has_more=True, is_full=False)

    def poll(self) -> None:
        if time.monotonic() >= self._next_poll:
            self._flush(has_more=True, is_full=False)

    def drain(self) -> None:
        while self._flush(has_more=False, is_full=False):
            pass

    def _flush(self, *, has_more: bool, is_full: bool) -> bool:
        """Collective. Runs rounds until all outboxes are empty.

        Returns whether any rank may still queue more frames. The polling interval doubles after
        each flush, unless some rank's buffer was full, which resets it.
        """
        backlog = True
        any_full = False
        while backlog:
            any_more, round_any_full, backlog = self._round(has_more, is_full)
            any_full |= round_any_full
        doubled = min(2 * self._poll_interval, _MAX_POLL_SECONDS)
        self._poll_interval = _MIN_POLL_SECONDS if any_full else doubled
        self._next_poll = time.monotonic() + self._poll_interval
        return any_more

    def _round(self, has_more: bool, is_full: bool) -> tuple[bool, bool, bool]:
        """Collective. Runs one round, and returns three flags on which all ranks agree.

        They say whether any rank may still queue more frames, arrived with a full buffer, and may
        have data left in its outbox.
        """
        group, outbox, limit = self._group, self._outbox, self._round_limit
        if self._peer_failed:
            raise PeerFailed
        # Each rank serves the next rank first, so that they do not all fill the same receiver.
        send_sizes = clip(outbox.sizes, limit, group.rank + 1)
        # No receiver can exceed the limit while every sender stays within an equal share of it.
        over_quota = max(send_sizes) * (group.size - 1) > limit
        flags = has_more, is_full, outbox.total, outbox.total > limit, over_quota
        arrived = time.monotonic()
        with deferred_signals:
            maxima = group.try_sync("a superstep", self._digest, self._timeout, *flags)
            synced = time.monotonic()
            self.rounds += 1
            self.seconds_waiting += synced - arrived
            if maxima is None:
                self._peer_failed = True
                raise PeerFailed
            any_more, any_full, any_data, backlog, needs_grants = maxima
            if not any_data:
                return bool(any_more), bool(any_full), False
            network = group.network
            if needs_grants:
                # Senders propose sizes, and each receiver grants as much as fits its limit.
                send_sizes = network.all_to_all(
                    clip(network.all_to_all(send_sizes), limit, group.rank + 1)
                )
            sizes, messages = list(send_sizes), network.messages_between_hosts
            received, incoming = network.exchange(outbox.pack(sizes), sizes)
        self.bytes_sent += sum(sizes)
        self.bytes_received += len(received)
        self.messages_between_hosts += network.messages_between_hosts - messages
        self.seconds_exchanging += time.monotonic() - synced
        self._inbox.unpack(received, incoming)
        return bool(any_more), bool(any_full), bool(backlog or needs_grants)
