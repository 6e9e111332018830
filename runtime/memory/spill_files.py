"""The temporary files that hold spilled batches."""

from __future__ import annotations

import contextlib
import os
import tempfile
import weakref
from pathlib import Path
from typing import IO, NamedTuple

from mrgraph.data import wire
from mrgraph.data.batch import Batch

# The types of file system that keep their files in memory.
_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs", "devtmpfs")


class SpillFile:
    """A temporary file with no name, so that nothing is left behind however the process ends.

    It is closed, and its space is freed, once nothing refers to it.
    """

    def __init__(self, folder: str | None) -> None:
        self.folder = folder or tempfile.gettempdir()
        os.makedirs(self.folder, exist_ok=True)
        self.file: IO[bytes] = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, _close, self.file)

    def append(self, batch: Batch) -> SpilledBatch:
        start = self.size
        try:
            self.file.seek(start)
            self.file.writelines(wire.encode(batch))
            self.file.flush()
        except OSError as error:
            kind = self.memory_file_system()
            cause = f"{error.strerror}" + (f". That folder is in memory ({kind})" if kind else "")
            reason = f"cannot spill to {self.folder} (the spill_dir setting): {cause}"
            raise OSError(error.errno, reason) from None
        self.size = self.file.tell()
        return SpilledBatch(self, start, self.size - start)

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
    # After a write to a full disk, closing fails again on the bytes that are still buffered.
    with contextlib.suppress(OSError):
        file.close()


class SpilledBatch(NamedTuple):
    """The location of a batch in a spill file. It keeps that file open."""

    file: SpillFile
    start: int
    size: int

    def load(self) -> Batch:
        self.file.file.seek(self.start)
        return wire.decode(memoryview(self.file.file.read(self.size)))
