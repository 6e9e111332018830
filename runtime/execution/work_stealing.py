"""Lets idle ranks take over the unstarted work of one scan, with no master.

An idle rank sends one request to each of its *neighbours*, the ranks at distances 1, 2, 4, ... in
both directions. A request is never refused: it waits there until that rank has work to lend. So a
rank sends nothing while it stays idle, and work spreads in a logarithmic number of hops. A loan is
a share of all that the lender has left, so the number of loans does not follow the job's size,
except in a file that cannot be cut, whose rows must be sent as they are read.

A loan is *settled* once its work is done, along with any further loans that were made from it, and
the lender is then told. A rank whose own work is settled enters a barrier, but goes on borrowing.
When all ranks have entered it, no work is left anywhere. This is the termination detection of
Dijkstra and Scholten. Only the barrier waits, and it waits in rounds, which report any failure.
"""

from __future__ import annotations

import functools
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from mrgraph.data.markers import LoanId
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.algorithms.copying import can_be_copied
from mrgraph.runtime.execution import poller
from mrgraph.runtime.execution.loans import Loan, decode_message, encode_message
from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.operators.restore_order import RestoreOrder
from mrgraph.runtime.operators.scan import Scan, ScanWork
from mrgraph.runtime.transport.base import Channel, Mailbox

_SECONDS_BETWEEN_POLLS = 0.004
# The ranks of a small job finish within this time of each other, and then send no requests.
_SECONDS_BEFORE_REQUESTS = 0.001
# A rank lends only if it has this much work left, in seconds and as a share of its time so far.
_MIN_SECONDS_LEFT, _MIN_SHARE_LEFT = 0.005, 1 / 64
# A rank reports its finished work at these intervals, in seconds and as a share of its time so far.
_MIN_REPORT_SECONDS, _MIN_REPORT_SHARE = 1.0, 1 / 16
_MAX_LENT_BYTES = 1 << 28

_poller = poller.Poller()


class _Request(NamedTuple):
    """The sender is idle."""


class _Settled(NamedTuple):
    loan: LoanId


class _Report(NamedTuple):
    """The finished work of the sender, and of the ranks below it in a binomial tree."""

    weight: float
    rows: int


