"""Runs the rounds of a superstep over MPI.

A round is a sync point (see `group.py`) followed by an all-to-all of queued bytes. A rank joins a
round when it has a round's worth to send, when the polling interval has passed, or when it has
nothing else to do. It computes on while the round is in flight, until its send buffer is full.
"""

import math
import time
from collections.abc import Callable, Sequence

from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport.base import Deliver, PeerFailed
from mrgraph.runtime.transport.frames import Inbox, Outbox
from mrgraph.runtime.transport.group import RankGroup
from mrgraph.runtime.transport.network import Steps, clip

# While any rank has more than a round's worth queued, a rank waits this long for each round before
# it computes on. That keeps the queues short while all ranks keep pace. It waits longer once all
# have joined, since the data moves only while they poll.
_PATIENCE_SECONDS, _PATIENCE_SECONDS_FOR_DATA = 0.005, 0.05
# Besides that, a rank gives the round in flight this share of the time that each batch takes.
_POLL_SHARE = 1 / 128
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
        self._buffer, self._flush_threshold = buffer, min(buffer, max_bytes)
        self._outbox = Outbox(group.size)
        self._inbox = Inbox(deliver)
        self._poll_interval = _MIN_POLL_SECONDS
        self._last_poll = time.monotonic()
        self._next_poll = self._last_poll + self._poll_interval
        self.barriers_reached = self.barriers_passed = 0
        self._is_in_flight = self._peer_failed = self._any_backlog = False
        self._patience_used = 0.0
        # Whether this rank may still queue frames, and whether any rank may still send some.
        self._has_more = self._any_more = True
        # The data of a round that has ended, and its size from each rank, until it is delivered.
        self._arrived: list[tuple[memoryview, Sequence[int]]] = []

    def send(
        self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview], share: float = 1
    ) -> None:
        outbox = self._outbox
        outbox.add(ranks, tag, pieces)
        limit = min(max(share * self._buffer, 2 * self._flush_threshold), self._buffer)
        while outbox.total >= self._flush_threshold:
            if outbox.total >= limit:
                self.flush()
                continue
            self._wait_briefly(0, is_urgent=True)
            if self._is_in_flight:
                break

    def _wait_briefly(self, seconds: float, is_urgent: bool) -> None:
        """Joins a round, and waits for `seconds`, or if urgent for the rest of its patience."""
        start = time.monotonic()

        def is_over() -> bool:
            waited = time.monotonic() - start
            patience = _PATIENCE_SECONDS_FOR_DATA if self._group.moves_data else _PATIENCE_SECONDS
            return waited >= max(seconds, patience - self._patience_used if is_urgent else 0)

        self.flush(is_over)
        if self._is_in_flight:
            self._patience_used += time.monotonic() - start

    def queue(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        self._outbox.add(ranks, tag, pieces)

    def flush(self, is_interrupted: Callable[[], bool] | None = None) -> None:
        group, start = self._group, time.monotonic()
        synced = math.inf

        def is_done() -> bool:
            nonlocal synced
            has_ended = group.advance()
            if group.moves_data and synced == math.inf:
                synced = time.monotonic()
            return has_ended or bool(is_interrupted and is_interrupted())

        with deferred_signals:
            self._join()
            group.wait_until(is_done)
            self._is_in_flight = not group.advance()
        end = time.monotonic()
        self.seconds_waiting += min(synced, end) - start
        self.seconds_exchanging += max(end - synced, 0)
        self._deliver()

    def poll(self) -> None:
        now = time.monotonic()
        if self._is_in_flight or now >= self._next_poll:
            seconds = min(_POLL_SHARE * (now - self._last_poll), _PATIENCE_SECONDS_FOR_DATA)
            self._wait_briefly(seconds, self._any_backlog)
            now = time.monotonic()
        self._last_poll = now

    def drain(self) -> None:
        self._has_more = False
        while self._any_more:
            self.flush()

    def _join(self) -> None:
        """Collective. Starts a round, unless one is in flight."""
        if self._peer_failed:
            raise PeerFailed
        if not self._is_in_flight:
            self._group.start(self._round())
            self._is_in_flight = True

    def _deliver(self) -> None:
        if self._peer_failed:
            self._next_poll = -math.inf  # A user's function may catch the exception.
            raise PeerFailed
        while self._arrived:
            self._inbox.unpack(*self._arrived.pop(0))

    def _round(self) -> Steps[None]:
        """The steps of one round. They call nothing outside the transport."""
        group, outbox, limit = self._group, self._outbox, self._round_limit
        # Each rank serves the next rank first, so that they do not all fill the same receiver.
        send_sizes = list(clip(outbox.sizes, limit, group.rank + 1))
        # No receiver can exceed the limit while every sender stays within an equal share of it.
        over_quota = max(send_sizes) * (group.size - 1) > limit
        is_full = outbox.total >= self._flush_threshold
        flags = self._has_more, is_full, outbox.total, outbox.total > limit, over_quota
        values = *flags, -self.barriers_reached
        maxima = yield from group.sync_steps("a superstep", self._digest, self._timeout, values)
        self.rounds += 1
        if maxima is None:
            self._peer_failed = True
            return
        any_more, any_full, any_data, backlog, needs_grants, fewest_barriers = maxima
        self._any_backlog = bool(backlog)
        if any_data:
            group.moves_data = True
            yield from self._exchange(send_sizes, bool(needs_grants))
            group.moves_data = False
        self._any_more = bool(any_more or backlog or needs_grants)
        self.barriers_passed, self._patience_used = -fewest_barriers, 0.0
        # The interval doubles with each round, unless some rank had a round's worth to send.
        doubled = min(2 * self._poll_interval, _MAX_POLL_SECONDS)
        self._poll_interval = _MIN_POLL_SECONDS if any_full or backlog else doubled
        self._next_poll = time.monotonic() + (0 if backlog or needs_grants else self._poll_interval)

    def _exchange(self, sizes: Sequence[int], needs_grants: bool) -> Steps[None]:
        group, network = self._group, self._group.network
        if needs_grants:
            # Senders propose sizes, and each receiver grants as much as fits its limit.
            proposed = yield from network.all_to_all(sizes)
            sizes = yield from network.all_to_all(clip(proposed, self._round_limit, group.rank + 1))
        sizes, messages = list(sizes), network.messages_between_hosts
        received, incoming = yield from network.exchange(self._outbox.pack(sizes), sizes)
        self._arrived.append((received, incoming))
        self.bytes_sent += sum(sizes)
        self.bytes_received += len(received)
        self.messages_between_hosts += network.messages_between_hosts - messages
