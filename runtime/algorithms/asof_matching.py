"""Matches the sorted rows of an as-of merge, and converts their keys to a form that both share.

A *time* is the value of the `on` column as an int64, whether that holds times or other numbers.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import asof as kernel
from mrgraph.data import columns, keys, nested
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import NO_ROW, Rows
from mrgraph.functions import values
from mrgraph.functions.comparison import EXACT_IN_FLOAT
from mrgraph.functions.values import Mask
from mrgraph.ir.asof import MergeAsof
from mrgraph.ir.merge import RIGHT, SIDES
from mrgraph.ir.merge_keys import TEMPORAL_FAMILIES, family
from mrgraph.lowering.rules.asof import GROUP, TIME
from mrgraph.runtime.algorithms.joining.band import Band

Times = NDArray[np.int64]

_ALL_BUT_SIGN = np.int64(2**63 - 1)


class AsofSpec:
    """An as-of merge bound to its input schemas."""

    def __init__(self, merge: MergeAsof, schemas: Sequence[pa.Schema | None]) -> None:
        """A side has no schema only if it has no rows and never declared its types."""
        self.schemas = []
        for side, schema in enumerate(schemas):
            key_names = (*merge.by, merge.on[side])
            untyped = [(name, pa.null()) for name in merge.required_columns(side) or key_names]
            self.schemas.append(pa.schema(untyped) if schema is None else schema)
            Batch.empty(self.schemas[side]).select(key_names)  # This raises if one is missing.
        if merge.outputs is None:
            merge = merge.with_outputs(*(schema.names for schema in self.schemas))
        merge.check_keys(self.schemas)
        self.merge = merge
        fields = [self.schemas[side].field(merge.on[side]) for side in SIDES]
        is_temporal = any(family(field.type) in TEMPORAL_FAMILIES for field in fields)
        self._is_float = any(pa.types.is_floating(nested.storage_type(f.type)) for f in fields)
        self._band = Band(merge.tolerance or (timedelta(0) if is_temporal else 0), *fields)

    def with_keys(self, side: int, batch: Batch) -> Batch:
        """Returns a side's output columns and keys, without right rows that can match nothing."""
        merge, by = self.merge, [batch[name] for name in self.merge.by]
        valid = np.logical_and.reduce(list(map(values.present_rows, [batch[merge.on[side]], *by])))
        all_valid = valid.all()
        if side == RIGHT and not all_valid:
            return self.with_keys(side, batch.take(columns.rows_where(valid)))
        outputs = {name: batch[source] for name, source in merge.names_from(side).items()}
        outputs |= {GROUP: keys.encode(by)} if by else {}
        times = self._times(merge.on[side], nested.storage(batch[merge.on[side]]))
        return Batch(outputs | {TIME: values.from_numpy(times, None if all_valid else valid)})

    def _times(self, name: str, column: pa.Array) -> Times:
        if column.null_count == len(column):
            return np.zeros(len(column), np.int64)
        if not self._is_float:
            try:
                return np.ascontiguousarray(self._band.values(column)[0])
            except OverflowError:
                raise OverflowError(
                    f"merge_asof compares {name!r} as 64-bit integers in the finer unit of the two"
                    " sides, and a value does not fit: cast to a coarser type, or to float"
                ) from None
        floats = values.to_floats(column)
        if pa.types.is_integer(column.type) and values.any_row(_is_rounded(column, floats), column):
            raise OverflowError(
                f"merge_asof compares {name!r} with floats, and a value is too large for that to be"
                " exact: cast both sides to one type"
            )
        # As in a sort, the two zeros are equal, and all NaNs are equal and follow the numbers.
        return _flip_negatives(np.where(np.isnan(floats), np.nan, floats + 0.0).view(np.int64))

    def choose(self, times: Times, right_times: Times, before: Rows, after: Rows) -> Rows:
        """Returns the match of each left time, given its two neighbors among the right times."""
        if not len(right_times):
            return before
        direction = self.merge.direction
        chosen = after if direction == "forward" else before
        if direction == "nearest":
            earlier, later = (right_times.take(rows, mode="clip") for rows in (before, after))
            is_nearer = (after == NO_ROW) | self._is_earlier_nearer(earlier, times, later)
            chosen = np.where((before != NO_ROW) & is_nearer, before, after)
        if self.merge.tolerance is None:
            return chosen
        is_near = self._is_near(times, right_times.take(chosen, mode="clip"))
        return np.where(is_near, chosen, np.uint32(NO_ROW))

    def _is_earlier_nearer(self, earlier: Times, times: Times, later: Times) -> Mask:
        is_nearer: Mask
        if self._is_float:
            low, middle, high = map(_as_floats, (earlier, times, later))
            with np.errstate(over="ignore", invalid="ignore"):
                is_nearer = (middle - low < high - middle) | np.isnan(high)
        else:
            is_nearer = (times - earlier).view(np.uint64) < (later - times).view(np.uint64)
        return is_nearer

    def _is_near(self, times: Times, others: Times) -> Mask:
        if self._is_float:
            with np.errstate(invalid="ignore"):
                return self._band.is_within(_as_floats(times), _as_floats(others))
        low, high = self._band.match_range(times)
        return (low <= others) & (others <= high)


