"""Writes Parquet files, in row groups that are small enough to divide among reading ranks."""

import contextlib
import copy
from collections.abc import Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from mrgraph.data import tables
from mrgraph.data.batch import Batch
from mrgraph.ir.write import Joiner, Part, Sink
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io import parquet_types
from mrgraph.runtime.memory.budget import MemoryReservation

CODECS = ("snappy", "zstd", "gzip", "brotli", "lz4")
_MAX_GROUP_ROWS = 1 << 18
_MAX_GROUP_BYTES = 64 << 20
_MIN_GROUP_BYTES = 1 << 16
_MIN_GROUP_OVERHEADS = 2
# A column stops using dictionary encoding when its dictionary reaches this size. Filling a larger
# dictionary with distinct values costs more time than the saved bytes are worth.
_MAX_DICTIONARY_BYTES = 1 << 17


def _can_hold(schema: pa.Schema) -> bool:
    try:
        pq.ParquetWriter(pa.MockOutputStream(), schema).close()
    except (pa.ArrowNotImplementedError, OSError):  # A negative scale gives OSError.
        return False
    return True


class ParquetSink(Sink):
    """Buffers batches under a memory reservation, and writes them one row group at a time."""

    suffix = ".parquet"

    def __init__(self, row_group_size: int | None = None, codec: str | None = "snappy") -> None:
        self.row_group_size, self.codec = row_group_size, codec
        # The entries for the footer, besides those that the stored columns need.
        self._metadata: tuple[tuple[bytes, bytes], ...] = ()

    def for_partitions(self, schema: pa.Schema, keys: Sequence[str]) -> Sink:
        sink = copy.copy(self)
        sink._metadata = tuple(parquet_types.keys_to_metadata(schema, keys).items())
        return sink

    def join(self, parts: Sequence[Part], output: Joiner) -> None:
        from mrgraph.runtime.io.sinks import parquet_joining

        parquet_joining.join(parts, output)

    def check_schema(self, schema: pa.Schema) -> None:
        """Raises TypeError if Parquet cannot hold a column's type."""
        stored = tables.user_schema(schema)
        if not _can_hold(stored):
            field = next(field for field in stored if not _can_hold(pa.schema([field])))
            raise TypeError(
                f"to_parquet: column {field.name!r} is {field.type}, which Parquet cannot hold"
            )

    def seconds_per_byte(self, machine: Machine) -> float:
        return machine.write_parquet

    def open(self, file: IO[bytes], env: Environment) -> None:
        super().open(file, env)
        self._writer: pq.ParquetWriter | None = None
        self._buffered: list[pa.RecordBatch] = []
        self._buffered_rows, self._min_bytes = 0, _MIN_GROUP_BYTES
        self._reservation = MemoryReservation(env.budget)

    def write(self, batch: Batch) -> None:
        if not self._writer:
            self._open_writer(batch.schema)
        start, size = 0, self.row_group_size
        while size and (room := size - self._buffered_rows) < batch.rows - start:
            self._buffer(batch.slice(start, start + room))
            start += room
        self._buffer(batch.slice(start, batch.rows) if start else batch)

    def _buffer(self, batch: Batch) -> None:
        """Adds rows to the current row group, and writes the group if it is full."""
        self._buffered.append(tables.to_arrow(batch))
        self._buffered_rows += batch.rows
        self._reservation.resize(self._reservation.size + batch.nbytes + batch.overhead)
        # The footer describes every column of every row group, so wide groups must not be short.
        self._min_bytes = max(_MIN_GROUP_BYTES, _MIN_GROUP_OVERHEADS * batch.overhead)
        if self._buffered_rows >= (self.row_group_size or _MAX_GROUP_ROWS):
            self._write_row_group()
        elif self.held_bytes >= min(self._reservation.allowance // 2, _MAX_GROUP_BYTES):
            self.write_held()

    @property
    def held_bytes(self) -> int:
        return self._reservation.size

    def write_held(self) -> None:
        if self.held_bytes >= self._min_bytes:
            self._write_row_group()

    def _open_writer(self, schema: pa.Schema) -> None:
        try:
            self._writer = pq.ParquetWriter(
                self.file,
                tables.user_schema(schema),
                compression=self.codec or "none",
                dictionary_pagesize_limit=_MAX_DICTIONARY_BYTES,
                write_page_index=False,
            )
        except pa.ArrowNotImplementedError:
            self.check_schema(schema)  # This names the column.
            raise
        if metadata := parquet_types.to_metadata(schema) | dict(self._metadata):
            self._writer.add_key_value_metadata(metadata)

    def _write_row_group(self) -> None:
        assert self._writer
        if self._buffered_rows:
            self._writer.write_table(pa.Table.from_batches(self._buffered), self.row_group_size)
        self._buffered, self._buffered_rows = [], 0
        self._reservation.resize(0)

    def finish(self) -> None:
        if self._buffered:
            self._write_row_group()
        assert self._writer
        self._writer.close()

    def abandon(self) -> None:
        if self._writer:
            # An open writer's finalizer would write a footer, and so print a disk-full error again.
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
            self._writer.is_open = False
