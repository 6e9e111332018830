"""The operators that write an output folder.

Each rank writes its part file to a hidden staging folder. Once the run has succeeded, rank 0
publishes that folder by renaming it.
"""

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir import write as logical
from mrgraph.ir.write import OutputSummary, Part
from mrgraph.lowering.rules import write as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.sinks.folder import (
    OutputFolder,
    check_target,
    flush_to_disk,
    output_error_context,
)
from mrgraph.runtime.operators.base import Committer, Operator
from mrgraph.settings import Settings

_MIN_RANK_DIGITS = 5
_MAX_WRITE_BYTES = 4 << 20


def inspect(node: logical.Write, settings: Settings) -> str:
    """Checks that the output may be written, and returns its real path as the node's metadata."""
    path = os.path.realpath(node.path)
    check_target(path, node.overwrite)
    return path


def part_name(rank: int, ranks: int, suffix: str) -> str:
    """Returns a part file's name. All names have the same length, so they sort in rank order."""
    return f"part-{rank:0{max(_MIN_RANK_DIGITS, len(str(ranks - 1)))}}{suffix}"


def _needs_fsync(write: logical.Write) -> bool:
    """Returns whether the parts must be flushed to disk before they are published.

    If the host crashes, empty files must not take the place of a checkpoint or an earlier output.
    """
    return write.sink.always_syncs or os.path.exists(write.metadata)


class _PartFile:
    """An open part file in the staging folder, with its own copy of the sink."""

    def __init__(self, write: logical.Write, env: Environment) -> None:
        self._write, self._rank, self._rows = write, env.rank, 0
        self._name = part_name(env.rank, env.ranks, write.sink.suffix)
        self._file = open(OutputFolder(write.metadata, env.run_id).staged_path(self._name), "wb")  # noqa: SIM115
        self._sink = copy.copy(write.sink)
        self._sink.open(self._file, env)

    def add(self, batch: Batch) -> None:
        self._rows += batch.rows
        for piece in batch.pieces(_MAX_WRITE_BYTES):
            self._sink.write(piece)

    def finish(self) -> Part:
        details, size = self._sink.finish(), self._file.tell()
        self._file.flush()
        if _needs_fsync(self._write):
            os.fsync(self._file.fileno())
        self._file.close()
        return Part(self._rank, self._name, self._rows, size, details)

    def close(self) -> None:
        """Abandons the file, unless `finish` has completed it."""
        if not self._file.closed:
            self._sink.abandon()
            with contextlib.suppress(OSError):  # The run has failed already.
                self._file.close()


class WritePart(Operator[physical.WritePart]):
    """Writes this rank's part file, and yields its `Part` and schema.

    A rank with no rows creates no file, and yields None as its part.
    """

    _file: _PartFile | None = None
    _schema: pa.Schema | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema = self._schema or batch.schema
        if batch.rows:
            with output_error_context(self.op.write.path):
                self._file = self._file or _PartFile(self.op.write, self.env)
                self._file.add(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        with output_error_context(self.op.write.path):
            part = self._file and self._file.finish()
        self.counts["bytes_written"] = part.size if part else 0
        yield Batch.of_records([(part, self._schema)])

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class Publish(Committer[physical.Publish]):
    """Completes the staging folder on rank 0, and publishes it when the run commits."""

    def __init__(self, op: physical.Publish, env: Environment) -> None:
        super().__init__(op, env)
        self._folder = OutputFolder(op.write.metadata, env.run_id)
        # The `(part, schema)` pair that each rank's `WritePart` yielded.
        self._reports: list[Any] = []

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._reports += batch.records()
        return ()

    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0:
            with output_error_context(self.op.write.path):
                self._complete_folder()
        return ()

    def _complete_folder(self) -> None:
        """Checks that rank 0 can see every part, and writes the sink's extra files."""
        write = self.op.write
        schema = next((schema for _, schema in self._reports if schema), write.schema)
        parts = [part for part, _ in self._reports if part] or [self._write_empty_part(schema)]
        for part in parts:
            if not os.path.exists(self._folder.staged_path(part.name)):
                raise OSError(
                    f"rank 0 cannot see the part of rank {part.rank}: an output must be on a file"
                    " system that all ranks share"
                )
        summary = OutputSummary(parts, schema, self._hash_partition_keys())
        for name, data in write.sink.extra_files(summary, self.env).items():
            with open(self._folder.staged_path(name), "wb") as file:
                file.write(data)
            flush_to_disk(file.name)

    def _write_empty_part(self, schema: pa.Schema | None) -> Part:
        """Writes the only part of an output that has no rows."""
        with contextlib.closing(_PartFile(self.op.write, self.env)) as file:
            if self.op.write.schema is not None:
                file.add(Batch.empty(schema))
            return file.finish()

    def _hash_partition_keys(self) -> tuple[str, ...]:
        """Returns the columns by which the written rows are hash-partitioned, if any."""
        partitioning = self.op.source.layout.partitioning
        if (
            partitioning
            and not partitioning.partitioner
            and partitioning.unless_broken_by.isdisjoint(self.env.broke_partitioning)
        ):
            return partitioning.keys
        return ()

    def commit(self) -> None:
        if self.env.rank == 0:
            with output_error_context(self.op.write.path):
                self._folder.publish(self.op.write.overwrite)

    def roll_back(self) -> None:
        if self.env.rank == 0:
            self._folder.roll_back()
        self._folder.discard(self.env.rank)

    def result(self) -> str:
        """Returns the run's id. Deletes any replaced output, as the run can no longer fail."""
        self._folder.commit()
        return self.env.run_id
