"""Publishes an output folder atomically, so that it appears complete or not at all.

Ranks write their part files to a hidden staging folder next to the output, which readers ignore. A
folder gains or loses the output's name only by a rename. A previous output is kept as a backup
until all ranks have succeeded, and is deleted last.
"""

import contextlib
import errno
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from mrgraph.errors import Message, Option, message_of

# A hidden name includes this much of the output's name, so that the whole fits in 255 bytes.
_MAX_NAME_CHARACTERS = 40
# The files that an overwrite may delete: those that mrgraph writes or file browsers leave behind.
_OUTPUT_FILE = re.compile(r"part-\d.*|_checkpoint\.json|\.DS_Store|Thumbs\.db")


def check_target(path: str, overwrite: bool) -> None:
    """Raises unless an output may be written to `path`, whose symbolic links must be resolved."""
    target = Path(path)
    if target.exists():
        if not overwrite:
            raise FileExistsError(
                errno.EEXIST,
                Message("The output exists; pass ", Option("overwrite", True), " to replace it"),
                path,
            )
        if reason := _reason_not_to_overwrite(target):
            raise FileExistsError(
                errno.EEXIST,
                Message(
                    "Cannot replace the path even with ",
                    Option("overwrite", True),
                    f", because it {reason}",
                ),
                path,
            )
    parent = next(parent for parent in target.parents if parent.exists())
    if not parent.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, f"{parent} is not a folder", path)
    if not os.access(parent, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, f"Cannot create a folder in {parent}", path)


def _reason_not_to_overwrite(target: Path) -> str | None:
    """Returns why an existing path must not be overwritten, or None if it looks like an output."""
    if not target.is_dir():
        return "is a file, not an output folder"
    for name, protected in ("working", "."), ("home", os.path.expanduser("~")):
        if Path(protected).resolve().is_relative_to(target):
            return f"is or contains the {name} folder"
    if target.is_mount():
        return "is a mount point"
    for entry in sorted(target.iterdir()):
        if entry.is_dir() or not _OUTPUT_FILE.fullmatch(entry.name):
            return f"contains {entry.name!r}, which is not an output file"
    return None


@contextlib.contextmanager
def output_error_context(path: str) -> Iterator[None]:
    """Adds the output's path to any OSError, which would otherwise name only the staging folder."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, Message(f"cannot write {path}: ", message_of(error))) from None


def flush_to_disk(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class OutputFolder:
    """The staging folder, backup and final path of one output in one run.

    Every rank derives the same hidden names from the path and the run's id.
    """

    def __init__(self, path: str, run_id: str) -> None:
        self.path = path
        parent, name = os.path.split(path)
        tag = f"{run_id}{zlib.crc32(os.fsencode(name)):08x}"
        self._hidden_prefix = os.path.join(parent, f".{name[:_MAX_NAME_CHARACTERS]}.{tag}")
        self.staged = f"{self._hidden_prefix}.staged"
        self._backup = f"{self._hidden_prefix}.earlier"
        self._published = False

    def staged_path(self, name: str) -> str:
        """Returns the path of a file in the staging folder, and creates that folder if needed."""
        os.makedirs(self.staged, exist_ok=True)
        return os.path.join(self.staged, name)

    def publish(self, overwrite: bool) -> None:
        """Moves any previous output to the backup, and renames the staging folder to the output.

        Only one rank calls this. The path is checked again, because something may have been created
        there since the run began.
        """
        check_target(self.path, overwrite)
        if os.path.exists(self.path):
            shutil.copymode(self.path, self.staged)
            os.rename(self.path, self._backup)
        os.rename(self.staged, self.path)
        self._published = True

    def commit(self) -> None:
        """Deletes the backup, once all ranks have agreed on success. This cannot be undone."""
        if self._published:
            self._published = False
            self._delete(self._backup, "replaced")

    def roll_back(self) -> None:
        """Undoes a complete or partial `publish`, and restores any previous output."""
        if self._published:
            os.rename(self.path, self.staged)
            self._published = False
        if os.path.exists(self._backup):
            os.rename(self._backup, self.path)

    def discard(self, rank: int) -> None:
        """Deletes the staging folder after a failure.

        Every rank calls this, because any rank may be the last one alive or the last to create a
        part file.
        """
        self._delete(self.staged, f"discarded{rank}")

    def _delete(self, folder: str, suffix: str) -> None:
        """Renames a folder and then deletes it, so that a half-deleted one is never published."""
        trash = f"{self._hidden_prefix}.{suffix}"
        with contextlib.suppress(OSError):
            os.rename(folder, trash)
        shutil.rmtree(trash, ignore_errors=True)
