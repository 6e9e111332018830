"""Gets written files and folders to the disk, so that they survive a crash of the host."""

import ctypes
import os
from typing import IO

# A rank flushes this many files one by one. For more, it flushes the whole file system once.
_MAX_SEPARATE_FLUSHES = 256


def flush_to_disk(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Flusher:
    """Gets a rank's files to the disk, so that a crash cannot leave empty ones for an old output.

    Each flush waits for the disk, which takes ten times as long as writing a small file. A flush of
    the file system waits only once, but also for the data of other programs.
    """

    def __init__(self, is_needed: bool) -> None:
        self._is_needed, self._files = is_needed, 0

    def add(self, file: IO[bytes]) -> None:
        """Takes a file that is complete, and still open."""
        if self._is_needed:
            self._files += 1
            if self._files <= _MAX_SEPARATE_FLUSHES:
                file.flush()
                os.fsync(file.fileno())

    def finish(self, folder: str) -> None:
        """Flushes the remaining files, which must be closed and lie in this folder."""
        if self._files > _MAX_SEPARATE_FLUSHES:
            _flush_file_system(folder)


def _flush_file_system(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)
