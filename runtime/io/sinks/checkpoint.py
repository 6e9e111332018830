"""Writes a checkpoint's part files and manifest, in the format of `io/checkpoint_format.py`."""

import zlib
from typing import IO, Any

import pyarrow as pa

from mrgraph.data.batch import Batch, Coalescer
from mrgraph.ir.write import OutputSummary, Sink
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io import checkpoint_format


class CheckpointSink(Sink):
    """Writes batches as checksummed blocks. Small batches are coalesced first."""

    suffix = ".arrows"
    always_syncs = pickles_rows = True

    def __init__(self, is_table: bool, skipped: dict[str, str] | None = None) -> None:
        """`skipped` has the bad files that all attempts at a resumable checkpoint left out."""
        self.is_table, self.skipped = is_table, skipped

    def seconds_per_byte(self, machine: Machine) -> float:
        return machine.copy

    def open(self, file: IO[bytes], env: Environment) -> None:
        super().open(file, env)
        self._coalescer = Coalescer(env.batch_bytes // 4)
        self._schemas: list[pa.Schema] = []
        self._blocks: list[checkpoint_format.Block] = []
        self._memory_bytes = 0
        # The names of the columns that are Arrow arrays, not Python objects, in every block so far.
        self._native_columns: set[str] | None = None

    def write(self, batch: Batch) -> None:
        for coalesced in self._coalescer.add(batch.compact()):
            self._write_block(coalesced)

    def _write_block(self, batch: Batch) -> None:
        """Appends one block. It starts a new IPC stream if the schema differs from the last one."""
        record_batch = checkpoint_format.encode_batch(batch)
        if record_batch.schema not in self._schemas:
            self._schemas.append(record_batch.schema)
        schema_number, prefix = self._schemas.index(record_batch.schema), b""
        if not self._blocks or self._blocks[-1].schema != schema_number:
            prefix = checkpoint_format.END_OF_STREAM * bool(self._blocks) + bytes(
                record_batch.schema.serialize()
            )
        body = record_batch.serialize()
        self.file.writelines([prefix, body])
        checksum = zlib.crc32(body, zlib.crc32(prefix))
        size = len(prefix) + len(body)
        self._blocks.append(
            checkpoint_format.Block(size, len(prefix), batch.rows, checksum, schema_number)
        )
        self._memory_bytes += batch.nbytes
        native = {name for name, column in batch.columns.items() if not isinstance(column, list)}
        self._native_columns = (
            native if self._native_columns is None else self._native_columns & native
        )

    def finish(self) -> tuple[dict[str, int], set[str]]:
        """Writes the index. Returns fields for the manifest, and the native columns' names."""
        for coalesced in self._coalescer.flush():
            self._write_block(coalesced)
        index = {
            "schemas": list(map(checkpoint_format.encode_schema, self._schemas)),
            "blocks": self._blocks,
        }
        start = self.file.tell()
        tail = checkpoint_format.END_OF_STREAM + checkpoint_format.canonical_json(index)
        self.file.write(tail)
        entry = {
            "index_start": start,
            "index_checksum": zlib.crc32(tail),
            "memory": self._memory_bytes,
        }
        return entry, self._native_columns or set()

    def extra_files(self, summary: OutputSummary, env: Environment) -> dict[str, bytes]:
        parts, schema = summary.parts, summary.schema
        contents: dict[str, Any] = {
            "identity": env.run_id,
            "kind": "table" if self.is_table else "bag",
            "schema": checkpoint_format.encode_schema(schema) if self.is_table and schema else None,
            "ranks": env.ranks,
            "partitioning": None,
            "parts": [
                {"rank": p.rank, "name": p.name, "rows": p.rows, "size": p.size} | p.details[0]
                for p in parts
            ],
        }
        if self.skipped:
            contents["skipped"] = self.skipped
        # The partitioning is recorded only if its keys are native columns. The hash of a Python
        # object depends on its class, which the reading program may have changed.
        if summary.keys and all(part.details[1].issuperset(summary.keys) for part in parts):
            fingerprint = checkpoint_format.placement_fingerprint(env.ranks)
            contents["partitioning"] = {"keys": summary.keys, "fingerprint": fingerprint}
        return {checkpoint_format.MANIFEST: checkpoint_format.manifest_bytes(contents)}
