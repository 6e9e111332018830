"""One side's rows in memory, and the bounded batches that the other side's rows give with them."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import NO_ROW, Rows
from mrgraph.runtime.algorithms.joining.indexes import Candidates, Index
from mrgraph.runtime.algorithms.joining.masks import Mask, rows_where
from mrgraph.runtime.algorithms.joining.spec import JoinSpec, by_side

# Row numbers on the way to a pair; and in a Bag, its tuple and the objects in that.
_PAIR_BYTES = 16
_OBJECT_PAIR_BYTES = 160
# Rows are weighed one by one only if some are this much larger than the mean, and not small.
_OUTSIZE_FACTOR = 8
_OUTSIZE_BYTES = 256

# Rows of the probing batch, or None for all of them; and a row of the built side for each.
_Pairs = tuple[Rows | None, Rows]


class BuiltSide:
    def __init__(
        self,
        spec: JoinSpec,
        side: int,
        batch: Batch,
        index: Callable[[JoinSpec, int, Batch], Index],
        batch_bytes: int,
    ) -> None:
        self._spec, self._side, self._batch, self._batch_bytes = spec, side, batch, batch_bytes
        self._index = index(spec, side, batch)
        self._is_tested = self._index.is_loose or spec.merge.where is not None
        self._outsize = _outsize_rows(batch) if spec.merge.gives_pairs else None
        watched = batch.rows if spec.emits_by_match(side) else 0
        self._matched = np.zeros(watched, bool)
        # For each place in the index's order, where the longest matched stretch from it stops.
        self._reach = np.zeros(0 if self._is_tested else watched, np.uint32)

    @property
    def nbytes(self) -> int:
        arrays = (self._batch, self._index, self._matched, self._reach, self._outsize)
        return sum(array.nbytes for array in arrays if array is not None)

    def join(self, probe: Batch) -> Iterator[Batch]:
        """All that the probing rows give, if no other rows on this rank can match them."""
        spec, side = self._spec, 1 - self._side
        if not spec.emits_by_match(side):
            yield from self.match(probe, None)
        elif spec.merge.gives_pairs and not (self._is_tested or spec.tracked[side]):
            yield from self._padded(probe)
        else:
            matched = np.zeros(probe.rows, bool)
            yield from self.match(probe, matched)
            yield from spec.emit_unmatched(side, probe, matched)

    def match(self, probe: Batch, matched: Mask | None) -> Iterator[Batch]:
        """The pairs, in the probing rows' order. Sets the flags of those that have a match."""
        found, gives_pairs = self._index.find(probe), self._spec.merge.gives_pairs
        if not self._is_tested:
            self._mark(found)
            if matched is not None:
                matched |= _has_any(found)
            if not gives_pairs:
                return
        for pairs in self._pairs(probe, found, None):
            if self._is_tested:
                pairs = self._tested(probe, pairs, matched)
            if gives_pairs and len(pairs[1]):
                yield self._rows(probe, pairs)

    def emit_unmatched(self) -> Iterator[Batch]:
        """What the built rows give apart from pairs, once all probing is done."""
        if not len(self._matched):
            return
        if len(self._reach):
            places = np.arange(len(self._reach), dtype=np.uint32)
            covered = rows_where(np.maximum.accumulate(self._reach) > places)
            self._matched[self._ordered(covered)] = True
        start = 0
        for piece in self._batch.pieces(self._batch_bytes):
            flags = self._matched[start : start + piece.rows]
            yield from self._spec.emit_unmatched(self._side, piece, flags)
            start += piece.rows

    def _padded(self, probe: Batch) -> Iterator[Batch]:
        """The pairs, with the probing rows that have none in their places among them."""
        found = self._index.find(probe)
        self._mark(found)
        alone = self._spec.alone(1 - self._side, probe, _has_any(found))
        return (self._rows(probe, pairs) for pairs in self._pairs(probe, found, alone))

    def _mark(self, found: Candidates) -> None:
        if len(self._reach):
            rows = rows_where(_has_any(found))
            starts = found.starts[rows]
            if found.counts is None:
                self._matched[self._ordered(starts)] = True
            else:
                np.maximum.at(self._reach, starts, starts + found.counts[rows])

    def _ordered(self, places: Rows) -> Rows:
        order = self._index.order
        return places if order is None or not len(order) else order.take(places, mode="clip")

    def _pairs(self, probe: Batch, found: Candidates, alone: Mask | None) -> Iterator[_Pairs]:
        """Candidates in bounded runs, and NO_ROW for each probing row that is `alone`."""
        width = _PAIR_BYTES if self._spec.merge.tabular else _OBJECT_PAIR_BYTES
        width += _mean_width(probe) + _mean_width(self._batch)
        step = max(1, min(self._batch_bytes // width, BATCH_ROWS))
        if found.counts is None:
            runs, outsize = _single(found.starts, alone, step), None
        else:
            runs, outsize = self._several(found, alone, step), _outsize_rows(probe)
        if outsize is None and self._outsize is None:
            return runs
        return (part for run in runs for part in self._by_weight(run, outsize))

    def _several(self, found: Candidates, alone: Mask | None, step: int) -> Iterator[_Pairs]:
        assert found.counts is not None
        counts = found.counts if alone is None else found.counts + alone
        stops = np.cumsum(counts, dtype=np.int64)
        # From a pair's number to its place in the index's order. Both wrap round alike.
        shifts = (found.starts - (stops - counts)).astype(np.uint32)
        total = int(stops[-1]) if len(stops) else 0
        for start in range(0, total, step):
            stop = min(start + step, total)
            first, last = np.searchsorted(stops, (start, stop - 1), "right").tolist()
            repeats = np.diff(np.minimum(stops[first : last + 1], stop), prepend=start)
            probe_rows = np.repeat(np.arange(first, last + 1, dtype=np.uint32), repeats)
            numbers = np.arange(stop - start, dtype=np.uint32) + np.uint32(start & NO_ROW)
            rows = self._ordered(numbers + shifts.take(probe_rows))
            if alone is not None:
                rows[alone.take(probe_rows)] = NO_ROW
            yield probe_rows, rows

    def _by_weight(self, pairs: _Pairs, outsize: NDArray[np.int64] | None) -> Iterator[_Pairs]:
        probe_rows, rows = _numbered(pairs)
        weights = np.zeros(len(rows), np.int64) if outsize is None else outsize.take(probe_rows)
        if self._outsize is not None:
            weights += self._outsize.take(rows, mode="clip")
        cuts = np.flatnonzero(np.diff(np.cumsum(weights) // self._batch_bytes)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(rows)]):
            yield probe_rows[start:stop], rows[start:stop]

    def _tested(self, probe: Batch, pairs: _Pairs, matched: Mask | None) -> _Pairs:
        probe_rows, rows = _numbered(pairs)
        if self._index.is_loose and not (near := self._index.confirm(probe_rows, rows)).all():
            probe_rows, rows = probe_rows[near], rows[near]
        if self._spec.merge.where is not None:
            chosen = by_side(self._side, (self._batch, rows), (probe, probe_rows))
            passing = self._spec.passing(chosen)
            probe_rows, rows = probe_rows.take(passing), rows.take(passing)
        if matched is not None:
            matched[probe_rows] = True
        if len(self._matched):
            self._matched[rows] = True
        return probe_rows, rows

    def _rows(self, probe: Batch, pairs: _Pairs) -> Batch:
        chosen = by_side(self._side, (self._batch, pairs[1]), (probe, pairs[0]))
        return self._spec.pairs(chosen, 1 - self._side)


def _has_any(found: Candidates) -> Mask:
    flags: Mask = found.starts != NO_ROW if found.counts is None else found.counts > 0
    return flags


def _single(rows: Rows, alone: Mask | None, step: int) -> Iterator[_Pairs]:
    kept = rows != NO_ROW if alone is None else (rows != NO_ROW) | alone
    if 0 < len(rows) <= step and kept.all():
        yield None, rows
        return
    probe_rows = rows_where(kept)
    for start in range(0, len(probe_rows), step):
        some = probe_rows[start : start + step]
        yield some, rows.take(some)


def _numbered(pairs: _Pairs) -> tuple[Rows, Rows]:
    probe_rows, rows = pairs
    return np.arange(len(rows), dtype=np.uint32) if probe_rows is None else probe_rows, rows


def _mean_width(batch: Batch) -> int:
    return batch.nbytes // max(batch.rows, 1)


def _outsize_rows(batch: Batch) -> NDArray[np.int64] | None:
    """About each row's bytes, if some are far above the mean: one of those may match many times."""
    sizes = None
    for column in batch.columns.values() if batch.rows else ():
        if isinstance(column, list) or not (offset_type := _OFFSETS.get(column.type.id)):
            continue
        offsets = np.frombuffer(column.buffers()[1], offset_type, column.offset + batch.rows + 1)
        lengths = np.diff(offsets[column.offset :])
        unit = column.nbytes // max(int(lengths.sum()), 1) if pa.types.is_nested(column.type) else 1
        if int(lengths.max()) * unit > max(_OUTSIZE_FACTOR * _mean_width(batch), _OUTSIZE_BYTES):
            sizes = lengths * np.int64(unit) + (0 if sizes is None else sizes)
    return sizes


_OFFSETS = {type.id: np.int32 for type in (pa.string(), pa.binary(), pa.list_(pa.null()))} | {
    type.id: np.int64 for type in (pa.large_string(), pa.large_binary(), pa.large_list(pa.null()))
}
