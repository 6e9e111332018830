"""The unit of data flow: some rows, as named columns of equal length.

A Table's columns are all Arrow arrays, never dictionary or view arrays. A Table stream that knows
its types yields at least one batch, empty if need be, so that they reach every operator.
A Bag's batch has the column ITEM, or KEY and VALUE; the form and the types may differ by batch.
Batches and their columns are shared, and never changed in place.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrgraph._kernels.columns import unzip
from mrgraph.data import columns
from mrgraph.data.columns import Column, Rows

# A Bag's batch has one column of records, or two when every record is a (key, value) pair.
ITEM, KEY, VALUE = "item", "key", "value"
# Batches this small stay in cache from one kernel to the next.
BATCH_ROWS = 1 << 16


class Batch:
    __slots__ = ("_nbytes", "columns", "rows", "to")

    def __init__(self, named: dict[str, Column], rows: int | None = None) -> None:
        self.columns = named
        self.rows = len(next(iter(named.values()), ())) if rows is None else rows
        # The ranks to send it to, set on batches bound for an exchange by `addressed`.
        self.to: Sequence[int] = ()
        self._nbytes: int | None = None

    def __getitem__(self, name: str) -> Column:
        try:
            return self.columns[name]
        except KeyError:
            raise KeyError(f"no column {name!r}; there are {list(self.columns)}") from None

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            self._nbytes = sum(map(columns.size_of, self.columns.values()))
        return self._nbytes

    def select(self, names: Iterable[str]) -> Batch:
        return Batch({name: self[name] for name in names}, self.rows)

    def take(self, rows: Rows) -> Batch:
        return Batch({name: columns.take(c, rows) for name, c in self.columns.items()}, len(rows))

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.rows)
        return Batch({name: c[start:stop] for name, c in self.columns.items()}, stop - start)

    def pieces(self, max_bytes: int, max_rows: int = BATCH_ROWS) -> Iterator[Batch]:
        """Slices of about `max_bytes` at most, each with a row or more; an empty batch as it is."""
        step = max(1, min(max_rows, self.rows * max_bytes // max(self.nbytes, 1)))
        if step >= self.rows:
            yield self
        else:
            step = -(-self.rows // -(-self.rows // step))  # As many slices, but even ones.
            yield from (self.slice(start, start + step) for start in range(0, self.rows, step))

    def addressed(self, ranks: Sequence[int]) -> Batch:
        batch = Batch(self.columns, self.rows)
        batch.to, batch._nbytes = ranks, self._nbytes
        return batch

    def packed(self) -> Batch:
        return Batch({name: columns.pack(c) for name, c in self.columns.items()}, self.rows)

    def records(self) -> list[Any]:
        """A Bag's records."""
        if ITEM in self.columns:
            return columns.to_list(self[ITEM])
        return list(zip(columns.to_list(self[KEY]), columns.to_list(self[VALUE]), strict=True))

    def as_pairs(self) -> Batch:
        """A Bag's batch with the columns KEY and VALUE."""
        if KEY in self.columns:
            return self
        keys, values = unzip(columns.to_list(self[ITEM]))
        return Batch({KEY: keys, VALUE: values}).packed()

    def compact(self) -> Batch:
        """A Bag's batch in its most native form: the one to hold or send."""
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
        """None if a column is Python objects."""
        native = [(name, c.type) for name, c in self.columns.items() if not isinstance(c, list)]
        return pa.schema(native) if len(native) == len(self.columns) else None

    @property
    def shape(self) -> list[tuple[str, Any]]:
        """Each column's name and type; None for Python objects."""
        return [(name, getattr(column, "type", None)) for name, column in self.columns.items()]

    def to_arrow(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(list(self.columns.values()), list(self.columns))

    @staticmethod
    def of_records(records: Column) -> Batch:
        return Batch({ITEM: records})

    @staticmethod
    def from_arrow(batch: pa.RecordBatch) -> Batch:
        names = batch.schema.names
        if len(set(names)) < len(names):
            raise ValueError(f"column names must differ, but they are {names}")
        return Batch(dict(zip(names, map(_plain, batch.columns), strict=True)), batch.num_rows)

    @staticmethod
    def empty(schema: pa.Schema) -> Batch:
        arrays = [pa.nulls(0, field.type) for field in schema]
        return Batch.from_arrow(pa.RecordBatch.from_arrays(arrays, schema.names))


def _plain(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return _plain(array.dictionary).take(array.indices)
    if pa.types.is_string_view(array.type):
        return array.cast(pa.string())
    if pa.types.is_binary_view(array.type):
        return array.cast(pa.binary())
    return array


def concat(batches: Sequence[Batch]) -> Batch:
    """One or more batches with the same column names, end to end."""
    filled = [batch for batch in batches if batch.rows] or batches[:1]
    if len(filled) == 1:
        return filled[0]
    joined = {name: columns.concat([b[name] for b in filled]) for name in filled[0].columns}
    return Batch(joined, sum(batch.rows for batch in filled))


class Coalescer:
    """Joins small batches of like columns, in order, so that kernels get runs worth a call."""

    def __init__(self, min_bytes: int, min_rows: int = BATCH_ROWS) -> None:
        self._min_bytes, self._min_rows = min_bytes, min_rows
        self._waiting: list[Batch] = []
        self._shape: list[tuple[str, Any]] = []
        self._bytes = self._rows = 0

    def add(self, batch: Batch) -> Iterator[Batch]:
        shape = batch.shape
        if shape != self._shape or batch.nbytes >= self._min_bytes:
            yield from self.flush()
            self._shape = shape
        self._waiting.append(batch)
        self._bytes += batch.nbytes
        self._rows += batch.rows
        if self._bytes >= self._min_bytes or self._rows >= self._min_rows:
            yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        if self._waiting:
            joined = concat(self._waiting)
            self._waiting, self._bytes, self._rows = [], 0, 0
            yield joined
