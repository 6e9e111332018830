"""Sources over data in memory, of which every rank has the same copy.

Each has a single split that can be cut at any row, so the ranks get equal numbers of rows.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from mrgraph.data import tables
from mrgraph.data.batch import BATCH_ROWS, Batch, column_overhead
from mrgraph.data.columns import size_of
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Scan, ScanRequest, Source, Split, SplitRange
from mrgraph.runtime.algorithms.batch_sizer import BatchSizer

_ESTIMATED_RECORD_BYTES = 64
# Longer batches cost less for each record, but compiled code adapts to new types only between them.
_SEQUENCE_BATCH_ROWS = 1 << 14


@frozen
class MemorySource(Source):
    """Data that each rank has a copy of. A run first makes sure that the copies are the same."""

    sizes_own_batches = is_on_every_rank = True

    def data(self, scan: Scan) -> Sequence[Sequence[Any]]:
        """Returns the sequences that a scan reads."""
        raise NotImplementedError

    def with_data(self, scan: Scan, data: Sequence[Sequence[Any]]) -> Self:
        """Returns a source in which `data` replaces the result of `data`."""
        raise NotImplementedError

    def locations(self, scan: Scan) -> dict[str, Any]:
        """Returns where each column that is not in `data` is stored, or None if that is unknown."""
        return {}

    def samples(self, name: str) -> list[Any]:
        """Reads a little of a column whose location is unknown, to compare it between ranks."""
        raise NotImplementedError

    def stored_values(self, name: str) -> Iterator[pa.Array]:
        """Reads all of a column that has an entry in `locations`."""
        raise NotImplementedError


@frozen
class SequenceSource(MemorySource):
    """The records of `from_sequence`."""

    records: Sequence[Any]

    kind = "FromSequence"

    def list_splits(self, request: ScanRequest) -> Listing:
        rows = len(self.records)
        return Listing(_single_split(rows), rows, rows * _ESTIMATED_RECORD_BYTES, bounded=False)

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        records = self.records[part.start : part.stop]
        sizer = BatchSizer(request.batch_bytes, _SEQUENCE_BATCH_ROWS)
        return map(Batch.of_records, sizer.drain(records))

    def data(self, scan: Scan) -> Sequence[Sequence[Any]]:
        return [self.records]

    def with_data(self, scan: Scan, data: Sequence[Sequence[Any]]) -> Self:
        return dataclasses.replace(self, records=data[0])

    def identity(self) -> tuple[Any, ...]:
        return self.records, len(self.records)

    def label(self, scan: Scan) -> str:
        return f"{scan.origin.verb}, {len(self.records):,} records"

    def plan_label(self, scan: Scan) -> str:
        return scan.origin.verb


@frozen
class TableSource(MemorySource):
    """The columns of `from_table`, as NumPy and Arrow arrays of one length."""

    arrays: Mapping[str, Any]

    kind = "FromTable"
    reads_zero_columns = False
    is_cheap_to_read = True

    def list_splits(self, request: ScanRequest) -> Listing:
        arrays = self._requested_arrays(request)
        return Listing(_single_split(_row_count(arrays)), _row_count(arrays), _nbytes(arrays))

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        rows = range(part.start, part.stop)
        return table_batches(self._requested_arrays(request), rows, request.batch_bytes)

    def _requested_arrays(self, request: ScanRequest) -> dict[str, Any]:
        return {name: self.arrays[name] for name in request.schema.names}

    def data(self, scan: Scan) -> Sequence[Sequence[Any]]:
        return [self.arrays[name] for name in scan.columns() or ()]

    def with_data(self, scan: Scan, data: Sequence[Sequence[Any]]) -> Self:
        copies = zip(scan.columns() or (), data, strict=True)
        return dataclasses.replace(self, arrays={**self.arrays, **dict(copies)})

    def identity(self) -> tuple[Any, ...]:
        return self.arrays, self.column_names, _row_count(self.arrays), _nbytes(self.arrays)

    def label(self, scan: Scan) -> str:
        return f"from_table, {_row_count(self.arrays):,} rows"

    def plan_label(self, scan: Scan) -> str:
        return "from_table"


def table_batches(
    arrays: Mapping[str, Any], rows: range | None, batch_bytes: int
) -> Iterator[Batch]:
    """Yields a range of the arrays' rows, or all rows for None. It yields at least one batch."""
    rows = range(_row_count(arrays)) if rows is None else rows
    batch_bytes = max(batch_bytes, column_overhead(len(arrays)))
    batch_rows = max(
        1, min(BATCH_ROWS, _row_count(arrays) * batch_bytes // max(_nbytes(arrays), 1))
    )
    for start in rows[::batch_rows] or [rows.start]:
        stop = min(start + batch_rows, rows.stop)
        yield tables.from_user(
            {name: _copy_if_arrow(array[start:stop]) for name, array in arrays.items()}
        )


def _single_split(rows: int) -> tuple[Split, ...]:
    return (Split("", 0, rows, weight=rows),) if rows else ()


def _row_count(arrays: Mapping[str, Any]) -> int:
    return len(next(iter(arrays.values())))


def _nbytes(arrays: Mapping[str, Any]) -> int:
    chunks = (chunk for array in arrays.values() for chunk in getattr(array, "chunks", [array]))
    return sum(c.nbytes if isinstance(c, np.ndarray) else size_of(c) for c in chunks)


def _copy_if_arrow(values: Any) -> Any:
    """Copies Arrow data, which may be a view of arrays that the user later changes.

    A NumPy array is returned unchanged, because `tables.from_user` copies it.
    """
    if isinstance(values, np.ndarray):
        return values
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, values.type)
