"""The batch, which is the unit of data flow: rows stored as named columns of equal length.

A Table's columns are all Arrow arrays, without the layouts that `decoding.py` removes, except that
some operators also take the columns of `encoded.py`. A stream of Table batches whose types are
known has at least one batch, even if it is empty, so that the types reach every operator.

A Bag's batch has either the column ITEM, or the columns KEY and VALUE. Both that layout and the
types may differ from batch to batch. A column is called native if it is an Arrow array rather than
a list of Python objects.

Batches and their columns are shared, so they are never modified in place.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrgraph._kernels.columns import unzip
from mrgraph.data import columns, encoded
from mrgraph.data.columns import Column, Rows
from mrgraph.data.decoding import decoded
from mrgraph.data.sizes import object_size

# A Bag's batch has one column of records, or two when every record is a (key, value) pair.
ITEM, KEY, VALUE = "item", "key", "value"
# A batch with this many rows stays in the CPU cache from one kernel to the next.
BATCH_ROWS = 1 << 16
# The Python and Arrow objects that make up a column take about this much, however few its rows.
COLUMN_OVERHEAD_BYTES = 1 << 10
# A batch is *wide* if it has more columns than this. Only then does overhead set its size.
_NARROW_COLUMNS = 16
# A coalescer joins narrow batches of a few rows once it holds this many.
_MAX_TINY_BATCHES = 64


def column_overhead(column_count: int) -> int:
    """Returns the bytes that the columns of a wide batch take apart from their data.

    No batch should be cut smaller than this. That would save little memory, and since each column
    of each batch also takes time, the time would grow with the square of the number of columns.
    """
    return max(column_count - _NARROW_COLUMNS, 0) * COLUMN_OVERHEAD_BYTES


class Batch:
    """Named columns that all have `rows` values."""

    __slots__ = ("_nbytes", "columns", "destinations", "rows")

    def __init__(self, named_columns: dict[str, Column], rows: int | None = None) -> None:
        self.columns = named_columns
        self.rows = len(next(iter(named_columns.values()), ())) if rows is None else rows
        # The destination ranks, which `addressed` sets on a batch that goes to an exchange.
        self.destinations: Sequence[int] = ()
        self._nbytes: int | None = None

    def __getitem__(self, name: str) -> Column:
        try:
            return self.columns[name]
        except KeyError:
            raise KeyError(f"no column {name!r}; there are {list(self.columns)}") from None

    @property
    def nbytes(self) -> int:
        """The size in memory, which is an estimate for columns of Python objects."""
        if self._nbytes is None:
            self._nbytes = sum(map(columns.size_of, self.columns.values()))
        return self._nbytes

    @property
    def overhead(self) -> int:
        """The bytes in memory besides `nbytes`. It is 0 unless the batch is wide."""
        return column_overhead(len(self.columns))

    @property
    def sampled_nbytes(self) -> int:
        """A rougher `nbytes` for reports, which measures only a few of the Python objects."""
        if self._nbytes is not None or not any(type(c) is list for c in self.columns.values()):
            return self.nbytes
        return sum(
            object_size(column, effort=0) if isinstance(column, list) else columns.size_of(column)
            for column in self.columns.values()
        )

    def select(self, names: Iterable[str]) -> Batch:
        batch = Batch({name: self[name] for name in names}, self.rows)
        batch._nbytes = self._nbytes if len(batch.columns) == len(self.columns) else None
        return batch

    def without(self, *names: str) -> Batch:
        """Returns all the columns but the named ones, which need not exist."""
        return self.select(name for name in self.columns if name not in names)

    def take(self, rows: Rows) -> Batch:
        """Returns the rows at the given indices, with nulls for each NO_ROW."""
        return Batch({name: columns.take(c, rows) for name, c in self.columns.items()}, len(rows))

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.rows)
        return Batch({name: c[start:stop] for name, c in self.columns.items()}, stop - start)

    def pieces(self, max_bytes: int, max_rows: int = BATCH_ROWS) -> Iterator[Batch]:
        """Yields slices of at most `max_rows` rows and roughly at most `max_bytes` bytes.

        Each slice has at least one row, except that an empty batch is yielded as it is.
        """
        max_bytes = max(max_bytes, self.overhead)
        step = max(1, min(max_rows, self.rows * max_bytes // max(self.nbytes, 1)))
        if step >= self.rows:
            yield self
        else:
            # This keeps the number of slices, but evens out their lengths.
            step = -(-self.rows // -(-self.rows // step))
            yield from (self.slice(start, start + step) for start in range(0, self.rows, step))

    def addressed(self, ranks: Sequence[int]) -> Batch:
        """Returns a batch with the same columns that an exchange will send to `ranks`."""
        batch = Batch(self.columns, self.rows)
        batch.destinations, batch._nbytes = ranks, self._nbytes
        return batch

    def packed(self) -> Batch:
        """Returns the batch with each list converted to an Arrow array, where that is lossless."""
        return Batch({name: columns.pack(c) for name, c in self.columns.items()}, self.rows)

    def without_tuple_columns(self) -> Batch:
        """Returns the batch with each tuple column converted to a list."""
        lists = {
            name: columns.to_list(column)
            for name in (ITEM, KEY, VALUE)
            if columns.holds_tuples(column := self.columns.get(name, []))
        }
        return Batch(self.columns | lists, self.rows) if lists else self

    def plain(self) -> Batch:
        """Returns the batch with plain values in place of each encoded column."""
        if not any(map(encoded.is_encoded, self.columns.values())):
            return self
        return Batch({name: encoded.plain(c) for name, c in self.columns.items()}, self.rows)

    def records(self) -> list[Any]:
        """Returns the records of a Bag's batch as Python objects."""
        if ITEM in self.columns:
            return columns.to_list(self[ITEM])
        return list(zip(columns.to_list(self[KEY]), columns.to_list(self[VALUE]), strict=True))

    def items(self) -> Column:
        """Returns the records of a Bag's batch as one column."""
        return self[ITEM] if ITEM in self.columns else self.records()

    def as_pairs(self) -> Batch:
        """Returns a Bag's batch with its pairs split into the columns KEY and VALUE."""
        if KEY in self.columns:
            return self
        keys, values = unzip(columns.to_list(self[ITEM]))
        return Batch({KEY: keys, VALUE: values}).packed()

    def compact(self) -> Batch:
        """Returns a Bag's batch with as many native columns as possible, for storing or sending."""
        items = self.columns.get(ITEM)
        if (
            isinstance(items, list)
            and items
            and all(type(i) is tuple and len(i) == 2 for i in items)
        ):
            return self.as_pairs()
        return self.packed()

    @property
    def schema(self) -> pa.Schema | None:
        """The Arrow schema, or None if any column is a list of Python objects."""
        native = [(name, c.type) for name, c in self.columns.items() if not isinstance(c, list)]
        return pa.schema(native) if len(native) == len(self.columns) else None

    @property
    def column_types(self) -> list[tuple[str, Any]]:
        """The name and type of each column. The type is None for a list of Python objects."""
        return [(name, getattr(column, "type", None)) for name, column in self.columns.items()]

    def to_arrow(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(list(self.columns.values()), list(self.columns))

    @staticmethod
    def of_records(records: Column) -> Batch:
        """Returns a Bag's batch that has the records in the column ITEM."""
        return Batch({ITEM: records})

    @staticmethod
    def from_arrow(batch: pa.RecordBatch) -> Batch:
        names = batch.schema.names
        if len(set(names)) < len(names):
            raise ValueError(f"column names must differ, but they are {names}")
        return Batch(dict(zip(names, map(decoded, batch.columns), strict=True)), batch.num_rows)

    @staticmethod
    def empty(schema: pa.Schema) -> Batch:
        arrays = [pa.nulls(0, field.type) for field in schema]
        return Batch.from_arrow(pa.RecordBatch.from_arrays(arrays, schema.names))


def concat(batches: Sequence[Batch]) -> Batch:
    """Concatenates one or more batches that have the same column names."""
    non_empty = [batch for batch in batches if batch.rows] or batches[:1]
    if len(non_empty) == 1:
        return non_empty[0]
    non_empty = [batch.plain() for batch in non_empty]
    joined = {name: columns.concat([b[name] for b in non_empty]) for name in non_empty[0].columns}
    return Batch(joined, sum(batch.rows for batch in non_empty))


class Coalescer:
    """Concatenates consecutive small batches that have the same column names and types.

    Larger batches spread the fixed cost of a kernel call over more rows. Row order is preserved.
    """

    def __init__(
        self, min_bytes: int, min_rows: int = BATCH_ROWS, parts: int = 1, max_bytes: int = 0
    ) -> None:
        """Wide batches grow past `min_bytes`, until their data outweighs their overhead.

        If the output will be split into `parts`, they grow until that holds for each part, but not
        beyond `max_bytes` for that reason.
        """
        self._min_bytes, self._min_rows = min_bytes, min_rows
        self._parts, self._max_bytes = parts, max_bytes
        self._pending: list[Batch] = []
        self._shape: list[tuple[str, Any]] = []
        self._bytes = self._rows = 0
        # This many of the first pending batches are large enough to stay as they are.
        self._kept = 0

    def add(self, batch: Batch) -> Iterator[Batch]:
        """Buffers a batch, and yields any batches that are complete as a result."""
        shape, overhead, min_bytes = batch.column_types, batch.overhead, self._min_bytes
        if overhead:
            min_bytes = max(min_bytes, overhead // 2, min(self._parts * overhead, self._max_bytes))
        if shape != self._shape or batch.nbytes >= min_bytes:
            yield from self.flush()
            self._shape = shape
        self._pending.append(batch)
        self._bytes += batch.nbytes
        self._rows += batch.rows
        if self._bytes >= min_bytes or self._rows >= self._min_rows:
            yield from self.flush()
        elif len(self._pending) - self._kept >= (3 if overhead else _MAX_TINY_BATCHES):
            # Batches that are mostly overhead must not pile up.
            latest = self._pending[self._kept :]
            overhead_each = len(batch.columns) * COLUMN_OVERHEAD_BYTES
            if sum(pending.nbytes for pending in latest) < (len(latest) - 1) * overhead_each:
                self._pending[self._kept :] = [concat(latest)]
            else:
                self._kept = len(self._pending)

    def flush(self) -> Iterator[Batch]:
        """Yields the buffered rows as one batch, if any batch is buffered."""
        if self._pending:
            joined = [concat(self._pending)]
            self._pending, self._bytes, self._rows, self._kept = [], 0, 0, 0
            yield joined.pop()  # With no reference here, the caller can free the batch.
