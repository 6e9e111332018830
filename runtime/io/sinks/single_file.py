"""Joins staged parts into one file, and publishes that file as `folder.py` publishes a folder."""

import contextlib
import errno
import os
import stat

from mrgraph.errors import Message, Option
from mrgraph.ir.write import Part
from mrgraph.runtime.io.sinks import compression
from mrgraph.runtime.io.sinks.folder import OutputFolder, check_parent, exists_error

_JOINED_NAME = "joined"
# The errors of a file system that has no hard links, or none from one folder to another.
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EXDEV)


def check_file_target(path: str, overwrite: bool) -> None:
    """Raises unless a file may be written to `path`, whose symbolic links must be resolved."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        mode = os.lstat(path).st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
            reason = Message(f"The path is {kind}, so ", Option("single_file", True))
            raise FileExistsError(errno.EEXIST, Message(reason, " cannot replace it"), path)
        if not overwrite:
            raise exists_error(path)
    check_parent(path)


class OutputFile(OutputFolder):
    """An output that is one file. It is made in the staging folder, from the parts there."""

    @property
    def staged_output(self) -> str:
        return os.path.join(self.staged, _JOINED_NAME)

    def _check(self, overwrite: bool) -> None:
        check_file_target(self.path, overwrite)

    def _take_name(self, staged: str) -> bool:
        """A rename would replace another job's file, but a link fails if the name is taken."""
        try:
            os.link(staged, self.path)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            if os.path.lexists(self.path):
                return False
            os.rename(staged, self.path)
        return True

    def _delete_output(self, path: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(path)

    def commit(self) -> None:
        if self._descriptor is not None:
            super().commit()
            self.discard(0)


class JoinedFile:
    """The file that a sink joins the parts into. It implements `mrgraph.ir.write.Joiner`."""

    def __init__(self, output: OutputFile, codec: str | None) -> None:
        self._output, self._codec = output, codec
        self.size = 0

    def read(self, part: Part, start: int, stop: int) -> bytes:
        with open(self._output.staged_path(part.name), "rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def append_part(self, part: Part, start: int, stop: int) -> None:
        source, joined = self._output.staged_path(part.name), self._output.staged_output
        with open(source, "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) != part.size:
                raise OSError(f"rank {part.rank} wrote {part.size} bytes, but rank 0 sees {size}")
            if not (self.size or start):
                os.rename(source, joined)
                os.truncate(joined, stop)
            else:
                self._copy(file.fileno(), start, stop)
                os.unlink(source)  # The disk never holds much more than one copy of the data.
        self.size += stop - start

    def _copy(self, source: int, start: int, stop: int) -> None:
        with open(self._output.staged_output, "r+b", buffering=0) as joined:
            joined.seek(self.size)
            while start < stop:
                if not (sent := os.sendfile(joined.fileno(), source, start, stop - start)):
                    raise OSError("a part file has become shorter")
                start += sent

    def write(self, data: bytes) -> None:
        with (
            open(self._output.staged_output, "ab") as file,
            compression.compressing(file, self._codec) if self._codec else file as stream,
        ):
            stream.write(data)
        self.size = os.path.getsize(self._output.staged_output)
