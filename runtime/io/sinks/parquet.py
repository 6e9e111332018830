"""Parquet, in row groups small enough for ranks to share when they read it back."""

import contextlib
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from mrgraph.data.batch import Batch
from mrgraph.ir.write import Sink
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import MemoryReservation

_GROUP_ROWS = 1 << 18
_GROUP_BYTES = 64 << 20
_LEAST_GROUP_BYTES = 1 << 16
# A dictionary is given up at this size: filling a larger one with distinct values costs more time
# than it saves bytes.
_DICTIONARY_BYTES = 1 << 17


class ParquetSink(Sink):
    suffix = ".parquet"

    def check_schema(self, schema: pa.Schema) -> None:
        """Raises TypeError if Parquet cannot hold a column's type."""
        try:
            pq.ParquetWriter(pa.MockOutputStream(), schema).close()
        except pa.ArrowNotImplementedError as error:
            raise TypeError(f"to_parquet: {error}") from None

    def seconds_per_byte(self, machine: Machine) -> float:
        return machine.write_parquet

    def open(self, file: IO[bytes], env: Environment) -> None:
        super().open(file, env)
        self._writer: pq.ParquetWriter | None = None
        self._group: list[pa.RecordBatch] = []
        self._rows = 0
        self._reservation = MemoryReservation(env.budget)

    def write(self, batch: Batch) -> None:
        self._group.append(batch.to_arrow())
        self._rows += batch.rows
        self._reservation.resize(self._reservation.size + batch.nbytes)
        room = max(min(self._reservation.allowance // 2, _GROUP_BYTES), _LEAST_GROUP_BYTES)
        if self._rows >= _GROUP_ROWS or self._reservation.size >= room:
            self._write_group()

    def _write_group(self) -> None:
        table = pa.Table.from_batches(self._group)
        self._writer = self._writer or pq.ParquetWriter(
            self.file, table.schema, dictionary_pagesize_limit=_DICTIONARY_BYTES
        )
        if self._rows:
            self._writer.write_table(table)
        self._group, self._rows = [], 0
        self._reservation.resize(0)

    def finish(self) -> None:
        if self._group:
            self._write_group()
        assert self._writer
        self._writer.close()

    def abandon(self) -> None:
        if self._writer:
            # Or its finaliser would write a footer, and print the error of a full disk again.
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
            self._writer.is_open = False
