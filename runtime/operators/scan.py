"""The operator that reads a source, and that lends the work which it has not started to others.

It reads its ranges a morsel at a time, and passes each batch on in slices. What is left of either
can go to another rank. `execution/work_stealing.py` decides when, and carries the loans.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.markers import Finished, Lent, LoanId
from mrgraph.ir import scan as logical
from mrgraph.ir.scan import ScanRequest
from mrgraph.lowering.physical.plan import Balancing
from mrgraph.runtime.algorithms import slicing
from mrgraph.runtime.algorithms.batch_sizer import MAX_BATCH_SECONDS
from mrgraph.runtime.backlog import Backlog, Pace, WaitingRows
from mrgraph.runtime.io.range_queue import Portion, RangeQueue, unfinished_portions
from mrgraph.runtime.io.splits import fixed_ranges
from mrgraph.runtime.operators.range_reader import RangeReader
from mrgraph.settings import Settings

# Starting a morsel takes a fraction of a millisecond, and its work can be shared only as rows.
_MORSEL_SECONDS = 0.1
_MAX_MORSEL_GROWTH = 4
# Morsels shrink towards the end of a rank's ranges, so that the ranks can finish together.
_MAX_MORSEL_SHARE = 1 / 3
# A killed job loses the slice that each rank has in hand.
_RESUMABLE_SLICE_SECONDS = 0.005
# A slice cannot be cut short if it turns slow after its first function. So such a chain has small
# slices, and the next attempt goes through a slice that was lost one row at a time.
_MAX_RESUMABLE_SLICE_ROWS = 256


def inspect(node: logical.Scan, settings: Settings) -> logical.Listing:
    """Returns a scan's metadata, which is the listing of its source's splits."""
    # No batches are read, so any batch size will do.
    return node.source.list_splits(ScanRequest(node, settings.block, batch_bytes=settings.block))


class Place(NamedTuple):
    """Where a batch of the scan lies in its morsel."""

    # The morsel's only range, or its first.
    portion: Portion
    first_row: int
    weight_per_row: float


class ScanWork(NamedTuple):
    """What a scan lends: ranges, or else rows that it has read."""

    portions: Sequence[Portion] = ()
    rows: Batch | None = None
    place: Place | None = None


class Scan(RangeReader):
    """Yields the rows of this rank's ranges, and of those that it borrows."""

    # The dataflow sets this after construction, if the plan has an entry for the scan.
    balancing = Balancing((), {}, {}, None, False)
    # The work that this rank is done with, and the work that other ranks have reported.
    weight_done, rows_done = 0.0, 0
    done_by_others = 0.0, 0

    _has_started = _has_yielded = False
    _own_weight = _total_weight = 0.0
    # The weight of the open morsel that no batch has taken yet.
    _unread_weight = 0.0
    _in_hand: tuple[WaitingRows, Place] | None = None

    @property
    def _resumes(self) -> bool:
        return self.op.scan.unfinished is not None

    @property
    def _slice_seconds(self) -> float:
        return _RESUMABLE_SLICE_SECONDS if self._resumes else MAX_BATCH_SECONDS

    @cached_property
    def backlog(self) -> Backlog:
        has_slices = self.balancing.slices_for == "records"
        return Backlog(2 * self._slice_seconds if has_slices else math.inf)

    def progress(self) -> float | None:
        if not self.source.reports_progress:
            return None
        return min(self.weight_read / (sum(part.weight for part in self.parts) or 1), 1)

    @property
    def finished_weight(self) -> float:
        """This adds a part of the slice in hand to `weight_done`. Any thread may read it."""
        if not (in_hand := self._in_hand):
            return self.weight_done
        rows, place = in_hand
        share = self.backlog.fraction_done(depth=1)
        return self.weight_done + share * rows.rows_taken * place.weight_per_row

    def finished_work(self) -> tuple[float, int] | None:
        weight, rows = self.done_by_others
        if self.balancing.steals:
            fraction = (self.finished_weight + weight) / (self._total_weight or 1)
            return fraction, self.rows_done + rows
        if not self._own_weight:
            return None
        # The other ranks are taken to be as far as this one.
        scale = self._total_weight / self._own_weight
        return self.finished_weight / self._own_weight, round(self.rows_done * scale)

    def start(self) -> None:
        """Queues this rank's own ranges. Only the first call has an effect."""
        if self._has_started:
            return
        self._has_started = True
        self.start_reading()
        listing, overhead, env = self.op.listing, self.source.split_overhead, self.env
        # A file's weight is in bytes, and that of any other source in rows.
        row_bytes = 1 if overhead else listing.bytes / max(listing.rows, 1)
        self._min_weight = self.request.block / max(row_bytes, 1)
        self._queue = queue = RangeQueue(listing.splits, overhead, self.may_cut, self._min_weight)
        self._morsel_pace, self._range_loans = Pace(), list[LoanId]()
        # For each fixed range, the rows at which earlier attempts stopped.
        self._gap_starts = defaultdict[int, list[int]](list)
        total: float = sum(max(split.weight + overhead, 1) for split in listing.splits)
        self._weight_per_row = total / max(listing.rows, 1)
        if (unfinished := self.op.scan.unfinished) is None:
            queue.extend(Portion(part.number, part.start, part.stop) for part in self.parts)
        else:
            portions = unfinished_portions(fixed_ranges(listing.splits, overhead), unfinished)
            low, high = (len(portions) * rank // env.ranks for rank in (env.rank, env.rank + 1))
            queue.extend(portions[low:high])
            total = sum(map(queue.weight_of, portions))
            for (index, row), _ in unfinished:
                self._gap_starts[index] += [row] if index or row else []
        self._own_weight, self._total_weight = queue.weight, total
        self._sizer = self._slice_sizer()

    def _slice_sizer(self) -> slicing.SliceSizer:
        if not self.balancing.slices_for or self.source.needs_whole_batches(self.request):
            return slicing.SliceSizer()
        if self.balancing.slices_for == "batches":
            rank_rows = self.op.listing.rows / self.env.ranks
            return slicing.BatchSliceSizer(MAX_BATCH_SECONDS, rank_rows)
        # A function that is compiled at once learns its types from the first slice.
        is_compiled = self.env.settings.compile == "always" and not self._resumes
        return slicing.RecordSliceSizer(self._slice_seconds, BATCH_ROWS if is_compiled else 1)

    def read_queue(self) -> Iterator[Batch]:
        """Yields the rows of the queued ranges, and then a marker for each loan of some of them."""
        self.start()
        queue, pace, lock = self._queue, self._morsel_pace, self.backlog.lock
        wanted = self._min_weight
        while True:
            with lock:
                if not queue:
                    break
                if self._resumes:
                    morsel = [queue.take_one()]
                elif self.balancing.steals:
                    morsel = queue.take(min(wanted, queue.weight * _MAX_MORSEL_SHARE))
                else:
                    morsel = queue.take(math.inf)
                self._unread_weight = weight = sum(map(queue.weight_of, morsel))
                pace.start(weight)
            yield from self._read_morsel(morsel)
            self.weight_done += self._unread_weight
            self._unread_weight = 0
            wanted = weight / max(pace.stop(weight) / _MORSEL_SECONDS, 1 / _MAX_MORSEL_GROWTH)
        loans, self._range_loans = self._range_loans, []
        yield from map(Lent, reversed(loans))

    def read_borrowed(self, work: ScanWork) -> Iterator[Batch]:
        self._sizer = self._slice_sizer()  # These rows may be much slower than the earlier ones.
        if work.rows and work.place:
            return self._in_slices(work.rows, work.place)
        with self.backlog.lock:
            self._queue.extend(work.portions)
            # It cannot be lent on before a morsel has been taken, and so cannot circle for ever.
            self._morsel_pace = Pace()
        return self.read_queue()

    def finish(self) -> Iterator[Batch]:
        yield from self.read_queue()
        if not self._has_yielded and self.source.schema is not None:
            # Later operators learn a Table's types from its first batch.
            yield self.empty_batch()
        self.finish_reading()

    def _read_morsel(self, morsel: Sequence[Portion]) -> Iterator[Batch]:
        parts, portion, row = list(map(self._queue.part, morsel)), morsel[0], 0
        spans = list(portion.spans)
        weight_read, scale = self.weight_read, self._unread_weight
        scale /= sum(part.weight for part in parts) or 1
        for batch in self.read(parts):
            weight = batch.rows * self._weight_per_row
            if self.source.reports_progress:
                weight, weight_read = (self.weight_read - weight_read) * scale, self.weight_read
            weight = max(min(weight, self._unread_weight), 0)
            self._unread_weight -= weight
            place = Place(portion, row, weight / max(batch.rows, 1))
            row += batch.rows
            if self._resumes:
                yield from self._unfinished_slices(batch, place, spans)
            else:
                yield from self._in_slices(batch, place)
            del batch  # A large batch must be gone before the next one is read.
        if (index := portion.fixed_index) is not None:
            path, skipped = parts[0].path, self.request.skipped
            # The members of an archive are listed below its path.
            reasons = {p: why for p, why in skipped.items() if f"{p}/".startswith(f"{path}/")}
            # These spans reach past the range's last row.
            for start, stop in spans:
                end = (index + 1, 0) if stop is None else (index, stop)
                yield Finished((index, max(start, row)), end, reasons)

    def _unfinished_slices(
        self, batch: Batch, place: Place, spans: list[tuple[int, int | None]]
    ) -> Iterator[Batch]:
        """Yields the rows of a batch that lie in `spans`, and removes the spans that end in it."""
        first, end = place.first_row, place.first_row + batch.rows
        while spans and spans[0][0] < end:
            start, stop = max(spans[0][0], first), spans[0][1]
            rows = batch.slice(start - first, batch.rows if stop is None else stop - first)
            yield from self._in_slices(rows, place._replace(first_row=start))
            if stop is None or stop > end:
                return
            del spans[0]

    def _in_slices(self, batch: Batch, place: Place) -> Iterator[Batch]:
        self._has_yielded = True
        if not batch.rows:
            return iter([batch])
        return self.backlog.run(batch, None, partial(self._slices, place))

    def _slice_rows(self, index: int | None, row: int) -> int:
        """Returns the size of the slice that starts at a row of the fixed range `index`, if any."""
        is_of_records = isinstance(self._sizer, slicing.RecordSliceSizer)
        if index is None or not (is_of_records and self.balancing.has_later_functions):
            return self._sizer.rows
        was_lost = any(
            0 <= row - gap < _MAX_RESUMABLE_SLICE_ROWS for gap in self._gap_starts[index]
        )
        return 1 if was_lost else min(self._sizer.rows, _MAX_RESUMABLE_SLICE_ROWS)

    def _slices(self, place: Place, rows: WaitingRows) -> Iterable[Batch]:
        self._in_hand = rows, place
        index = place.portion.fixed_index
        while piece := rows.take_batch(self._slice_rows(index, place.first_row + rows.start)):
            yield piece
            # The first step may have given back the end of the slice.
            count, stop = rows.rows_taken, place.first_row + rows.start
            self._sizer.record(count, rows.pace.seconds_running)
            self.weight_done += count * place.weight_per_row
            self.rows_done += count
            if index is not None:
                yield Finished((index, stop - count), (index, stop))
        self._in_hand = None

    def lend(self, loan: LoanId, share: float, min_seconds: float) -> ScanWork | None:
        """Removes a share of the unstarted work, unless less than `min_seconds` seems to be left.

        The caller holds the backlog's lock.
        """
        queue, pace = self._queue, self._morsel_pace
        if queue and pace.seconds_for(queue.weight) >= min_seconds:
            self._range_loans.append(loan)
            return ScanWork(queue.take(queue.weight * share, from_back=True))
        if not (in_hand := self._in_hand):
            return None
        # The first function may be in a long call, with the rest of its slice waiting.
        for inner in self.backlog.waiting[::-1]:
            inner.give_back_if_overdue()
        rows, place = in_hand
        waiting, unread = rows.stop - rows.start, self._unread_weight / self._weight_per_row
        if not waiting or rows.pace.seconds_for(waiting + unread) < min_seconds:
            return None
        lent = rows.lend(loan, share)
        start, stop = (place.first_row + row for row in (lent.start, lent.stop))
        portion = place.portion
        if not self.source.is_on_every_rank:
            batch = rows.batch.slice(lent.start, lent.stop)
            return ScanWork(rows=batch, place=place._replace(first_row=start))
        # The borrower reads its own copy, whose records need not pickle.
        if self._resumes:
            return ScanWork([portion._replace(spans=((start, stop),))])
        return ScanWork([Portion(portion.number, portion.start + start, portion.start + stop)])

    def close(self) -> None:
        self._in_hand = None
        vars(self).pop("_queue", None)  # It refers to this object.
        super().close()
