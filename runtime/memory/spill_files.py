"""The temporary files that hold spilled batches."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
import weakref
from array import array
from collections import deque
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from mrgraph.data import wire
from mrgraph.data.batch import Batch
from mrgraph.runtime.memory.free_space import Extent, FreeSpace
from mrgraph.runtime.memory.packed import PackedRows, packed_if_smaller

# The types of file system that keep their files in memory.
_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs", "devtmpfs")
# Linux and macOS take this many buffers in one call (IOV_MAX).
_MAX_BUFFERS = 1024


class SpillFile:
    """A temporary file with no name, so that nothing is left behind however the process ends.

    It is closed, and its space is freed, once nothing refers to it. Until then, new batches take
    the places of those that were freed. That keeps the file small, and overwriting pages in the
    system's cache is several times faster than adding new ones.
    """

    def __init__(self, folder: str | None, max_size: int) -> None:
        self._max_size = max_size
        self.folder = folder or tempfile.gettempdir()
        os.makedirs(self.folder, exist_ok=True)
        self.file: IO[bytes] = tempfile.TemporaryFile(buffering=0, dir=self.folder)  # noqa: SIM115
        self.space = FreeSpace()
        weakref.finalize(self, _close, self.file)

    def has_room(self) -> bool:
        """Returns whether the file has gaps or may still grow. `store` works in any case."""
        return self.space.file_size < self._max_size or self.space.has_gaps()

    def store(self, item: Batch | PackedRows) -> SpilledBatch:
        item = packed_if_smaller(item) if isinstance(item, Batch) else item
        buffers = deque(wire.encode(item) if isinstance(item, Batch) else [memoryview(item.block)])
        extents = self.space.allocate(sum(map(len, buffers)))
        try:
            for start, stop in extents:
                self._write(buffers, start, stop)
        except OSError as error:
            self.space.free(extents)
            kind = self.memory_file_system()
            cause = f"{error.strerror}" + (f". That folder is in memory ({kind})" if kind else "")
            reason = f"cannot spill to {self.folder} (the spill_dir setting): {cause}"
            raise OSError(error.errno, reason) from None
        return SpilledBatch(self, extents, item)

    def _write(self, buffers: deque[memoryview], start: int, stop: int) -> None:
        """Moves bytes from the front of `buffers` to a range of the file."""
        while start < stop:
            front, room = [], stop - start
            for buffer in islice(buffers, _MAX_BUFFERS):
                front.append(buffer[:room])
                if (room := room - len(buffer)) <= 0:
                    break
            written = os.pwritev(self.file.fileno(), front, start)
            start += written
            while buffers and written >= len(buffers[0]):
                written -= len(buffers.popleft())
            if written:
                buffers[0] = buffers[0][written:]

    def read(self, extents: Iterable[Extent], size: int) -> memoryview:
        rest = data = np.empty(size, np.uint8).data
        for start, stop in extents:
            while start < stop:
                count = os.preadv(self.file.fileno(), [rest[: stop - start]], start)
                if not count:
                    raise OSError(errno.EIO, f"a spill file in {self.folder} has been truncated")
                start, rest = start + count, rest[count:]
        return data.toreadonly()

    def memory_file_system(self) -> str | None:
        """Returns the type of the file's file system if that is known to keep it in memory."""
        device = os.fstat(self.file.fileno()).st_dev
        wanted = b"%d:%d" % (os.major(device), os.minor(device))
        with contextlib.suppress(OSError):
            # A mount's third field is its device, and its type follows a lone hyphen. See proc(5).
            for fields in map(bytes.split, Path("/proc/self/mountinfo").read_bytes().splitlines()):
                if fields[2] == wanted:
                    kind = fields[fields.index(b"-", 6) + 1].decode()
                    return kind if kind in _MEMORY_FILE_SYSTEMS else None
        return None


def _close(file: IO[bytes]) -> None:
    # A network file system may report a failed write only now, when the data no longer matters.
    with contextlib.suppress(OSError):
        file.close()


class SpilledBatch:
    """The location of a batch in a spill file. It keeps the file open.

    Its owner must free its space. A finalizer would run for every batch, and would swallow the
    exception of any signal that arrived in it.
    """

    __slots__ = ("_file", "_numbers", "columns")

    def __init__(self, file: SpillFile, extents: list[Extent], item: Batch | PackedRows) -> None:
        # The budget does not count these objects, so they are kept as small as possible.
        self._numbers = array("q", [item.rows, item.nbytes, *chain.from_iterable(extents)])
        self._file = file
        self.columns = item.columns if isinstance(item, PackedRows) else None

    @property
    def nbytes(self) -> int:
        """The size of the batch in memory."""
        return self._numbers[1]

    @property
    def size(self) -> int:
        """The size of the batch on disk."""
        return sum(self._numbers[3::2]) - sum(self._numbers[2::2])

    def load(self) -> Batch | PackedRows:
        data = self._file.read(self._extents(), self.size)
        if self.columns is None:
            return wire.decode(data)
        return PackedRows(self.columns, self._numbers[0], self.nbytes, data)

    def free(self) -> None:
        """Lets other batches use the space. It must be the last call on this object."""
        self._file.space.free(self._extents())

    def _extents(self) -> Iterable[Extent]:
        return zip(self._numbers[2::2], self._numbers[3::2], strict=True)
