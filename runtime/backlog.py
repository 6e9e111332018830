"""The rows that a rank has in hand but has not started on, which other ranks may take over.

A rank works through rows from the front, and lends them from the back. Another thread may lend
while a user's function runs, so the bounds change only under the backlog's lock.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from time import perf_counter
from typing import Any

from mrgraph.data.batch import Batch
from mrgraph.data.markers import Lent, LoanId


class Pace:
    """Estimates the time that work will take, from its latest piece and the one in progress."""

    def __init__(self) -> None:
        self._seconds_each = self._amount = self._since = 0.0

    def start(self, amount: float) -> None:
        self._amount, self._since = amount, perf_counter()

    def stop(self, amount: float) -> float:
        """Ends the piece in progress, of which `amount` was done. Returns its seconds."""
        seconds, self._amount = self.seconds_running, 0
        if amount:
            self._seconds_each = seconds / amount
        return seconds

    @property
    def seconds_running(self) -> float:
        return perf_counter() - self._since if self._amount else 0.0

    def seconds_for(self, amount: float) -> float:
        """A piece that has run for long may run for as long again, so its time counts too."""
        running = self.seconds_running
        return running + amount * max(self._seconds_each, running / (self._amount or 1))


class WaitingRows:
    """The rows of a batch from `start` to `stop`, which wait for one step."""

    def __init__(self, batch: Batch, backlog: Backlog, step: tuple[Any, int] | None) -> None:
        self.batch, self.start, self.stop = batch, 0, batch.rows
        # The map and the position of its step, or None if the rows are still in the scan.
        self.step = step
        self.pace = Pace() if step else backlog.pace
        # The waiting rows of which these are the latest piece, if they may go back there.
        self.parent: WaitingRows | None = None
        self.loans: list[LoanId] = []
        # Where `start` was when the latest output had gone downstream.
        self.passed_on = 0
        self._backlog, self._piece_start = backlog, 0

    def take(self, count: int) -> range:
        """Claims the next `count` rows at most. The result is empty once none is left."""
        with self._backlog.lock:
            self.give_back_if_overdue()
            self.pace.stop(self.start - self._piece_start)
            self._piece_start, self.start = self.start, min(self.start + count, self.stop)
            self.pace.start(self.start - self._piece_start)
            return range(self._piece_start, self.start)

    def give_back_if_overdue(self) -> None:
        """Returns the unstarted rows of a slow slice to the parent. The caller holds the lock."""
        if self.parent and self.start and self._backlog.is_overdue:
            self.parent.start -= self.stop - self.start
            self.stop = self.start

    def take_batch(self, count: int) -> Batch | None:
        rows = self.take(count)
        if len(rows) == self.batch.rows:
            return self.batch if rows else None
        return self.batch.slice(rows.start, rows.stop) if rows else None

    def put_back(self, count: int) -> None:
        """Gives up the claim to the last `count` rows that were taken."""
        with self._backlog.lock:
            self.start -= count

    def lend(self, loan: LoanId, share: float) -> range:
        """Removes a share of the waiting rows, and at least one. The caller holds the lock."""
        rows = range(self.stop - max(int((self.stop - self.start) * share), 1), self.stop)
        self.stop = rows.start
        self.loans.append(loan)
        return rows

    @property
    def rows_taken(self) -> int:
        """The rows of the latest `take`, without those that have been put back."""
        return self.start - self._piece_start


class Backlog:
    """The waiting rows of a scan and of the maps that follow it, outermost first."""

    def __init__(self, max_slice_seconds: float = float("inf")) -> None:
        """Once a slice of the scan has taken that long, its unstarted rows go back to the scan."""
        self.lock = threading.Lock()
        self.waiting: list[WaitingRows] = []
        # The pace of the scan's slices, in rows.
        self.pace = Pace()
        # The steps up to the first function, if they alone get the scan's slices and add no rows.
        self.first_steps: Collection[tuple[Any, int]] = ()
        self._max_slice_seconds = max_slice_seconds

    @property
    def is_overdue(self) -> bool:
        return self.pace.seconds_running > self._max_slice_seconds

    def fraction_done(self, depth: int = 0) -> float:
        """Returns how much of a batch, by default the outermost, has gone through all the steps."""
        fraction = 0.0
        for rows in self.waiting[depth:][::-1]:
            in_hand = max(rows.rows_taken, rows.start - rows.passed_on)
            fraction = (rows.start - (1 - fraction) * in_hand) / max(rows.stop, 1)
        return fraction

    def run(
        self,
        batch: Batch,
        step: tuple[Any, int] | None,
        process: Callable[[WaitingRows], Iterable[Batch]],
    ) -> Iterator[Batch]:
        """Yields the output of `process`, and then a marker for each loan of the batch's rows."""
        rows = WaitingRows(batch, self, step)
        with self.lock:
            if self.waiting and step in self.first_steps:
                outer = self.waiting[-1]
                is_of_slice = outer.parent or not outer.step
                rows.parent = outer if is_of_slice and batch.rows == outer.rows_taken else None
            self.waiting.append(rows)
        try:
            for output in process(rows):
                yield output
                del output  # A large batch must be gone before the next one is made.
                rows.passed_on = rows.start
        finally:
            # A garbage collection may close this generator while the lock is held.
            self.waiting = [other for other in self.waiting if other is not rows]
        yield from map(Lent, reversed(rows.loans))
