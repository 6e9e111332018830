"""The operators that write a Table into `key=value` folders.

`lowering/rules/write.py` describes how they divide the work. The rows that pass from the first to
the second have two more columns: their encoded keys, and the rank that they came from.

A file is named by two ranks: the one that its first row came from, and the one that wrote it. A
file that a rank wrote without the sort has the number of ranks in the second place. The names in a
folder therefore sort in the order of the rows, provided that no file of sorted rows has rows from
both before and after such a file. A *placeholder* row goes through the sort to ensure that.
"""

import functools
import os
import resource
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, keys
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Rows
from mrgraph.ir.write import Part, Sink
from mrgraph.lowering.rules import write as physical
from mrgraph.lowering.rules.write import PARTITION
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io import hive_names
from mrgraph.runtime.io.sinks.folder import OutputFolder, output_error_context
from mrgraph.runtime.io.sinks.part_file import PartFile, flusher_for, part_name, part_suffix
from mrgraph.runtime.io.sinks.partition_folders import (
    PartitionFolders,
    check_partition_keys,
    folder_names,
)
from mrgraph.runtime.memory.budget import MemoryReservation
from mrgraph.runtime.operators.base import Operator

OpT = TypeVar("OpT", bound=physical.WritePart)

# The column with the rank that a row came from, and its value in a placeholder.
_SOURCE, _PLACEHOLDER = "source", -1
# The Table's own columns have this before their names, so that no name can clash.
_PREFIX = "."
# A rank has at most so many files of large partitions. Each has buffers, and uses a descriptor.
_MIN_OPEN_FILES, _MAX_OPEN_FILES = 4, 128
_MEMORY_PER_OPEN_FILE = 8 << 20
_DESCRIPTORS_PER_OPEN_FILE = 8
# An open Parquet file keeps a description of each column of each row group, so a wide Table must
# have fewer files with longer groups.
_MEMORY_PER_OPEN_COLUMN = 256 << 10
# Rows are divided a chunk at a time. A partition is large once it has this much in one chunk.
_LARGE_BYTES = 1 << 17
# A chunk has room for this many such amounts for each file, and for at least so many files.
_CHUNK_SLACK, _MIN_FILES_PER_CHUNK = 2, 16
# The budget is at least this many times a chunk. In a small budget, less therefore counts as large.
_MEMORY_PER_CHUNK = 32


