"""Staging each rank's part, and publishing the folder."""

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir import write as logical
from mrgraph.ir.write import Part, Summary
from mrgraph.lowering.rules import write as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.sinks.folder import Folder, check_target, flush_to_disk, writing
from mrgraph.runtime.operators.base import Committer, Operator
from mrgraph.settings import Settings

_LEAST_DIGITS = 5
_PIECE_BYTES = 4 << 20


def inspect(node: logical.Write, settings: Settings) -> str:
    path = os.path.realpath(node.path)
    check_target(path, node.overwrite)
    return path


def part_name(rank: int, ranks: int, suffix: str) -> str:
    """Names of one length, so that they sort in rank order."""
    return f"part-{rank:0{max(_LEAST_DIGITS, len(str(ranks - 1)))}}{suffix}"


def _must_reach_disk(write: logical.Write) -> bool:
    """A crash of the host must not leave empty files in the place of data that was relied on."""
    return write.sink.always_syncs or os.path.exists(write.metadata)


class _PartFile:
    def __init__(self, write: logical.Write, env: Environment) -> None:
        self._write, self._rank, self._rows = write, env.rank, 0
        self._name = part_name(env.rank, env.ranks, write.sink.suffix)
        self._file = open(Folder(write.metadata, env.run_id).place_for(self._name), "wb")  # noqa: SIM115
        self._sink = copy.copy(write.sink)
        self._sink.open(self._file, env)

    def add(self, batch: Batch) -> None:
        self._rows += batch.rows
        for piece in batch.pieces(_PIECE_BYTES):
            self._sink.write(piece)

    def finish(self) -> Part:
        details, size = self._sink.finish(), self._file.tell()
        self._file.flush()
        if _must_reach_disk(self._write):
            os.fsync(self._file.fileno())
        self._file.close()
        return Part(self._rank, self._name, self._rows, size, details)

    def close(self) -> None:
        if not self._file.closed:
            self._sink.abandon()
            with contextlib.suppress(OSError):  # The run has failed already.
                self._file.close()


class WritePart(Operator[physical.WritePart]):
    """A rank with no rows makes no file."""

    _file: _PartFile | None = None
    _schema: pa.Schema | None = None

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._schema = self._schema or batch.schema
        if batch.rows:
            with writing(self.op.write.path):
                self._file = self._file or _PartFile(self.op.write, self.env)
                self._file.add(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        with writing(self.op.write.path):
            part = self._file and self._file.finish()
        self.counts["bytes_written"] = part.size if part else 0
        yield Batch.of_records([(part, self._schema)])

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class Publish(Committer[physical.Publish]):
    def __init__(self, op: physical.Publish, env: Environment) -> None:
        super().__init__(op, env)
        self._folder = Folder(op.write.metadata, env.run_id)
        self._reports: list[Any] = []

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self._reports += batch.records()
        return ()

    def finish(self) -> Iterable[Batch]:
        if self.env.rank == 0:
            with writing(self.op.write.path):
                self._complete()
        return ()

    def _complete(self) -> None:
        write = self.op.write
        schema = next((schema for _, schema in self._reports if schema), write.schema)
        parts = [part for part, _ in self._reports if part] or [self._empty_part(schema)]
        for part in parts:
            if not os.path.exists(self._folder.place_for(part.name)):
                raise OSError(
                    f"rank 0 cannot see the part of rank {part.rank}: an output must be on a file"
                    " system that all ranks share"
                )
        summary = Summary(parts, schema, self._hashed_keys())
        for name, data in write.sink.extra_files(summary, self.env).items():
            with open(self._folder.place_for(name), "wb") as file:
                file.write(data)
            flush_to_disk(file.name)

    def _empty_part(self, schema: pa.Schema | None) -> Part:
        with contextlib.closing(_PartFile(self.op.write, self.env)) as file:
            if self.op.write.schema is not None:
                file.add(Batch.empty(schema))
            return file.finish()

    def _hashed_keys(self) -> tuple[str, ...]:
        placed = self.op.source.layout.partitioning
        if (
            placed
            and not placed.partitioner
            and placed.unless_broken_by.isdisjoint(self.env.broke_partitioning)
        ):
            return placed.keys
        return ()

    def commit(self) -> None:
        if self.env.rank == 0:
            with writing(self.op.write.path):
                self._folder.publish(self.op.write.overwrite)

    def roll_back(self) -> None:
        if self.env.rank == 0:
            self._folder.withdraw()
        self._folder.discard(self.env.rank)

    def result(self) -> None:
        self._folder.commit()
