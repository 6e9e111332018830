"""Turns ranges of a source into batches, with the path and position columns that a job wants."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch, Coalescer
from mrgraph.ir.scan import SKIPPED_TOPIC, SplitRange
from mrgraph.runtime.io.sources.bad_files import is_fault_of
from mrgraph.runtime.io.sources.paths import storable_path
from mrgraph.runtime.memory.budget import MemoryReservation
from mrgraph.runtime.operators.source_passes import SourceOperator

# A batch that is larger than this many file blocks is sliced.
_MAX_BLOCKS_PER_BATCH = 8
# The rows of a file that may yet prove bad take at most the budget divided by this.
_BUDGET_PER_HELD_FILE = 8


class RangeReader(SourceOperator):
    """The part of a scan that reads. Its subclass decides which ranges, and when."""

    # The range that is being read, if there is one.
    _open_part: SplitRange | None = None
    # The weight of the ranges that have been read one by one, to their ends.
    _weight_read = 0.0

    @property
    def _passes(self) -> int:
        """The number of inputs that are the statistics of earlier passes, and not key sets."""
        return len(self.op.inputs) - len(self.op.scan.filtered_keys)

    @property
    def weight_read(self) -> float:
        """The weight read so far, if the source `reports_progress`. Any thread may read this."""
        part = self._open_part
        return self._weight_read + (part.weight * self.request.progress if part else 0)

    def close(self) -> None:
        # A job such as `take` may never finish reading, so the skipped files are reported here.
        request = vars(self).pop("request", None)  # It holds the key sets and any open file.
        skipped = dict(self.op.listing.skipped if self.env.rank == 0 else ())
        for path, reason in (skipped | (request.skipped if request else {})).items():
            self.warn(SKIPPED_TOPIC + path, str(reason))

    def start_reading(self) -> None:
        for port, keys in enumerate(self.op.scan.filtered_keys, self._passes):
            self.request.key_sets += [(keys, s) for s in self.statistics.pop(port) if s]

    def may_cut(self, part: SplitRange) -> bool:
        """Returns whether a range may be cut further during the scan, at little cost."""
        if self.source.skips_bad_files and part.path not in self.checked_files:
            return False
        return part.split.is_cheap_to_cut and not self.op.scan.needs_passes

    def read(self, parts: Sequence[SplitRange]) -> Iterator[Batch]:
        """Yields the rows of some ranges, in order.

        Each is one of the `parts` of any rank, or a piece of one that `may_cut` allowed.
        """
        batches = self._read_all(parts)
        for batch in batches if self.source.sizes_own_batches else self._coalesced(batches):
            # A job such as `take` may never ask for the rest of the range.
            if self._open_part:
                self.check_unchanged(self._open_part)
            yield batch

    def empty_batch(self) -> Batch:
        """Returns a batch that has a Table's columns and no rows."""
        return self._with_added_columns(Batch.empty(self.request.schema), "", 0)

    def finish_reading(self) -> None:
        """Passes on the source's counts and warnings."""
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

    def _read_all(self, parts: Sequence[SplitRange]) -> Iterator[Batch]:
        block = self.request.block
        small = min(self.source.small_split_weight, block)
        group: list[SplitRange] = []
        weight = 0
        for part in parts:
            is_small = 0 < part.split.weight <= small and part.is_whole
            is_small = is_small and part.path not in self.checked_files
            if group and (not is_small or weight + part.split.weight > block):
                yield from self._read_group(group)
                group, weight = [], 0
            if is_small:
                group.append(part)
                weight += part.split.weight
            else:
                yield from self._read_part(part)
        if group:
            yield from self._read_group(group)

    def _read_part(self, part: SplitRange) -> Iterator[Batch]:
        self._open_part, self.request.progress = part, 0.0
        if reason := self.checked_files.get(part.path):
            self.request.skipped[part.path] = reason
        elif self.source.skips_bad_files and part.path not in self.checked_files:
            yield from self._read_if_good(part)
        else:
            with self.reading(part):
                yield from self._read(part)
        self._open_part = None
        self._weight_read += part.weight

    def _read_if_good(self, part: SplitRange) -> Iterator[Batch]:
        """Reads a whole file before it yields any rows. One that is too large is read twice."""
        assert part.is_whole
        request, reservation = self.request, MemoryReservation(self.env.budget)
        limit = min(reservation.allowance, self.env.budget.memory // _BUDGET_PER_HELD_FILE)
        held, size, known_bad = deque[tuple[Batch, float]](), 0, len(request.skipped)
        for batch in self._read_until_fault(part):
            size += batch.sampled_nbytes
            held.append((batch, request.progress))
            if size > limit:
                held.clear()
            reservation.resize(size if held else 0)
        if reason := request.skipped.get(part.path):
            # The bad members of a bad archive are not listed as well.
            while len(request.skipped) > known_bad:
                request.skipped.popitem()
            request.skipped[part.path] = reason
        elif size > limit:
            with self.reading(part):
                yield from self._read(part)
        else:
            while held:
                batch, request.progress = held.popleft()
                yield batch

    def _read_until_fault(self, part: SplitRange) -> Iterator[Batch]:
        """This is a generator so that the caller's own errors are never taken for the file's."""
        with self.reading_or_skipping(part):
            yield from self._read(part)

    def _read_group(self, parts: list[SplitRange]) -> Iterable[Batch]:
        if not self.source.skips_bad_files:
            return self._read_together(parts)
        try:
            with self.undoing_on_error():
                return list(self._read_together(parts))
        except Exception as error:
            if not any(is_fault_of(part.path, error) for part in parts):
                raise
        return chain.from_iterable(map(self._read_part, parts))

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
