"""Ways to find, for a row of one side, the rows of the other that may match it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import sorted_runs
from mrgraph._kernels.dense_set import DenseSet
from mrgraph.data import columns, keys
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import NO_ROW, Rows
from mrgraph.runtime.algorithms.joining.masks import Mask, rows_where
from mrgraph.runtime.algorithms.joining.spec import JoinSpec

# A dense index is then no larger than a hash table, or is small.
_MOST_PLACES_A_ROW = 64
_PLACES_IN_CACHE = 1 << 20


class Candidates(NamedTuple):
    """For each probing row, a stretch of the index's `order`.

    Without `counts`, a row has one candidate at most, and a start of NO_ROW if it has none.
    """

    starts: Rows
    counts: Rows | None = None


class Index:
    """Over a batch of one side's rows. This one proposes them all."""

    # The indexed rows, those for one probing row side by side. None if they are so already.
    order: Rows | None = None
    # Whether some candidates may fail `confirm`.
    is_loose = False

    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        self._spec, self._side, self._rows = spec, side, batch.rows

    @property
    def nbytes(self) -> int:
        return 0

    def find(self, probe: Batch) -> Candidates:
        starts = np.zeros(probe.rows, np.uint32)
        return Candidates(starts, starts + np.uint32(self._rows))

    def confirm(self, probe_rows: Rows, rows: Rows) -> Mask:
        """Which candidates of the last `find` do match."""
        raise NotImplementedError


class HashIndex(Index):
    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        super().__init__(spec, side, batch)
        self._table = keys.KeyIndex()
        self._table.reserve(batch.rows)
        groups = np.empty(batch.rows, np.uint32)
        for start in range(0, batch.rows, BATCH_ROWS):
            piece = spec.equal_keys(side, batch.slice(start, start + BATCH_ROWS))
            groups[start : start + BATCH_ROWS] = self._table.insert(piece)[0]
        self._bounds: Rows | None = None
        # Distinct keys are numbered as their rows are.
        if len(self._table) < batch.rows:
            self.order, bounds = keys.group_rows(groups, len(self._table))
            # A last, empty group stands for keys that are absent.
            self._bounds = np.append(bounds.astype(np.uint32), np.uint32(batch.rows))

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + (0 if self.order is None else 2 * self.order.nbytes)

    def find(self, probe: Batch) -> Candidates:
        groups = self._table.find(self._spec.equal_keys(1 - self._side, probe))
        if (keyless := self._spec.keyless(1 - self._side, probe)) is not None:
            groups[keyless] = NO_ROW
        if self._bounds is None:
            return Candidates(groups)
        groups = np.minimum(groups, len(self._table))
        starts = self._bounds.take(groups)
        return Candidates(starts, self._bounds[1:].take(groups) - starts)


class DenseIndex(Index):
    """Over distinct integers that lie close together, such as ids. It needs no hashing."""

    def __init__(self, spec: JoinSpec, side: int, batch: Batch, members: DenseSet) -> None:
        super().__init__(spec, side, batch)
        self._members, values = members, _integers(spec, side, batch)
        # Rows in the order of their keys, and last NO_ROW. None if they are in that order.
        self._by_key: Rows | None = None
        if not (values[:-1] < values[1:]).all():
            self._by_key = np.full(batch.rows + 1, NO_ROW, np.uint32)
            self._by_key[members.find(values)] = np.arange(batch.rows, dtype=np.uint32)

    @property
    def nbytes(self) -> int:
        return self._members.nbytes + (0 if self._by_key is None else self._by_key.nbytes)

    def find(self, probe: Batch) -> Candidates:
        places = self._members.find(_integers(self._spec, 1 - self._side, probe))
        if (keyless := self._spec.keyless(1 - self._side, probe)) is not None:
            places[keyless] = NO_ROW
        by_key = self._by_key
        return Candidates(places if by_key is None else by_key.take(places, mode="clip"))


def _integers(spec: JoinSpec, side: int, batch: Batch) -> NDArray[np.int64]:
    (column,) = spec.equal_keys(side, batch)
    return columns.numbers_of(column).astype(np.int64, copy=False)


def _dense_index(spec: JoinSpec, side: int, batch: Batch) -> Index | None:
    names = spec.merge.keys
    types = [schema.field(names[s][0]).type for s, schema in enumerate(spec.schemas)]
    if len(names[side]) > 1 or not types or not all(map(pa.types.is_signed_integer, types)):
        return None
    if spec.keyless(side, batch) is not None:
        return None
    values = _integers(spec, side, batch)
    low = int(values.min())
    span = int(values.max()) - low + 1
    if not batch.rows <= span <= _MOST_PLACES_A_ROW * batch.rows + _PLACES_IN_CACHE:
        return None
    members = DenseSet(values, low, span)
    return DenseIndex(spec, side, batch, members) if len(members) == batch.rows else None


class SortedIndex(Index):
    """Over rows in the order of their keys."""

    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        super().__init__(spec, side, batch)
        self._run = keys.encode(spec.equal_keys(side, batch))

    @property
    def nbytes(self) -> int:
        return int(self._run.nbytes)

    def find(self, probe: Batch) -> Candidates:
        wanted = keys.encode(self._spec.equal_keys(1 - self._side, probe))
        return _between(self._run, wanted, wanted, self._spec.keyless(1 - self._side, probe))


class BandIndex(Index):
    """Sorts by the equal keys and then the band's, so that each band is one stretch."""

    def __init__(self, spec: JoinSpec, side: int, batch: Batch) -> None:
        super().__init__(spec, side, batch)
        assert spec.band
        self._band, self.is_loose = spec.band, not spec.band.is_exact
        self._values, absent = spec.band_values(side, batch)
        key_columns = band_key(spec, side, batch, self._values)
        order = keys.sort_order(key_columns)
        self.order = order if absent is None else order[rows_where(~absent[order])]
        self._run = keys.encode([columns.take(column, self.order) for column in key_columns])

    @property
    def nbytes(self) -> int:
        return int(self._run.nbytes) + 12 * self._rows

    def find(self, probe: Batch) -> Candidates:
        side = 1 - self._side
        self._probing, absent = self._spec.band_values(side, probe)
        lows, highs = (
            keys.encode(band_key(self._spec, side, probe, end))
            for end in self._band.reach(self._probing)
        )
        return _between(self._run, lows, highs, absent)

    def confirm(self, probe_rows: Rows, rows: Rows) -> Mask:
        return self._band.holds(self._probing.take(probe_rows), self._values.take(rows))


def band_key(spec: JoinSpec, side: int, batch: Batch, values: NDArray[Any]) -> list[columns.Column]:
    return [*spec.equal_keys(side, batch), columns.from_numbers(values)]


def _between(run: pa.Array, lows: pa.Array, highs: pa.Array, absent: Mask | None) -> Candidates:
    starts, stops = sorted_runs.match(run, lows, highs)
    counts = stops - starts
    if absent is not None:
        counts[absent] = 0
    return Candidates(starts, counts)


def index_for(spec: JoinSpec, side: int, batch: Batch) -> Index:
    """The best index over rows in any order."""
    if spec.band:
        return BandIndex(spec, side, batch)
    if not spec.merge.keys[side]:
        return Index(spec, side, batch)
    return _dense_index(spec, side, batch) or HashIndex(spec, side, batch)
