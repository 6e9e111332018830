"""An open part file in a staging folder, and the names of such files."""

import contextlib
import copy
import os
from collections.abc import Sequence

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir.write import Part, Sink, Write
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.sinks import compression
from mrgraph.runtime.io.sinks.flushing import Flusher
from mrgraph.runtime.io.sinks.folder import OutputFolder

_MIN_DIGITS = 5
_MAX_WRITE_BYTES = 4 << 20


def part_suffix(write: Write) -> str:
    return write.sink.suffix + compression.SUFFIXES.get(write.compression or "", "")


def part_name(numbers: Sequence[int], ranks: int, suffix: str) -> str:
    """Returns a part file's name. Names sort by their numbers, which are at most `ranks`."""
    digits = max(_MIN_DIGITS, len(str(ranks)))
    return "part" + "".join(f"-{number:0{digits}}" for number in numbers) + suffix


def flusher_for(write: Write) -> Flusher:
    # A single file is flushed once it is joined.
    replaces = not write.single_file and os.path.exists(write.metadata)
    return Flusher(write.sink.always_syncs or replaces)


class PartFile:
    """A file that its own copy of a sink writes."""

    def __init__(
        self,
        write: Write,
        env: Environment,
        name: str | None = None,
        sink: Sink | None = None,
        flusher: Flusher | None = None,
    ) -> None:
        """`name` is a path in the staging folder whose parent exists. The default is by rank."""
        self._rank, self._rows = env.rank, 0
        self._name = name or part_name([env.rank], env.ranks, part_suffix(write))
        self._flusher = flusher or flusher_for(write)
        self.sink = copy.copy(sink or write.sink)
        self.sink.starts_file = not (write.single_file and env.rank)
        output = OutputFolder(write.metadata, env.run_id)
        path = os.path.join(output.staged, name) if name else output.staged_path(self._name)
        self._file = open(path, "xb")  # noqa: SIM115
        codec = write.compression
        self._stream = compression.compressing(self._file, codec) if codec else self._file
        self.sink.open(self._stream, env)

    def add(self, batch: Batch) -> None:
        self._rows += batch.rows
        for piece in batch.pieces(_MAX_WRITE_BYTES):
            self.sink.write(piece)

    def finish(self) -> Part:
        details = self.sink.finish()
        if self._stream is not self._file:
            self._stream.close()
        size = self._file.tell()
        self._flusher.add(self._file)
        self._file.close()
        return Part(self._rank, self._name, self._rows, size, details)

    def close(self) -> None:
        """Abandons the file, unless `finish` has completed it."""
        if not self._file.closed:
            self.sink.abandon()
            for stream in self._stream, self._file:
                with contextlib.suppress(OSError, pa.ArrowException):  # The run has failed already.
                    stream.close()
