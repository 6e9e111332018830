"""The operators that read a source. Each rank reads its own ranges of the source's splits."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch, Coalescer
from mrgraph.ir import scan as logical
from mrgraph.ir.scan import ScanRequest, Source, SplitRange
from mrgraph.lowering.rules import scan as physical
from mrgraph.runtime.io.sources.paths import storable_path
from mrgraph.runtime.io.sources.stamps import ChangeDetector
from mrgraph.runtime.io.splits import balanced_ranges, partitioned_ranges
from mrgraph.runtime.operators.statistics_reader import StatisticsReader
from mrgraph.settings import Settings

# A batch that is larger than this many file blocks is sliced.
_MAX_BLOCKS_PER_BATCH = 8


def inspect(node: logical.Scan, settings: Settings) -> logical.Listing:
    """Returns a scan's metadata, which is the listing of its source's splits."""
    # No batches are read, so any batch size will do.
    return node.source.list_splits(ScanRequest(node, settings.block, batch_bytes=settings.block))


class _RangeStatistic(NamedTuple):
    """A pass's result for the range that begins at offset `start` of split `number`."""

    number: int
    start: int
    value: Any


class _SourceOperator(StatisticsReader[physical.SourceOp]):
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
        """The ranges of splits that this rank reads."""
        splits = self.op.listing.splits
        if self.op.layout.partitioning:
            return partitioned_ranges(splits, self.env.rank)
        return balanced_ranges(splits, self.source.split_overhead, self.env.rank, self.env.ranks)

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
        """Returns this rank's last range if a later rank reads the rest of that split."""
        return [part for part in self.parts[-1:] if part.stop < part.split.stop]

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


class FindRecordBoundaries(_SourceOperator):
    """Yields the summary that later ranks need to align their ranges of a shared split."""

    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished_ranges():
            with self.reading(part):
                summary = self.source.summarize(part, self.request)
            yield Batch.of_records([_RangeStatistic(part.number, part.start, summary)])


class CountRecords(_SourceOperator):
    """Yields the record count that later ranks need to number their rows of a shared split."""

    def finish(self) -> Iterator[Batch]:
        for part in self.unfinished_ranges():
            with self.reading(part):
                aligned = self.aligned(part)
                # If the range has moved to take in the rest of the split, no rows follow it.
                is_last = aligned.start < aligned.stop == part.split.stop
                count = 0 if is_last else self.source.count(aligned, self.request)
            yield Batch.of_records([_RangeStatistic(part.number, part.start, count)])


