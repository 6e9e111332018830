"""A checkpoint's parts and manifest."""

import zlib
from typing import IO, Any

import pyarrow as pa

from mrgraph.data.batch import Batch, Coalescer
from mrgraph.ir.write import Sink, Summary
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io import checkpoint_format as stored


class CheckpointSink(Sink):
    suffix = ".arrows"
    always_syncs = True

    def __init__(self, is_table: bool) -> None:
        self.is_table = is_table

    def seconds_per_byte(self, machine: Machine) -> float:
        return machine.copy

    def open(self, file: IO[bytes], env: Environment) -> None:
        super().open(file, env)
        self._small = Coalescer(env.batch_bytes // 4)
        self._schemas: list[pa.Schema] = []
        self._blocks: list[stored.Block] = []
        self._memory = 0
        # The columns that every block has in native form.
        self._native: set[str] | None = None

    def write(self, batch: Batch) -> None:
        for joined in self._small.add(batch.compact()):
            self._write_block(joined)

    def _write_block(self, batch: Batch) -> None:
        arrays = stored.stored_batch(batch)
        if arrays.schema not in self._schemas:
            self._schemas.append(arrays.schema)
        number, lead = self._schemas.index(arrays.schema), b""
        if not self._blocks or self._blocks[-1].schema != number:
            lead = stored.END_OF_STREAM * bool(self._blocks) + bytes(arrays.schema.serialize())
        body = arrays.serialize()
        self.file.writelines([lead, body])
        checksum = zlib.crc32(body, zlib.crc32(lead))
        size = len(lead) + len(body)
        self._blocks.append(stored.Block(size, len(lead), batch.rows, checksum, number))
        self._memory += batch.nbytes
        native = {name for name, column in batch.columns.items() if not isinstance(column, list)}
        self._native = native if self._native is None else self._native & native

    def finish(self) -> tuple[dict[str, int], set[str]]:
        for joined in self._small.flush():
            self._write_block(joined)
        index = {"schemas": list(map(stored.schema_text, self._schemas)), "blocks": self._blocks}
        start, tail = self.file.tell(), stored.END_OF_STREAM + stored.canonical(index)
        self.file.write(tail)
        entry = {"index_start": start, "index_checksum": zlib.crc32(tail), "memory": self._memory}
        return entry, self._native or set()

    def extra_files(self, summary: Summary, env: Environment) -> dict[str, bytes]:
        parts, schema = summary.parts, summary.schema
        contents: dict[str, Any] = {
            "identity": env.run_id,
            "kind": "table" if self.is_table else "bag",
            "schema": stored.schema_text(schema) if self.is_table and schema else None,
            "ranks": env.ranks,
            "partitioning": None,
            "parts": [
                {"rank": p.rank, "name": p.name, "rows": p.rows, "size": p.size} | p.details[0]
                for p in parts
            ],
        }
        # How an object hashes depends on its class, which the reading program may have changed.
        if summary.keys and all(part.details[1].issuperset(summary.keys) for part in parts):
            fingerprint = stored.placement_fingerprint(env.ranks)
            contents["partitioning"] = {"keys": summary.keys, "fingerprint": fingerprint}
        return {stored.MANIFEST: stored.manifest_bytes(contents)}
