"""The operators that write an output folder or a single file.

Each rank writes its part file to a hidden staging folder. Once the run has succeeded, rank 0
publishes that folder by renaming it, or else the file that it has made from the parts.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir import write as logical
from mrgraph.ir.write import OutputSummary, Part
from mrgraph.lowering.rules import write as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.sinks.flushing import flush_to_disk
from mrgraph.runtime.io.sinks.folder import OutputFolder, check_target, output_error_context
from mrgraph.runtime.io.sinks.part_file import PartFile
from mrgraph.runtime.io.sinks.single_file import JoinedFile, OutputFile, check_file_target
from mrgraph.runtime.operators.base import Committer, Operator
from mrgraph.settings import Settings

PublishingT = TypeVar("PublishingT", bound=physical.Publishing)


def inspect(node: logical.Write, settings: Settings) -> str:
    """Checks that the output may be written, and returns its real path as the node's metadata."""
    path = os.path.realpath(node.path)
    (check_file_target if node.single_file else check_target)(path, node.overwrite)
    return path


class WritePart(Operator[physical.WritePart]):
    """Writes this rank's part file, and yields its `Part` and schema.

    A rank with no rows creates no file, and yields None as its part.
    """

    _file: PartFile | None = None
    _schema: pa.Schema | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema = self._schema or batch.schema
        if batch.rows:
            with output_error_context(self.op.write.path):
                self._file = self._file or PartFile(self.op.write, self.env)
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


class Publisher(Committer[PublishingT], Generic[PublishingT]):
    """Completes a staged output on rank 0, and publishes it when the run commits."""

    def __init__(self, op: PublishingT, env: Environment) -> None:
        super().__init__(op, env)
        self._output = self._new_output()
        # The records that the ranks' writing operators yielded, in rank order.
        self._reports: list[Any] = []

    def _new_output(self) -> OutputFolder:
        return OutputFolder(self.op.write.metadata, self.env.run_id)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._reports += batch.records()
        return ()

    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0:
            with output_error_context(self.op.write.path):
                self._complete()
        return ()

    def _complete(self) -> None:
        """Adds what is still missing to the staging folder, once all ranks have written."""
        raise NotImplementedError

    def _check_visible(self, rank: int, name: str) -> None:
        if not os.path.exists(self._output.staged_path(name)):
            raise OSError(
                f"rank 0 cannot see the part of rank {rank}: an output must be on a file system"
                " that all ranks share"
            )

    def commit(self) -> None:
        if self.env.rank == 0:
            with output_error_context(self.op.write.path):
                self._output.publish(self.op.write.overwrite)

    def roll_back(self) -> None:
        if self.env.rank == 0:
            self._output.roll_back()
        self._output.discard(self.env.rank)

    def result(self) -> str:
        """Returns the run's id. Deletes any replaced output, as the run can no longer fail."""
        self._output.commit()
        return self.env.run_id


class Publish(Publisher[physical.Publish]):
    """Publishes a folder of parts, with the sink's extra files. Each report is `(part, schema)`."""

    def _complete(self) -> None:
        write, summary = self.op.write, self._summary()
        for name, data in write.sink.extra_files(summary, self.env).items():
            with open(self._output.staged_path(name), "wb") as file:
                file.write(data)
            flush_to_disk(file.name)

    def _summary(self) -> OutputSummary:
        """Describes the output, which then has at least one part that rank 0 can see."""
        schema = next((schema for _, schema in self._reports if schema), self.op.write.schema)
        parts = [part for part, _ in self._reports if part] or [self._write_empty_part(schema)]
        for part in parts:
            self._check_visible(part.rank, part.name)
        return OutputSummary(parts, schema, self._hash_partition_keys())

    def _write_empty_part(self, schema: pa.Schema | None) -> Part:
        """Writes the only part of an output that has no rows."""
        with contextlib.closing(PartFile(self.op.write, self.env)) as file:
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


class PublishJoined(Publish):
    """Has the sink join the parts into a single file, and publishes that."""

    _output: OutputFile

    def _new_output(self) -> OutputFile:
        return OutputFile(self.op.write.metadata, self.env.run_id)

    def _complete(self) -> None:
        write = self.op.write
        write.sink.join(self._summary().parts, JoinedFile(self._output, write.compression))
        self._output.flush_if_replacing()
