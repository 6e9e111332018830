"""The passes that run over a source before its scan, and the base class of all its passes."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from mrgraph.data.batch import Batch
from mrgraph.ir.scan import ScanRequest, Source, SplitRange
from mrgraph.lowering.rules import scan as physical
from mrgraph.runtime.io.sources.bad_files import skipping
from mrgraph.runtime.io.sources.stamps import ChangeDetector
from mrgraph.runtime.io.splits import rank_ranges
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class _RangeStatistic(NamedTuple):
    """A pass's result for the range that begins at offset `start` of split `number`."""

    number: int
    start: int
    value: Any


class _Checked(NamedTuple):
    """The value of a statistic which says that its file was checked. A bad file has a reason."""

    reason: str | None


class SourceOperator(StatisticsReader[physical.SourceOp]):
    """The base of the passes over a source. It has this rank's ranges and earlier statistics."""

    @property
    def source(self) -> Source:
        return self.op.scan.source

    @cached_property
    def request(self) -> ScanRequest:
        settings = self.env.settings
        request = ScanRequest(
            self.op.scan, settings.block, self.env.batch_bytes, settings.spill_dir
        )
        request.memory = self.env.budget.memory
        return request

    @cached_property
    def parts(self) -> list[SplitRange]:
        """The ranges of splits that this rank starts with. Other ranks may take some over."""
        return rank_ranges(self.op, self.env.rank, self.env.ranks, self.env.settings)

    @cached_property
    def _detector(self) -> ChangeDetector:
        listing, hosts = self.op.listing, self.env.hosts
        on_other_host = len(hosts) > 1 and hosts[self.env.rank] != hosts[0]
        return ChangeDetector(
            listing.stamps, listing.listed_at, self.source.files_may_grow, on_other_host
        )

    @cached_property
    def checked_files(self) -> dict[str, str | None]:
        """The files that earlier passes have checked, each with the reason if it is bad."""
        reasons: dict[str, str | None] = {}
        ports = range(len(self.op.inputs) if self.source.skips_bad_files else 0)
        for number, _, value in (
            statistic for port in ports for statistic in self.statistics[port]
        ):
            if isinstance(value, _Checked):
                path = self.op.listing.splits[number].path
                reasons[path] = reasons.get(path) or value.reason
        return reasons

    def check_unchanged(self, part: SplitRange) -> None:
        """Raises if the range's file has changed since it was listed."""
        if self.op.listing.stamps:
            self._detector.check(part.number, part.path)

    @contextmanager
    def reading(self, part: SplitRange) -> Iterator[None]:
        """Checks the file after it has been read, and also on an error, which a change explains."""
        try:
            yield
        except Exception:
            self.check_unchanged(part)
            raise
        self.check_unchanged(part)

    @contextmanager
    def reading_or_skipping(self, part: SplitRange) -> Iterator[None]:
        """Does as `reading`, but if bad files are skipped, notes a fault and ends the block."""
        with (
            skipping(part.path, self.request.bad_files),
            self.undoing_on_error(),
            self.reading(part),
        ):
            yield

    @contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        """Drops the rows that the source still holds after an error, and its warnings of them."""
        request, topics = self.request, set(self.request.warnings)
        try:
            yield
        except Exception:
            request.state = None
            for topic in request.warnings.keys() - topics:
                del request.warnings[topic]
            raise

    def unfinished_ranges(self) -> list[SplitRange]:
        """Returns this rank's ranges that end before their split does."""
        return [part for part in self.parts if part.stop < part.split.stop]

    def earlier_statistics(self, port: int, part: SplitRange) -> list[Any]:
        """Returns the results of the pass at `port` for the earlier ranges of the same split."""
        statistics = self.statistics[port] if part.start else ()
        return [s.value for s in statistics if s.number == part.number and s.start < part.start]

    def aligned(self, part: SplitRange) -> SplitRange:
        """Returns the range with both ends moved to record boundaries."""
        if part.is_whole or not self.source.needs_earlier_ranges:
            return self.source.align(part, (), None)
        own_summaries = (
            s.value for s in self.statistics[0] if (s.number, s.start) == (part.number, part.start)
        )
        return self.source.align(part, self.earlier_statistics(0, part), next(own_summaries, None))


class FindRecordBoundaries(SourceOperator):
    """Yields the summary that later ranks need to align their ranges of a shared split."""

    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished_ranges():
            with self.reading_or_skipping(part):
                summary = self.source.summarize(part, self.request)
            if part.path in self.request.skipped:
                summary = _Checked(self.request.skipped[part.path])
            yield Batch.of_records([_RangeStatistic(part.number, part.start, summary)])


class CheckFiles(SourceOperator):
    """Yields whether each file is bad that no rank reads in one piece."""

    op: physical.CheckFiles

    def finish(self) -> Iterator[Batch]:
        skipped, numbers = self.request.skipped, {}
        for part in self.parts:
            is_piece = not part.is_whole or part.path in self.op.divided_files
            if is_piece and part.path not in skipped and not self.checked_files.get(part.path):
                numbers[part.path] = part.number
                with self.reading_or_skipping(part):
                    deque(self.source.read(self.aligned(part), self.request), maxlen=0)
        if numbers:
            yield Batch.of_records(
                [_RangeStatistic(n, 0, _Checked(skipped.get(path))) for path, n in numbers.items()]
            )


class CountRecords(SourceOperator):
    """Yields the record count that later ranks need to number their rows of a shared split."""

    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished_ranges():
            if self.checked_files.get(part.path):
                continue
            with self.reading(part):
                aligned = self.aligned(part)
                # If the range has moved to take in the rest of the split, no rows follow it.
                is_last = aligned.start < aligned.stop == part.split.stop
                count = 0 if is_last else self.source.count(aligned, self.request)
            yield Batch.of_records([_RangeStatistic(part.number, part.start, count)])