def _is_rounded(integers: pa.Array, floats: NDArray[np.float64]) -> Mask:
    """Marks the integers that differ from their nearest floats."""
    is_rounded: Mask = np.abs(floats) >= EXACT_IN_FLOAT
    if is_rounded.any():
        exact = columns.numpy_view(integers)
        limit = float(np.iinfo(exact.dtype).max)
        is_rounded = np.where(floats < limit, floats, 0).astype(exact.dtype) != exact
    return is_rounded


def _flip_negatives(bits: Times) -> Times:
    """Maps the bits of floats to integers in the same order, or back."""
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


def _as_floats(times: Times) -> NDArray[np.float64]:
    return _flip_negatives(times).view(np.float64)


def _keys(batch: Batch) -> tuple[Any, Any]:
    return batch.columns.get(GROUP), batch[TIME]


def row_of(batch: Batch, row: int) -> Batch:
    """Returns a copy of one row, which does not keep the batch alive."""
    return batch.take(np.array([row], np.uint32))


class Deduplicator:
    """Keeps the one row that can match of each run of sorted right rows with equal keys."""

    def __init__(self, merge: MergeAsof) -> None:
        self._keeps_first = merge.direction == "forward"
        # The latest row, which waits because its run may go on.
        self._latest: list[Batch] = []

    def add(self, batch: Batch) -> Iterator[Batch]:
        if not batch.rows:
            return
        rows = kernel.distinct_rows(*_keys(batch), self._keeps_first)
        batch = batch if len(rows) == batch.rows else batch.take(rows)
        batch = concat([*self._latest, batch])
        if self._latest and len(kernel.distinct_rows(*_keys(batch.slice(0, 2)), True)) == 1:
            loser = int(self._keeps_first)
            batch = concat([batch.slice(0, loser), batch.slice(loser + 1, batch.rows)])
        self._latest = [row_of(batch, batch.rows - 1)]
        if batch.rows > 1:
            yield batch.slice(0, batch.rows - 1)

    def finish(self) -> list[Batch]:
        return self._latest

    def apply(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from self.add(batch)
        yield from self.finish()


class Matcher:
    """Steps through sorted right rows as sorted left rows arrive, with one batch in memory."""

    def __init__(self, spec: AsofSpec, right: Iterable[Batch], max_bytes: int) -> None:
        self._spec, self._max_bytes = spec, max_bytes
        self._batches = Deduplicator(spec.merge).apply(right)
        self._right = spec.with_keys(RIGHT, Batch.empty(spec.schemas[RIGHT]))
        self._is_last = False

    def match(self, left: Batch) -> Iterator[Batch]:
        """Yields the left rows with the right side's outputs, which are null without a match."""
        if not left.rows:
            yield self._joined(left, np.empty(0, np.uint32))
        while left.rows:
            right = self._right
            # One right row may be repeated for every left row.
            piece = left.slice(0, max(self._max_bytes * right.rows // max(right.nbytes, 1), 1))
            before, after = kernel.neighbors(*_keys(piece), *_keys(right), self._is_last)
            if count := len(before):
                done, left = left.slice(0, count), left.slice(count, left.rows)
                times, right_times = (columns.numpy_view(side[TIME]) for side in (done, right))
                yield self._joined(done, self._spec.choose(times, right_times, before, after))
            if count < piece.rows:
                self._advance()

    def _advance(self) -> None:
        """Moves to the next batch. The last row stays, since it precedes that batch's first key."""
        right = self._right
        if (batch := next(self._batches, None)) is None:
            self._is_last = True
        else:
            self._right = concat([right.slice(max(right.rows - 1, 0), right.rows), batch])

    def _joined(self, left: Batch, matches: Rows) -> Batch:
        own = {name: c for name, c in left.columns.items() if name not in (GROUP, TIME)}
        matched = self._right.select(self._spec.merge.names_from(RIGHT)).take(matches)
        return Batch(own | matched.columns, left.rows)