@functools.cache
def neighbours(rank: int, ranks: int) -> frozenset[int]:
    distances = (1 << bit for bit in range((ranks // 2).bit_length()))
    return frozenset((rank + sign * distance) % ranks for distance in distances for sign in (1, -1))


class WorkStealing:
    """One rank's side of the stealing for one scan. Every rank must call `borrow` or fail."""

    def __init__(
        self,
        scan: Scan,
        numbers: Mapping[Op, int],
        restorers: Sequence[RestoreOrder],
        mailbox: Mailbox,
        channel: Channel,
    ) -> None:
        """`numbers` has those of the scan and its maps. `restorers` may get rows that cannot go."""
        self._scan, self._numbers, self._restorers = scan, numbers, restorers
        self._mailbox, self._channel, self._env = mailbox, channel, scan.env
        self._tag, self._rank = numbers[scan.op], scan.env.rank
        # The poller's thread and the rank's own hold this lock to use anything below.
        self._lock = threading.Lock()
        # The ranks whose requests wait here, and the ranks at which this one's requests wait.
        self._idle_ranks: list[int] = []
        self._asked: set[int] = set()
        self._borrowed: deque[Loan] = deque()
        # The loan that is being worked on, or None for this rank's own work, and its owner.
        self._current: LoanId | None = None
        self._owner, self._is_busy = self._rank, True
        # For each of those, how many of its own work and its loans are not settled yet.
        self._unsettled = Counter[LoanId | None]([None])
        self._lent_from: dict[LoanId, LoanId | None] = {}
        self._loans_made = 0
        self._steps_that_stay: set[tuple[Any, int]] = set()
        self._reports: dict[int, _Report] = {}
        self._last_report = _Report(0.0, 0)
        self._error: Exception | None = None
        self._start = self._last_poll = self._idle_since = perf_counter()
        self._next_report = self._start + _MIN_REPORT_SECONDS / 2
        if mailbox.allows_threads:
            _poller.start(self._poll_if_stalled)

    def close(self) -> None:
        _poller.stop()

    def poll(self) -> None:
        """Answers the other ranks. It is cheap enough for every batch."""
        if perf_counter() - self._last_poll > _SECONDS_BETWEEN_POLLS:
            with deferred_signals:
                self._exchange_messages()
            self._raise_any_error()

    def borrow(self) -> Iterator[Loan]:
        """Collective. Yields loans, each to be done before the next, until all ranks are done."""
        channel = self._channel
        barrier = channel.barriers_reached + 1
        while channel.barriers_passed < barrier:
            with deferred_signals, self._lock:
                if self._is_busy:
                    self._is_busy, self._idle_since = False, perf_counter()
                    self._settle(self._current)
                if loan := self._borrowed.popleft() if self._borrowed else None:
                    self._current, self._owner, self._is_busy = loan.id, loan.owner, True
                    self._unsettled[loan.id] = 1
                if None not in self._unsettled:
                    channel.barriers_reached = barrier
            if loan:
                yield loan
            else:
                channel.flush(self._has_news)
            self._raise_any_error()

    def _has_news(self) -> bool:
        self._exchange_messages()
        return bool(self._borrowed or self._error)

    def _poll_if_stalled(self) -> None:
        if perf_counter() - self._last_poll > poller.INTERVAL_SECONDS / 2:
            self._exchange_messages()

    def _raise_any_error(self) -> None:
        if self._error:
            raise self._error

    def _exchange_messages(self) -> None:
        """Keeps any error for later, since it may run in another thread or within a round."""
        with self._lock:
            if self._error:
                return
            self._last_poll = now = perf_counter()
            try:
                for source, payload in self._mailbox.receive(self._tag):
                    self._take(source, decode_message(payload))
                if self._is_busy:
                    self._lend(max(_MIN_SECONDS_LEFT, _MIN_SHARE_LEFT * (now - self._start)))
                elif not self._borrowed and now - self._idle_since > _SECONDS_BEFORE_REQUESTS:
                    self._ask()
                if now > self._next_report:
                    self._report(now)
            except Exception as error:
                self._error = error

    def _send(self, rank: int, pieces: Sequence[memoryview]) -> None:
        self._scan.counts["balancing_messages"] += 1
        self._mailbox.send(rank, self._tag, pieces)

    def _take(self, source: int, message: object) -> None:
        if isinstance(message, _Request):
            self._idle_ranks.append(source)
        elif isinstance(message, Loan):
            self._asked.discard(source)
            self._borrowed.append(message)
        elif isinstance(message, _Settled):
            self._settle(self._lent_from.pop(message.loan))
        elif isinstance(message, _Report):
            self._reports[source] = message
            self._scan.done_by_others = _sum(self._reports.values())

    def _ask(self) -> None:
        if any(restorer.rows_can_move is False for restorer in self._restorers):
            return
        for rank in neighbours(self._rank, self._env.ranks) - self._asked:
            self._asked.add(rank)
            self._send(rank, encode_message(_Request()))

    def _settle(self, work: LoanId | None) -> None:
        """Notes that some work, or one of the loans that were made from it, is done."""
        self._unsettled[work] -= 1
        if self._unsettled[work]:
            return
        del self._unsettled[work]
        if work and work[0] == self._rank:
            self._settle(self._lent_from.pop(work))
        elif work:
            self._send(work[0], encode_message(_Settled(work)))

    def _lend(self, min_seconds: float) -> None:
        """Gives each idle rank an equal share of the unstarted work, as far as there is any."""
        for rank in list(self._idle_ranks):
            if loan := self._passed_on(rank) or self._new_loan(rank, min_seconds):
                self._idle_ranks.remove(rank)
                self._send(rank, loan.encode())

    def _shares_host(self, rank: int) -> bool:
        return self._env.hosts[rank] == self._env.hosts[self._rank]

    def _passed_on(self, rank: int) -> Loan | None:
        """Removes a loan that came while this rank was busy."""
        if self._borrowed and (not self._borrowed[-1].step or self._shares_host(rank)):
            return self._borrowed.pop()
        return None

    def _new_loan(self, rank: int, min_seconds: float) -> Loan | None:
        scan = self._scan
        # A rank's own rows stay until some have shown what kind of output they have.
        has_shown = self._current is not None or scan.finished_weight > 0
        if not all(
            has_shown if r.rows_can_move is None else r.rows_can_move for r in self._restorers
        ):
            return None
        loan_id, share = (self._rank, self._loans_made), 1 / (len(self._idle_ranks) + 1)
        with scan.backlog.lock:
            work = scan.lend(loan_id, share, min_seconds)
            loan = Loan(loan_id, self._owner, work) if work else None
            # A function may have left something on this host's disk for the next function.
            if not loan and self._shares_host(rank) and scan.op.scan.unfinished is None:
                loan = self._loan_from_maps(loan_id, share, min_seconds)
        if loan:
            self._loans_made += 1
            scan.counts["loans"] += 1
            self._lent_from[loan_id] = self._current
            self._unsettled[self._current] += 1
        return loan

    def _loan_from_maps(self, loan_id: LoanId, share: float, min_seconds: float) -> Loan | None:
        """Lends rows that wait for a step of a map, such as the output of a `flat_map`."""
        lending_steps = self._scan.balancing.lending_steps
        for rows in self._scan.backlog.waiting:
            count, step = rows.stop - rows.start, rows.step
            if not (count and step) or rows.parent or step in self._steps_that_stay:
                continue
            if step[1] >= lending_steps[step[0]] or rows.pace.seconds_for(count) < min_seconds:
                continue
            if rows.batch.nbytes * share > _MAX_LENT_BYTES or not can_be_copied(rows.batch):
                self._steps_that_stay.add(step)
                continue
            last = rows.lend(loan_id, share)
            batch = rows.batch.slice(last.start, last.stop)
            place = self._numbers[step[0]], step[1]
            return Loan(loan_id, self._owner, ScanWork(rows=batch), place)
        return None

    def _report(self, now: float) -> None:
        """Passes the finished work on towards rank 0, which shows the progress."""
        self._next_report = now + max(_MIN_REPORT_SECONDS, _MIN_REPORT_SHARE * (now - self._start))
        report = _sum(
            [_Report(self._scan.finished_weight, self._scan.rows_done), *self._reports.values()]
        )
        if self._rank and self._env.settings.progress is not False and report != self._last_report:
            self._last_report = report
            self._send(self._rank & (self._rank - 1), encode_message(report))


def _sum(reports: Any) -> _Report:
    weights, rows = zip(*reports, strict=True)
    return _Report(sum(weights), sum(rows))
