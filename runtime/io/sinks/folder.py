"""An output folder that appears whole or not at all.

Parts are staged in a hidden sibling, which readers pass over. A folder gets or loses the output's
name only by a rename, and earlier data is deleted last of all.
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

# Leaves room for the rest of a hidden name within 255 bytes.
_NAME_CHARACTERS = 40
# Ours, and what file browsers leave behind.
_OUTPUT_FILE = re.compile(r"part-\d.*|_checkpoint\.json|\.DS_Store|Thumbs\.db")


def check_target(path: str, overwrite: bool) -> None:
    """Raises unless an output may take this path, which has no symbolic links."""
    target = Path(path)
    if target.exists():
        if not overwrite:
            raise FileExistsError(
                errno.EEXIST,
                Message("The output exists; pass ", Option("overwrite", True), " to replace it"),
                path,
            )
        if reason := _no_output_because(target):
            raise FileExistsError(
                errno.EEXIST,
                Message("Not replaced even with ", Option("overwrite", True), f", as it {reason}"),
                path,
            )
    parent = next(parent for parent in target.parents if parent.exists())
    if not parent.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, f"{parent} is not a folder", path)
    if not os.access(parent, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, f"Cannot make a folder in {parent}", path)


def _no_output_because(target: Path) -> str | None:
    if not target.is_dir():
        return "is a file, and an output is a folder"
    for name, place in ("working", "."), ("home", os.path.expanduser("~")):
        if Path(place).resolve().is_relative_to(target):
            return f"is or holds the {name} folder"
    if target.is_mount():
        return "is a mount point"
    for entry in sorted(target.iterdir()):
        if entry.is_dir() or not _OUTPUT_FILE.fullmatch(entry.name):
            return f"holds {entry.name!r}, which is no part of an output"
    return None


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Errors name the output, and not the hidden folder."""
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


class Folder:
    def __init__(self, path: str, run_id: str) -> None:
        self.path = path
        parent, name = os.path.split(path)
        tag = f"{run_id}{zlib.crc32(os.fsencode(name)):08x}"
        self._hidden = os.path.join(parent, f".{name[:_NAME_CHARACTERS]}.{tag}")
        self.staged = f"{self._hidden}.staged"
        self._earlier = f"{self._hidden}.earlier"
        self._published = False

    def place_for(self, name: str) -> str:
        os.makedirs(self.staged, exist_ok=True)
        return os.path.join(self.staged, name)

    def publish(self, overwrite: bool) -> None:
        """For one rank. Something may have taken the path since the run began."""
        check_target(self.path, overwrite)
        if os.path.exists(self.path):
            shutil.copymode(self.path, self.staged)
            os.rename(self.path, self._earlier)
        os.rename(self.staged, self.path)
        self._published = True

    def commit(self) -> None:
        """All ranks have agreed on success, and there is no going back."""
        if self._published:
            self._published = False
            self._delete(self._earlier, "replaced")

    def withdraw(self) -> None:
        """Undoes as much of `publish` as was done."""
        if self._published:
            os.rename(self.path, self.staged)
            self._published = False
        if os.path.exists(self._earlier):
            os.rename(self._earlier, self.path)

    def discard(self, rank: int) -> None:
        """Every rank calls it, as any may be the last alive, or the last to have made a part."""
        self._delete(self.staged, f"discarded{rank}")

    def _delete(self, folder: str, why: str) -> None:
        """The rename comes first, so that a half-deleted folder can never be published."""
        doomed = f"{self._hidden}.{why}"
        with contextlib.suppress(OSError):
            os.rename(folder, doomed)
        shutil.rmtree(doomed, ignore_errors=True)
