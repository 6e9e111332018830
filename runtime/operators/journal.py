"""The operator that keeps the finished work of a resumable checkpoint."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator

from mrgraph.data import tables
from mrgraph.data.batch import Batch, Coalescer
from mrgraph.data.markers import Finished, Marker
from mrgraph.lowering.rules import write as physical
from mrgraph.lowering.rules.map import Map as MapOp
from mrgraph.runtime.algorithms.inferred_types import InferredTypes
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.journal_format import JournalWriter
from mrgraph.runtime.io.sinks.flushing import flush_to_disk
from mrgraph.runtime.io.sinks.folder import output_error_context
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.map import Map

_SECONDS_BETWEEN_SYNCS = 5.0
_MAX_BLOCK_BYTES = 4 << 20


class _OpenTypes(InferredTypes):
    """Passes each batch on at once, if its types can be unified when the journals are read."""

    def add(self, batch: Batch, unchanged: Collection[str]) -> Iterator[Batch]:
        self.schema = tables.common_schema([self.schema or batch.schema, batch.schema])
        yield batch


class WriteJournal(Operator[physical.WriteJournal]):
    """Writes a record for each slice of the scan, and yields the extents of all of them."""

    takes_markers = True

    def __init__(self, op: physical.WriteJournal, env: Environment) -> None:
        super().__init__(op, env)
        self._writer: JournalWriter | None = None
        self._coalescer = Coalescer(env.batch_bytes // 4)
        self._next_sync = time.monotonic() + _SECONDS_BETWEEN_SYNCS
        self._last_step: Map | None = None
        if step := op.journal.step:
            self._last_step = Map(MapOp(origin=step.origin, steps=(step,)), env)
            self._last_step.inferred_types = [_OpenTypes(env.budget)]

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if isinstance(batch, Finished):
            self._write(self._coalescer.flush(), batch)
        elif not isinstance(batch, Marker):
            for output in self._last_step.push(0, batch) if self._last_step else [batch]:
                for piece in output.pieces(_MAX_BLOCK_BYTES) if output.rows else ():
                    self._write(self._coalescer.add(piece.compact()))
        return ()

    def _write(self, blocks: Iterable[Batch], end: Finished | None = None) -> None:
        with output_error_context(self.op.journal.path):
            writer = self._writer = self._writer or self._create_journal()
            for block in blocks:
                writer.add_block(block)
            if end is not None:
                writer.end_record(end)
                if time.monotonic() > self._next_sync:
                    writer.sync()
                    self._next_sync = time.monotonic() + _SECONDS_BETWEEN_SYNCS

    def _create_journal(self) -> JournalWriter:
        folder = os.path.dirname(prefix := self.op.journal.prefix)
        if not os.path.isdir(folder):
            raise OSError(
                f"rank {self.env.rank} cannot see it: it was removed, or is not on a file system"
                " that all ranks share"
            )
        writer = JournalWriter(f"{prefix}-{self.env.run_id}-{self.env.rank}.journal")
        flush_to_disk(folder)
        return writer

    def finish(self) -> Iterator[Batch]:
        writer, self._writer = self._writer, None
        if writer:
            with output_error_context(self.op.journal.path):
                writer.close()
            yield Batch.of_records(writer.extents)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with contextlib.suppress(OSError):  # The run has failed already.
                writer.close()
        if self._last_step:
            self._last_step.close()
