"""The passes that run over a source before its scan, and the base class of all its passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from mrgraph.data.batch import Batch
from mrgraph.ir.scan import ScanRequest, Source, SplitRange
from mrgraph.lowering.rules import scan as physical
from mrgraph.runtime.io.sources.stamps import ChangeDetector
from mrgraph.runtime.io.splits import rank_ranges
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class _RangeStatistic(NamedTuple):
    """A pass's result for the range that begins at offset `start` of split `number`."""

    number: int
    start: int
    value: Any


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
            with self.reading(part):
                summary = self.source.summarize(part, self.request)
            yield Batch.of_records([_RangeStatistic(part.number, part.start, summary)])


class CountRecords(SourceOperator):
    """Yields the record count that later ranks need to number their rows of a shared split."""

    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished_ranges():
            with self.reading(part):
                aligned = self.aligned(part)
                # If the range has moved to take in the rest of the split, no rows follow it.
                is_last = aligned.start < aligned.stop == part.split.stop
                count = 0 if is_last else self.source.count(aligned, self.request)
            yield Batch.of_records([_RangeStatistic(part.number, part.start, count)])
