"""Probes an in-memory build side, and emits the joined rows in batches of bounded size.

For each probe row, the index (`indexes.py`) proposes candidate build rows in one of two forms:

- If the build keys are unique, `counts` is None, and `starts` holds one build row number or NO_ROW.
- Otherwise, `starts` and `counts` give a range of *positions* in `index.order`, which lists the
  build row numbers so that each key's rows are adjacent.

If the index has false positives, or the join has a residual condition (`where=`), each candidate is
then tested. Matches are recorded for any side that *emits by match*: a preserved side of an outer
join, or the left side of a semi or anti join. The inputs are either Tables, whose columns are Arrow
arrays, or Bags, whose columns may be lists of Python objects.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import NO_ROW, Rows, rows_where, size_of
from mrgraph.runtime.algorithms.joining.indexes import Candidates, Index
from mrgraph.runtime.algorithms.joining.masks import Mask
from mrgraph.runtime.algorithms.joining.spec import JoinSpec, by_side

# The overhead of one output pair: its row numbers and, in a Bag, its tuple and the objects in it.
_PAIR_BYTES = 16
_OBJECT_PAIR_BYTES = 160
# Rows are sized one by one only if some row exceeds both this multiple of the mean and this size.
_OVERSIZE_FACTOR = 8
_OVERSIZE_BYTES = 256
# The type of the offsets in each kind of Arrow array whose values vary in length.
_OFFSET_DTYPES = {type.id: np.int32 for type in (pa.string(), pa.binary(), pa.list_(pa.null()))} | {
    type.id: np.int64 for type in (pa.large_string(), pa.large_binary(), pa.large_list(pa.null()))
}

# A chunk of pairs: probe row numbers (None for all rows, in order), and the build row of each.
_Pairs = tuple[Rows | None, Rows]


class BuildSide:
    """One batch of build rows, its index, and a record of which rows have matched."""

    def __init__(
        self,
        spec: JoinSpec,
        side: int,
        batch: Batch,
        index: Callable[[JoinSpec, int, Batch], Index],
        batch_bytes: int,
    ) -> None:
        self._spec, self._build_side, self._batch, self._batch_bytes = (
            spec,
            side,
            batch,
            batch_bytes,
        )
        self._index = index(spec, side, batch)
        self._tests_pairs = self._index.has_false_positives or spec.merge.where is not None
        self._row_sizes = _uneven_row_sizes(batch) if spec.merge.emits_pairs else None
        # Both arrays are empty unless the build side emits by match.
        flag_count = batch.rows if spec.emits_by_match(side) else 0
        self._matched = np.zeros(flag_count, bool)
        # For each position in the index's order, the end of the longest matched range that starts
        # there. This records a range of matches in constant time, and is used only when candidates
        # need no test.
        self._match_ends = np.zeros(0 if self._tests_pairs else flag_count, np.uint32)

    @property
    def nbytes(self) -> int:
        arrays = (self._batch, self._index, self._matched, self._match_ends, self._row_sizes)
        return sum(array.nbytes for array in arrays if array is not None)

    def join(self, probe: Batch) -> Iterator[Batch]:
        """Yields all the output for `probe`, including its rows that are emitted by match.

        Use this only if no other build rows on this rank can match `probe`. Otherwise, call `match`
        on each part of the build side, and emit the probe rows afterwards.
        """
        spec, probe_side = self._spec, 1 - self._build_side
        if not spec.emits_by_match(probe_side):
            yield from self.match(probe, None)
        elif spec.merge.emits_pairs and not (self._tests_pairs or spec.has_row_ids[probe_side]):
            # No pair needs a test and no other rank has these probe rows, so the unmatched ones
            # are known at once.
            yield from self._outer_pairs(probe)
        else:
            matched = np.zeros(probe.rows, bool)
            yield from self.match(probe, matched)
            yield from spec.emit_by_match(probe_side, probe, matched)

    def match(self, probe: Batch, matched: Mask | None) -> Iterator[Batch]:
        """Yields the matching pairs in probe order, and sets `matched` for their probe rows."""
        candidates, emits_pairs = self._index.find(probe), self._spec.merge.emits_pairs
        if not self._tests_pairs:
            self._mark_matched(candidates)
            if matched is not None:
                matched |= _has_candidates(candidates)
            if not emits_pairs:
                return
        for pairs in self._candidate_pairs(probe, candidates, None):
            if self._tests_pairs:
                pairs = self._test_pairs(probe, pairs, matched)
            if emits_pairs and len(pairs[1]):
                yield self._output_rows(probe, pairs)

    def emit_by_match(self) -> Iterator[Batch]:
        """Emits the unmatched build rows, or the matched ones in a semi join, after all probing."""
        if not len(self._matched):
            return
        if len(self._match_ends):
            # A position has matched if a range that starts at or before it ends after it.
            positions = np.arange(len(self._match_ends), dtype=np.uint32)
            covered = rows_where(np.maximum.accumulate(self._match_ends) > positions)
            self._matched[self._build_rows(covered)] = True
        start = 0
        for piece in self._batch.pieces(self._batch_bytes):
            flags = self._matched[start : start + piece.rows]
            yield from self._spec.emit_by_match(self._build_side, piece, flags)
            start += piece.rows

    def _outer_pairs(self, probe: Batch) -> Iterator[Batch]:
        """Returns the pairs and the null-padded unmatched probe rows together, in probe order."""
        candidates = self._index.find(probe)
        self._mark_matched(candidates)
        unmatched = self._spec.unmatched_mask(
            1 - self._build_side, probe, _has_candidates(candidates)
        )
        return (
            self._output_rows(probe, pairs)
            for pairs in self._candidate_pairs(probe, candidates, unmatched)
        )

    def _mark_matched(self, candidates: Candidates) -> None:
        """Records that all these candidates matched, if the build side emits by match."""
        if len(self._match_ends):
            rows = rows_where(_has_candidates(candidates))
            starts = candidates.starts[rows]
            if candidates.counts is None:
                self._matched[self._build_rows(starts)] = True
            else:
                np.maximum.at(self._match_ends, starts, starts + candidates.counts[rows])

    def _build_rows(self, positions: Rows) -> Rows:
        """Converts positions in the index's order to build row numbers.

        The position of an unmatched probe row may be out of range. It is clipped, and the caller
        replaces its result.
        """
        order = self._index.order
        return positions if order is None or not len(order) else order.take(positions, mode="clip")

    def _candidate_pairs(
        self, probe: Batch, candidates: Candidates, unmatched: Mask | None
    ) -> Iterator[_Pairs]:
        """Returns the candidate pairs in bounded chunks. An `unmatched` probe row gets NO_ROW."""
        width = _PAIR_BYTES if self._spec.merge.tabular else _OBJECT_PAIR_BYTES
        width += _mean_width(probe) + _mean_width(self._batch)
        max_bytes = max(self._batch_bytes, probe.overhead + self._batch.overhead)
        max_pairs = max(1, min(max_bytes // width, BATCH_ROWS))
        if candidates.counts is None:
            # No probe row is repeated, so large ones cannot inflate the output.
            chunks, probe_sizes = _unique_pairs(candidates.starts, unmatched, max_pairs), None
        else:
            chunks, probe_sizes = (
                self._expand_ranges(candidates, unmatched, max_pairs),
                _uneven_row_sizes(probe),
            )
        if probe_sizes is None and self._row_sizes is None:
            return chunks
        return (part for chunk in chunks for part in self._split_by_size(chunk, probe_sizes))

    def _expand_ranges(
        self, candidates: Candidates, unmatched: Mask | None, max_pairs: int
    ) -> Iterator[_Pairs]:
        """Expands ranges of candidates into chunks of at most `max_pairs` pairs.

        All pairs are numbered in probe order, and each chunk is a range of those numbers. An
        `unmatched` probe row counts as one pair.
        """
        assert candidates.counts is not None
        counts = candidates.counts if unmatched is None else candidates.counts + unmatched
        # For each probe row, the number after its last pair.
        stops = np.cumsum(counts, dtype=np.int64)
        # A pair's number plus its probe row's shift is its position in the index's order. Both
        # wrap modulo 2**32, so the sum is right even if there are more pairs than that.
        shifts = (candidates.starts - (stops - counts)).astype(np.uint32)
        total = int(stops[-1]) if len(stops) else 0
        for start in range(0, total, max_pairs):
            stop = min(start + max_pairs, total)
            first, last = np.searchsorted(stops, (start, stop - 1), "right").tolist()
            repeats = np.diff(np.minimum(stops[first : last + 1], stop), prepend=start)
            probe_rows = np.repeat(np.arange(first, last + 1, dtype=np.uint32), repeats)
            pair_numbers = np.arange(stop - start, dtype=np.uint32) + np.uint32(start % 2**32)
            rows = self._build_rows(pair_numbers + shifts.take(probe_rows))
            if unmatched is not None:
                rows[unmatched.take(probe_rows)] = NO_ROW
            yield probe_rows, rows

    def _split_by_size(
        self, pairs: _Pairs, probe_sizes: NDArray[np.int64] | None
    ) -> Iterator[_Pairs]:
        """Splits a chunk of pairs so that oversized rows cannot inflate an output batch."""
        probe_rows, rows = _explicit_rows(pairs)
        sizes = (
            np.zeros(len(rows), np.int64) if probe_sizes is None else probe_sizes.take(probe_rows)
        )
        if self._row_sizes is not None:
            sizes += self._row_sizes.take(rows, mode="clip")
        boundaries = np.flatnonzero(np.diff(np.cumsum(sizes) // self._batch_bytes)) + 1
        for start, stop in pairwise([0, *boundaries.tolist(), len(rows)]):
            yield probe_rows[start:stop], rows[start:stop]

    def _test_pairs(self, probe: Batch, pairs: _Pairs, matched: Mask | None) -> _Pairs:
        """Returns the candidate pairs that really match, and records the matches on both sides."""
        probe_rows, rows = _explicit_rows(pairs)
        if (
            self._index.has_false_positives
            and not (confirmed := self._index.confirm(probe_rows, rows)).all()
        ):
            probe_rows, rows = probe_rows[confirmed], rows[confirmed]
        if self._spec.merge.where is not None:
            selections = by_side(self._build_side, (self._batch, rows), (probe, probe_rows))
            passing = self._spec.filter_pairs(selections)
            probe_rows, rows = probe_rows.take(passing), rows.take(passing)
        if matched is not None:
            matched[probe_rows] = True
        if len(self._matched):
            self._matched[rows] = True
        return probe_rows, rows

    def _output_rows(self, probe: Batch, pairs: _Pairs) -> Batch:
        probe_rows, build_rows = pairs
        selections = by_side(self._build_side, (self._batch, build_rows), (probe, probe_rows))
        return self._spec.output_rows(selections, 1 - self._build_side)


def _has_candidates(candidates: Candidates) -> Mask:
    flags: Mask = (
        candidates.starts != NO_ROW if candidates.counts is None else candidates.counts > 0
    )
    return flags


def _unique_pairs(rows: Rows, unmatched: Mask | None, max_pairs: int) -> Iterator[_Pairs]:
    """Yields chunks of pairs for probe rows that have at most one candidate each."""
    kept = rows != NO_ROW if unmatched is None else (rows != NO_ROW) | unmatched
    if 0 < len(rows) <= max_pairs and kept.all():
        yield None, rows
        return
    probe_rows = rows_where(kept)
    for start in range(0, len(probe_rows), max_pairs):
        chunk = probe_rows[start : start + max_pairs]
        yield chunk, rows.take(chunk)


def _explicit_rows(pairs: _Pairs) -> tuple[Rows, Rows]:
    """Returns the pairs with explicit probe row numbers in place of None."""
    probe_rows, rows = pairs
    return np.arange(len(rows), dtype=np.uint32) if probe_rows is None else probe_rows, rows


def _mean_width(batch: Batch) -> int:
    return batch.nbytes // max(batch.rows, 1)


def _uneven_row_sizes(batch: Batch) -> NDArray[np.int64] | None:
    """Estimates each row's bytes if some rows are far above the mean, and else returns None.

    One oversized row may match many times, so the mean would underestimate the output.
    """
    sizes = None
    threshold = max(_OVERSIZE_FACTOR * _mean_width(batch), _OVERSIZE_BYTES)
    for column in batch.columns.values() if batch.rows else ():
        if isinstance(column, list) or not (offset_type := _OFFSET_DTYPES.get(column.type.id)):
            continue
        offsets = np.frombuffer(column.buffers()[1], offset_type, column.offset + batch.rows + 1)
        lengths = np.diff(offsets[column.offset :])
        element_bytes = (
            size_of(column) // max(int(lengths.sum()), 1) if pa.types.is_nested(column.type) else 1
        )
        if int(lengths.max()) * element_bytes > threshold:
            sizes = lengths * np.int64(element_bytes) + (0 if sizes is None else sizes)
    return sizes
