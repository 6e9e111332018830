"""Indexes over a join's build side, which find the candidate matches of each probe row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import sorted_runs
from mrgraph._kernels.dense_set import DenseSet
from mrgraph.data import columns, keys
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import NO_ROW, Rows, rows_where
from mrgraph.data.narrow import NarrowIntegers
from mrgraph.runtime.algorithms.joining.masks import Mask
from mrgraph.runtime.algorithms.joining.spec import JoinSpec

# A dense index may span this many integers per row, plus a range that fits in the CPU cache. It is
# then either no larger than a hash table, or small.
_MAX_SPAN_PER_ROW = 64
_SPAN_IN_CACHE = 1 << 20


class Candidates(NamedTuple):
    """The candidate matches of each probe row, as a range of positions in the index's `order`.

    If `counts` is None, each row has at most one candidate, and its start is NO_ROW if it has none.
    The index then has no `order`, so a start is also a build row number.
    """

    starts: Rows
    counts: Rows | None = None


class Index:
    """An index over one batch of build rows.

    This base class makes every build row a candidate, which gives a nested loop join.
    """

    # The build row numbers, ordered so that each probe row's candidates are contiguous. None means
    # that the batch is already in such an order.
    order: Rows | None = None
    # Whether some candidates may fail `confirm`.
    has_false_positives = False

    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        self._spec, self._side, self._rows = spec, side, batch.rows

    @property
    def nbytes(self) -> int:
        return 0

    def find(self, probe: Batch) -> Candidates:
        """Returns the candidates of each row of `probe`."""
        starts = np.zeros(probe.rows, np.uint32)
        return Candidates(starts, starts + np.uint32(self._rows))

    def confirm(self, probe_rows: Rows, rows: Rows) -> Mask:
        """Marks the true matches among candidate pairs from the latest call of `find`."""
        raise NotImplementedError


class HashIndex(Index):
    """A hash table on the equality keys."""

    def __init__(
        self, spec: JoinSpec, side: int, batch: Batch, table: keys.KeyIndex | None = None
    ) -> None:
        """`table` serves one partition after another. Any index that had it before is void."""
        super().__init__(spec, side, batch)
        self._table = keys.KeyIndex() if table is None else table
        # A table that will be reused starts with room for a somewhat larger partition.
        headroom = 0 if table is None or len(table) else batch.rows // 3
        self._table.clear()
        self._table.reserve(batch.rows + headroom)
        groups = np.empty(batch.rows, np.uint32)
        for start in range(0, batch.rows, BATCH_ROWS):
            piece = spec.equality_columns(side, batch.slice(start, start + BATCH_ROWS))
            groups[start : start + BATCH_ROWS] = self._table.insert(piece)[0]
        self._bounds: Rows | None = None
        # If all keys are distinct, group numbers equal row numbers and no `order` is needed.
        if len(self._table) < batch.rows:
            self.order, bounds = keys.group_rows(groups, len(self._table))
            # An extra, empty group at the end stands for probe keys that are not in the table.
            self._bounds = np.append(bounds.astype(np.uint32), np.uint32(batch.rows))

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + (0 if self.order is None else 2 * self.order.nbytes)

    def find(self, probe: Batch) -> Candidates:
        groups = self._table.find(self._spec.equality_columns(1 - self._side, probe))
        if (null_keys := self._spec.null_key_mask(1 - self._side, probe)) is not None:
            groups[null_keys] = NO_ROW
        if self._bounds is None:
            return Candidates(groups)
        groups = np.minimum(groups, len(self._table))
        starts = self._bounds.take(groups)
        return Candidates(starts, self._bounds[1:].take(groups) - starts)


class DenseIndex(Index):
    """A bitmap over distinct integers in a narrow range, such as ids. It needs no hashing."""

    def __init__(self, spec: JoinSpec, side: int, batch: Batch, members: DenseSet) -> None:
        super().__init__(spec, side, batch)
        self._members = members

    @property
    def nbytes(self) -> int:
        return self._members.nbytes

    def find(self, probe: Batch) -> Candidates:
        rows = self._members.find(_integers(self._spec, 1 - self._side, probe))
        if (null_keys := self._spec.null_key_mask(1 - self._side, probe)) is not None:
            rows[null_keys] = NO_ROW
        return Candidates(rows)


def _integers(spec: JoinSpec, side: int, batch: Batch) -> NDArray[Any]:
    """Returns the only key column as int32 or int64."""
    column = batch[spec.merge.keys[side][0]]
    values = column.integers if isinstance(column, NarrowIntegers) else columns.numpy_view(column)
    return values if values.itemsize >= 4 else values.astype(np.int32)


def _dense_index(spec: JoinSpec, side: int, batch: Batch) -> Index | None:
    """Returns a `DenseIndex` if the key is one signed integer: non-null, unique and dense."""
    names = spec.merge.keys
    types = [schema.field(names[s][0]).type for s, schema in enumerate(spec.schemas)]
    if len(names[side]) > 1 or not types or not all(map(pa.types.is_signed_integer, types)):
        return None
    if spec.null_key_mask(side, batch) is not None:
        return None
    values = _integers(spec, side, batch)
    low = int(values.min())
    span = int(values.max()) - low + 1
    if not batch.rows <= span <= _MAX_SPAN_PER_ROW * batch.rows + _SPAN_IN_CACHE:
        return None
    members = DenseSet(values, low, span)
    return DenseIndex(spec, side, batch, members) if len(members) == batch.rows else None


class SortedIndex(Index):
    """An index over build rows that are already sorted by key."""

    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        super().__init__(spec, side, batch)
        self._run = keys.encode(spec.equality_columns(side, batch))

    @property
    def nbytes(self) -> int:
        return int(self._run.nbytes)

    def find(self, probe: Batch) -> Candidates:
        probe_keys = keys.encode(self._spec.equality_columns(1 - self._side, probe))
        return _between(
            self._run, probe_keys, probe_keys, self._spec.null_key_mask(1 - self._side, probe)
        )


class BandIndex(Index):
    """Sorts by the equality keys and then the band key, so that each band is contiguous."""

    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        super().__init__(spec, side, batch)
        assert spec.band
        self._band, self.has_false_positives = spec.band, not spec.band.is_exact
        self._values, unmatchable = spec.band_values(side, batch)
        key_columns = band_key(spec, side, batch, self._values)
        order = keys.sort_order(key_columns)
        self.order = order if unmatchable is None else order[rows_where(~unmatchable[order])]
        self._run = keys.encode([columns.take(column, self.order) for column in key_columns])

    @property
    def nbytes(self) -> int:
        return int(self._run.nbytes) + 12 * self._rows

    def find(self, probe: Batch) -> Candidates:
        side = 1 - self._side
        self._probe_values, unmatchable = self._spec.band_values(side, probe)
        lows, highs = (
            keys.encode(band_key(self._spec, side, probe, end))
            for end in self._band.match_range(self._probe_values)
        )
        return _between(self._run, lows, highs, unmatchable)

    def confirm(self, probe_rows: Rows, rows: Rows) -> Mask:
        return self._band.is_within(self._probe_values.take(probe_rows), self._values.take(rows))


def band_key(spec: JoinSpec, side: int, batch: Batch, values: NDArray[Any]) -> list[columns.Column]:
    """Returns the sort key of a band join: the equality keys, followed by `values`."""
    return [*spec.equality_columns(side, batch), columns.from_numbers(values)]


def _between(
    run: pa.Array, lows: pa.Array, highs: pa.Array, unmatchable: Mask | None
) -> Candidates:
    """Returns the range of the sorted `run` from each low key to its high key, inclusive."""
    starts, stops = sorted_runs.match(run, lows, highs)
    counts = stops - starts
    if unmatchable is not None:
        counts[unmatchable] = 0
    return Candidates(starts, counts)


def index_for(spec: JoinSpec, side: int, batch: Batch, table: keys.KeyIndex | None) -> Index:
    """Builds the best index for this join over rows in any order. A hash index uses `table`."""
    if spec.band:
        return BandIndex(spec, side, batch)
    if not spec.merge.keys[side]:
        return Index(spec, side, batch)
    return _dense_index(spec, side, batch) or HashIndex(spec, side, batch, table)
