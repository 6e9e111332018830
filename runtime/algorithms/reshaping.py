"""Drops and explodes the columns of a batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns, nested
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.functions import lists, strings, values
from mrgraph.ir.reshaping import Drop, Explode


def dropped(step: Drop, batch: Batch) -> Batch:
    if step.strict:
        batch.select(step.names)  # This raises KeyError if a column is missing.
    kept = batch.without(*step.names)
    if not kept.columns:
        raise ValueError("drop must leave at least one column")
    return kept


def exploded(step: Explode, batch: Batch, max_bytes: int) -> Iterator[Batch]:
    """Yields a row for each element, in batches whose repeated values take about `max_bytes`.

    A batch may end within a list, so no list is too long. There is always at least one batch.
    """
    schema = step.output_schema(batch.schema)
    ranges = {name: lists.ranges_of(batch[name]) for name in step.names}
    lengths = _common_lengths(ranges)
    counts = lengths
    if step.empty_as_null or step.keep_nulls:
        is_list = np.logical_or.reduce([values.present_rows(batch[name]) for name in step.names])
        counts = np.maximum(lengths, np.where(is_list, step.empty_as_null, step.keep_nulls))
    # Input row `i` gives the output rows from `bounds[i]` to `bounds[i + 1]`.
    bounds = lists.offsets_of(counts)
    if not bounds[-1]:
        yield Batch.empty(schema)
        return
    row_bytes = np.full(batch.rows, 8.0 * len(ranges))
    for name in batch.columns.keys() - ranges.keys():
        row_bytes += np.rint(_row_bytes(batch[name]))
    for start, stop in _cuts(bounds, row_bytes, max(max_bytes, batch.overhead)):
        first, last = np.searchsorted(bounds, [start, stop - 1], "right") - 1
        repeats = np.diff(bounds[first : last + 2].clip(start, stop))
        rows = np.arange(first, last + 1, dtype=np.uint32).repeat(repeats)
        places = np.arange(start, stop) - bounds[rows]
        exists = places < lengths[rows]
        yield Batch(
            {
                name: lists.take_where(
                    ranges[name].values, ranges[name].starts[rows] + places, exists
                )
                if name in ranges
                else columns.take(column, rows)
                for name, column in batch.columns.items()
            }
        )


def _common_lengths(ranges: dict[str, lists.Ranges]) -> NDArray[np.int64]:
    (first, lengths), *others = ((name, found.lengths) for name, found in ranges.items())
    for name, other in others:
        if len(differing := np.flatnonzero(lengths != other)):
            row = differing[0]
            raise ValueError(
                f"cannot explode {first!r} and {name!r} together: one row has lists of"
                f" {lengths[row]} and {other[row]} elements"
            )
    return lengths


def _cuts(
    bounds: NDArray[np.int64], row_bytes: NDArray[Any], max_bytes: int
) -> Iterator[tuple[int, int]]:
    """Yields ranges of output rows, each as long as the limits on rows and bytes allow."""
    bytes_before = np.append(0, np.cumsum(np.diff(bounds) * row_bytes))
    rows_before, start, end = bounds.astype(np.float64), 0, int(bounds[-1])
    while start < end:
        limit = np.interp(start, rows_before, bytes_before) + max_bytes
        stop = int(np.interp(limit, bytes_before, rows_before))
        stop = min(max(stop, start + 1), start + BATCH_ROWS, end)
        yield start, stop
        start = stop


def _row_bytes(column: pa.Array) -> Any:
    """Returns the size of each value, as one number if they are all alike.

    An average would not do, because the largest value may be the one that is repeated most.
    """
    type = column.type
    if nested.is_extension(type):
        return _row_bytes(column.storage)
    if values.is_string_or_binary(column):
        return np.diff(strings.bytes_of(column)[1]) + 4
    if pa.types.is_struct(type):
        return sum(_row_bytes(column.field(child)) for child in range(type.num_fields))
    if lists.is_list(column) or pa.types.is_map(type):
        found = lists.ranges_of(column)
        sizes = np.broadcast_to(_row_bytes(found.values), len(found.values))
        before = np.append(0, np.cumsum(sizes))
        return before[found.starts + found.lengths] - before[found.starts] + 4
    if pa.types.is_union(type):
        children = (column.field(child) for child in range(type.num_fields))
        return sum(np.max(_row_bytes(child), initial=0) for child in children)
    return 0 if pa.types.is_null(type) else type.bit_width / 8