class Scan(_SourceOperator):
    """Yields the rows of this rank's ranges."""

    # The range that is being read, if there is one.
    _open_part: SplitRange | None = None
    # The weights of this rank's finished ranges, and of all its ranges.
    _weight_read = _total_weight = 0.0

    @property
    def _passes(self) -> int:
        """The number of inputs that are the statistics of earlier passes, and not key sets."""
        return len(self.op.inputs) - len(self.op.scan.filtered_keys)

    def close(self) -> None:
        vars(self).pop("request", None)  # It holds the key sets and any open file.

    def progress(self) -> float | None:
        if not self.source.reports_progress:
            return None
        part = self._open_part
        weight = self._weight_read + (_weight_of(part) * self.request.progress if part else 0)
        return weight / self._total_weight if self._total_weight else 0.0

    def finish(self) -> Iterator[Batch]:
        for port, keys in enumerate(self.op.scan.filtered_keys, self._passes):
            self.request.key_sets += [(keys, s) for s in self.statistics.pop(port) if s]
        batches = self._read_all()
        is_empty = True
        for batch in batches if self.source.sizes_own_batches else self._coalesced(batches):
            is_empty = False
            # A job such as `take` may never ask for the rest of the range.
            if self._open_part:
                self.check_unchanged(self._open_part)
            yield batch
        if is_empty and self.source.schema is not None:
            # Later operators learn a Table's types from its first batch.
            yield self._with_added_columns(Batch.empty(self.request.schema), "", 0)
        self.counts.update(self.request.counts)
        for topic, message in self.request.warnings.items():
            self.warn(topic, message)
        if self.env.rank == 0:
            self.counts.update(self.source.scan_counts(self.request))

    def _coalesced(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Coalesces small batches, so that many small files produce few batches."""
        coalescer = Coalescer(self.request.block // 4)
        for batch in batches:
            yield from coalescer.add(batch)
        yield from coalescer.flush()

    def _read_all(self) -> Iterator[Batch]:
        block = self.request.block
        small = min(self.source.small_split_weight, block)
        group: list[SplitRange] = []
        weight = 0
        if self.source.reports_progress:
            self._total_weight = sum(map(_weight_of, self.parts))
        for part in self.parts:
            is_small = 0 < part.split.weight <= small and part.is_whole
            if group and (not is_small or weight + part.split.weight > block):
                yield from self._read_together(group)
                group, weight = [], 0
            if is_small:
                group.append(part)
                weight += part.split.weight
                continue
            self._open_part, self.request.progress = part, 0.0
            with self.reading(part):
                yield from self._read(part)
            self._open_part = None
            self._weight_read += _weight_of(part)
        if group:
            yield from self._read_together(group)

    def _read_together(self, parts: list[SplitRange]) -> Iterator[Batch]:
        """Yields the non-empty batches of small splits, with any path and position columns."""
        try:
            batch, counts = self.source.read_together(parts, self.request)
        finally:
            for part in parts:
                self.check_unchanged(part)
        path_column, position_column = self.op.scan.added_columns()
        paths = columns.pack([storable_path(part.path) for part in parts if path_column])
        part_of_row = np.repeat(np.arange(len(parts), dtype=np.uint32), counts)
        first_rows, start = np.cumsum(counts) - counts, 0
        for piece in batch.pieces(_MAX_BLOCKS_PER_BATCH * self.request.block) if batch.rows else ():
            numbers, added = part_of_row[start : start + piece.rows], {}
            if path_column:
                added[path_column] = columns.take(paths, numbers)
            if position_column:
                positions = np.arange(start, start + piece.rows) - first_rows[numbers]
                added[position_column] = columns.from_numbers(positions)
            yield Batch(piece.columns | added, piece.rows)
            start += piece.rows

    def _read(self, part: SplitRange) -> Iterator[Batch]:
        """Yields the non-empty batches of one range, with any path and position columns."""
        position = part.start
        if not self.source.offsets_are_rows:
            has_counts = self.op.scan.added_columns()[1] and self._passes
            position = sum(self.earlier_statistics(self._passes - 1, part)) if has_counts else 0
        if self.source.adds_own_columns:
            self.request.first_position = position
            yield from self.source.read(self.aligned(part), self.request)
            return
        path = storable_path(part.path)
        max_bytes = _MAX_BLOCKS_PER_BATCH * self.request.block
        for batch in self.source.read(self.aligned(part), self.request):
            for piece in [batch] if self.source.sizes_own_batches else batch.pieces(max_bytes):
                if piece.rows:
                    yield self._with_added_columns(piece, path, position)
                    position += piece.rows

    def _with_added_columns(self, batch: Batch, path: str, position: int) -> Batch:
        """Adds the path and position as a Table's columns, or as fields of a Bag's records."""
        path_column, position_column = self.op.scan.added_columns()
        added = {}
        if path_column:
            path_bytes = path.encode()
            offsets = np.arange(batch.rows + 1, dtype=np.int32) * len(path_bytes)
            added[path_column] = columns.from_buffers(
                pa.string(), batch.rows, offsets, path_bytes * batch.rows
            )
        if position_column:
            positions = np.arange(position, position + batch.rows, dtype=np.int64)
            added[position_column] = columns.from_numbers(positions)
        if not added:
            return batch
        if self.source.schema is not None:
            return Batch(batch.columns | added, batch.rows)
        if len(added) == 1:
            return Batch({KEY: batch[ITEM], VALUE: added.popitem()[1]})
        fields = map(columns.to_list, (batch[ITEM], *added.values()))
        return Batch.of_records(list(zip(*fields, strict=True)))


def _weight_of(part: SplitRange) -> float:
    return part.split.weight * (part.stop - part.start) / (part.split.stop - part.split.start)