def _max_open_files(memory: int, width: int) -> int:
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    per_file = max(_MEMORY_PER_OPEN_FILE, width * _MEMORY_PER_OPEN_COLUMN)
    fitting = min(memory // per_file, descriptors // _DESCRIPTORS_PER_OPEN_FILE)
    return max(min(fitting, _MAX_OPEN_FILES), _MIN_OPEN_FILES)


class _PartitionWriter(Operator[OpT], Generic[OpT]):
    """The base class that opens and finishes files in the partitions' folders."""

    def __init__(self, op: OpT, env: Environment) -> None:
        super().__init__(op, env)
        self._keys = op.write.partition_by
        self._staged = OutputFolder(op.write.metadata, env.run_id).staged
        self._folders = PartitionFolders(self._staged, self._keys)
        self._flusher = flusher_for(op.write)
        self._schema: pa.Schema | None = None
        self._last_part: Part | None = None

    @functools.cached_property
    def _sink(self) -> Sink:
        return self.op.write.sink.for_partitions(self._schema, self._keys)

    def _open(self, folders: tuple[str, ...], source: int, writer: int) -> PartFile:
        write = self.op.write
        name = part_name([source, writer], self.env.ranks, part_suffix(write))
        path = os.path.join(self._folders.create(folders), name)
        return PartFile(write, self.env, path, self._sink, self._flusher)

    def _finish_file(self, file: PartFile) -> None:
        self._last_part = file.finish()
        self.counts["bytes_written"] += self._last_part.size


class WriteLargePartitions(_PartitionWriter[physical.WriteLargePartitions]):
    """Writes the rows of a few large partitions as they arrive, and yields all other rows."""

    def __init__(self, op: physical.WriteLargePartitions, env: Environment) -> None:
        super().__init__(op, env)
        # The first batch sets these, as they depend on the number of columns.
        self._max_files = self._large_bytes = 0
        self._chunks = Coalescer(0)
        self._reservation = MemoryReservation(env.budget)
        # The index gives each large partition's place among the files.
        self._large = keys.KeyIndex()
        self._files: list[PartFile] = []

    def push(self, port: int, batch: Batch) -> Iterator[Batch]:
        if self._schema is None:
            self._start(batch.schema)
            yield self._for_sorting(batch.take(np.empty(0, np.uint32)), self.env.rank)
        if batch.rows and (chunks := list(self._chunks.add(batch))):
            chunks += self._chunks.flush()
            while chunks:
                yield from self._divide(chunks.pop(0))
            self._start_chunk(min(max(len(self._files), _MIN_FILES_PER_CHUNK), self._max_files))

    def _start(self, schema: pa.Schema) -> None:
        check_partition_keys(schema, self._keys)
        self._schema, memory = schema, self.env.budget.memory
        self._max_files = _max_open_files(memory, len(schema))
        longest_chunk = memory // _MEMORY_PER_CHUNK
        self._large_bytes = min(_LARGE_BYTES, longest_chunk // (self._max_files * _CHUNK_SLACK))
        # The first chunk is the longest, so that it finds as many partitions as can be written.
        self._start_chunk(self._max_files)

    def _start_chunk(self, files: int) -> None:
        size = files * _CHUNK_SLACK * self._large_bytes
        self._chunks = Coalescer(size, files * BATCH_ROWS)
        self._reservation.resize(2 * size)  # This covers a chunk and its pieces.

    def finish(self) -> Iterator[Batch]:
        for chunk in self._chunks.flush():
            yield from self._divide(chunk)
        with output_error_context(self.op.write.path):
            for file in self._files:
                self._finish_file(file)
            self._flusher.finish(self._staged)
        self.env.shared[self.op] = self._last_part

    def _divide(self, chunk: Batch) -> list[Batch]:
        """Writes the chunk's rows of large partitions, and returns the batches for the sort."""
        others, key_columns = [], self._key_columns(chunk)
        places = self._large.find(key_columns)
        with output_error_context(self.op.write.path):
            if len(first_rows := self._newly_large(chunk, places)):
                examples = chunk.take(first_rows)
                self._large.insert(self._key_columns(examples))
                for folders in folder_names(examples.select(self._keys)):
                    self._files.append(self._open(folders, self.env.rank, self.env.ranks))
                others.append(self._for_sorting(examples, _PLACEHOLDER))
                places = self._large.find(key_columns)
            count = len(self._files)
            for place, rows in keys.scatter(chunk, np.minimum(places, count), count + 1):
                if place < count:
                    self._files[place].add(rows.without(*self._keys))
                else:
                    others.append(self._for_sorting(rows, self.env.rank))
            self._limit_held_rows()
        return others

    def _limit_held_rows(self) -> None:
        """Keeps all the files together within one allowance. The fullest ones write their rows."""
        sinks = sorted((file.sink for file in self._files), key=lambda sink: sink.held_bytes)
        held = sum(sink.held_bytes for sink in sinks)
        allowance = self.env.budget.allowance(held)
        while sinks and held > allowance:
            held -= sinks[-1].held_bytes
            sinks.pop().write_held()

    def _newly_large(self, chunk: Batch, places: Rows) -> Rows:
        """Returns one row of each partition that is to get a file now, the largest ones first."""
        room = self._max_files - len(self._files)
        unplaced = columns.rows_where(places == columns.NO_ROW)
        if not (room and len(unplaced)):
            return unplaced[:0]
        key_columns = self._key_columns(chunk.select(self._keys).take(unplaced))
        groups, first_rows = keys.KeyIndex().insert(key_columns)
        sizes = np.bincount(groups) * (chunk.nbytes / chunk.rows)
        large = np.flatnonzero(sizes >= self._large_bytes)
        return unplaced[first_rows[large[np.argsort(-sizes[large], kind="stable")[:room]]]]

    def _key_columns(self, batch: Batch) -> list[pa.Array]:
        return [column for key in self._keys for column in hive_names.distinguishing(batch[key])]

    def _for_sorting(self, batch: Batch, source: int) -> Batch:
        own = {_PREFIX + name: column for name, column in batch.columns.items()}
        sources = columns.from_numbers(np.full(batch.rows, source, np.int32))
        return Batch(own | {PARTITION: keys.encode(self._key_columns(batch)), _SOURCE: sources})

    def close(self) -> None:
        while self._files:
            self._files.pop().close()
        self._chunks = Coalescer(0)
        self._reservation.release()


class WriteSortedPartitions(_PartitionWriter[physical.WriteSortedPartitions]):
    """Writes rows that are sorted by partition, with one file open at a time.

    It yields the schema, and the last `Part` that this rank wrote in either way, if any.
    """

    _file: PartFile | None = None
    # The folders of the open file.
    _current: tuple[str, ...] = ()

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        own = batch.without(PARTITION, _SOURCE).columns
        rows = Batch({name.removeprefix(_PREFIX): column for name, column in own.items()})
        self._schema = self._schema or rows.schema
        if not batch.rows:
            return ()
        sources, stored = columns.numpy_view(batch[_SOURCE]), rows.without(*self._keys)
        _, first_rows = keys.KeyIndex().insert([batch[PARTITION]])
        # Each placeholder is a run of its own.
        placeholders = np.flatnonzero(sources == _PLACEHOLDER)
        bounds = sorted({*np.concatenate([first_rows, placeholders, placeholders + 1]).tolist()})
        starts = [bound for bound in bounds if bound < batch.rows]
        names = folder_names(rows.select(self._keys).take(np.array(starts, np.uint32)))
        with output_error_context(self.op.write.path):
            for (start, stop), folders in zip(pairwise([*starts, batch.rows]), names, strict=True):
                self._write_run(stored.slice(start, stop), folders, int(sources[start]))
        return ()

    def _write_run(self, rows: Batch, folders: tuple[str, ...], source: int) -> None:
        if source == _PLACEHOLDER or folders != self._current:
            self._end_file()
        if source != _PLACEHOLDER:
            self._file = self._file or self._open(folders, source, self.env.rank)
            self._current = folders
            self._file.add(rows)

    def _end_file(self) -> None:
        if self._file:
            self._finish_file(self._file)
            self._file = None

    def finish(self) -> Iterator[Batch]:
        with output_error_context(self.op.write.path):
            self._end_file()
            self._flusher.finish(self._staged)
        yield Batch.of_records([(self._last_part or self.env.shared[self.op.first], self._schema)])

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
