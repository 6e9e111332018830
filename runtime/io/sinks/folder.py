"""Publishes an output folder atomically, so that it appears complete or not at all.

Ranks write their part files to a hidden staging folder next to the output, which readers ignore. A
folder gains or loses the output's name only by a rename. A previous output is kept as a backup
until all ranks have succeeded, and is deleted last.

Jobs that write one output at the same time need no lock, which some file systems lack. Each has its
own hidden names, and renaming a folder fails if another job's output already has the name.
"""

import contextlib
import errno
import os
import re
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from mrgraph.errors import Message, Option, message_of
from mrgraph.runtime.io.sinks.flushing import flush_to_disk

# What an overwrite may delete: a pattern for the paths within the output, or a function that takes
# the output and returns a test for them. A folder's path has a slash at its end.
Contents = re.Pattern[str] | Callable[[Path], Callable[[str], bool]]

MAX_NAME_BYTES = 255
# A hidden name includes this much of the output's name, so that the whole fits in 255 bytes.
_MAX_NAME_CHARACTERS = 40
# An overwrite may delete only what the output's kind of job writes, or file browsers leave behind.
_PART_FILES = re.compile(
    r"(_side-\d+/)?(part-\d[^/]*|_checkpoint\.json)|_side-\d+/|_job\.json|_unfinished/.*"
    r"|([^/=]+=[^/]*/)+(part-\d{5,}-\d{5,}\.(parquet|csv(\.\w+)?))?"
)
_BROWSER_FILES = (".DS_Store", "Thumbs.db")
# The errors of a rename whose destination is a folder with files in it.
_NAME_IS_TAKEN = (errno.ENOTEMPTY, errno.EEXIST)
# An attempt to publish fails only when another job has published, so this many is ample.
_MAX_ATTEMPTS = 1000


def check_target(path: str, overwrite: bool, contents: Contents = _PART_FILES) -> None:
    """Raises unless an output may be written to `path`, whose symbolic links must be resolved."""
    target = Path(path)
    if target.exists():
        if not overwrite:
            raise exists_error(path)
        if reason := _reason_not_to_overwrite(target, contents):
            raise FileExistsError(
                errno.EEXIST,
                Message(
                    "Cannot replace the path even with ",
                    Option("overwrite", True),
                    f", because it {reason}",
                ),
                path,
            )
    check_parent(path)


def exists_error(path: str) -> FileExistsError:
    advice = Message("The output exists; pass ", Option("overwrite", True), " to replace it")
    return FileExistsError(errno.EEXIST, advice, path)


def check_parent(path: str) -> None:
    """Raises unless a staging folder can be created next to `path`."""
    parent = next(parent for parent in Path(path).parents if parent.exists())
    if not parent.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, f"{parent} is not a folder", path)
    if not os.access(parent, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, f"Cannot create a folder in {parent}", path)


def _reason_not_to_overwrite(target: Path, contents: Contents) -> str | None:
    """Returns why an existing path must not be overwritten, or None if it looks like an output."""
    try:
        before = os.stat(target)
    except FileNotFoundError:  # Another job is replacing it.
        return None
    if not stat.S_ISDIR(before.st_mode):
        return "is a file, not an output folder"
    for name, protected in ("working", "."), ("home", os.path.expanduser("~")):
        if Path(protected).resolve().is_relative_to(target):
            return f"is or contains the {name} folder"
    if os.path.ismount(target):
        return "is a mount point"
    is_own = contents.fullmatch if isinstance(contents, re.Pattern) else contents(target)
    if (foreign := min(_foreign_names(str(target), is_own), default=None)) is None:
        return None
    try:
        is_replaced = not os.path.samestat(before, os.stat(target))
    except FileNotFoundError:
        is_replaced = True
    # The test may have come from one job's output, and the names from the next one's.
    if is_replaced:
        return _reason_not_to_overwrite(target, contents)
    return f"contains {foreign.rstrip(os.sep)!r}, which is not an output file"


def _foreign_names(root: str, is_own: Callable[[str], object]) -> Iterator[str]:
    """Yields the outermost paths within a folder that fail a test. It keeps no list of files."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with contextlib.suppress(FileNotFoundError), os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                name = folder + entry.name + os.sep * entry.is_dir()
                if not is_own(name) and os.path.basename(name) not in _BROWSER_FILES:
                    yield name
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(name)


def _delete_files_below(root: str) -> None:
    """Deletes files as they are listed. `shutil.rmtree` would keep a folder's whole listing."""
    folders = [] if os.path.islink(root) else [root]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    os.unlink(entry.path)


@contextlib.contextmanager
def output_error_context(path: str) -> Iterator[None]:
    """Adds the output's path to any OSError, which would otherwise name only the staging folder."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, Message(f"cannot write {path}: ", message_of(error))) from None


class OutputFolder:
    """The staging folder, backup and final path of one output in one run.

    Every rank derives the same hidden names from the path and the run's id.
    """

    def __init__(
        self, path: str, run_id: str, contents: Contents = _PART_FILES, within: str = ""
    ) -> None:
        """The hidden folders lie next to the output, or else in the folder `within`."""
        self.path, self._contents = path, contents
        parent, name = within or os.path.dirname(path), os.path.basename(path)
        tag = f"{run_id}{zlib.crc32(os.fsencode(name)):08x}"
        self._hidden_prefix = os.path.join(parent, f".{name[:_MAX_NAME_CHARACTERS]}.{tag}")
        self.staged = f"{self._hidden_prefix}.staged"
        self._backup = f"{self._hidden_prefix}.earlier"
        # A descriptor of the staging folder, from `publish` until `commit` or `roll_back`. It tells
        # this run's output from another job's, and keeps its inode number from being reused.
        self._descriptor: int | None = None

    @property
    def staged_output(self) -> str:
        """The path of what `publish` gives the output's name."""
        return self.staged

    def staged_path(self, name: str) -> str:
        """Returns the path of a file in the staging folder, and creates that folder if needed."""
        os.makedirs(self.staged, exist_ok=True)
        return os.path.join(self.staged, name)

    def flush_if_replacing(self) -> None:
        """Flushes the staged files, so that a crash cannot leave empty ones for an old output."""
        for file in Path(self.staged).rglob("*") if os.path.exists(self.path) else ():
            flush_to_disk(str(file))

    def publish(self, overwrite: bool) -> None:
        """Moves any previous output to the backup, and renames the staging folder to the output.

        Only one rank calls this. The path is checked again, because something may have been created
        there since the run began. The steps repeat if another job takes the name meanwhile.
        """
        self._descriptor = os.open(self.staged_output, os.O_RDONLY)
        for _ in range(_MAX_ATTEMPTS):
            self._check(overwrite)
            if overwrite:
                self._back_up()
            if self._take_name(self.staged_output):
                return
        raise FileExistsError(errno.EEXIST, "Other jobs keep replacing the output", self.path)

    def _check(self, overwrite: bool) -> None:
        check_target(self.path, overwrite, self._contents)

    def _back_up(self) -> None:
        """Moves the output, if there is one, to the backup, where it replaces any older one."""
        with contextlib.suppress(FileNotFoundError):
            mode = stat.S_IMODE(os.stat(self.path).st_mode)
            os.chmod(self.staged_output, mode)
            self._delete_output(self._backup)
            os.rename(self.path, self._backup)

    def _take_name(self, staged: str) -> bool:
        """Renames a folder to the output. Returns False if another output has the name."""
        try:
            os.rename(staged, self.path)
        except OSError as error:
            if error.errno in _NAME_IS_TAKEN:
                return False
            raise
        return True

    def commit(self) -> None:
        """Deletes the backup, once all ranks have agreed on success. This cannot be undone."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            self._delete_output(self._backup)

    def roll_back(self) -> None:
        """Undoes a complete or partial `publish`, and restores any previous output.

        An output that another job has published since then stays, and the backup is deleted.
        """
        if self._descriptor is None:
            return
        if self._is_own(self.path):
            # Other ranks delete the staging folder, so it must not receive another job's output.
            withdrawn = f"{self._hidden_prefix}.withdrawn"
            with contextlib.suppress(FileNotFoundError):
                os.rename(self.path, withdrawn)
                if not self._is_own(withdrawn):
                    self._take_name(withdrawn)
            self._delete_output(withdrawn)
        if os.path.exists(self._backup):
            self._take_name(self._backup)
        self.commit()

    def _is_own(self, folder: str) -> bool:
        """Returns whether a folder is the one that this run staged."""
        assert self._descriptor is not None
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(folder))
        except OSError:
            return False

    def discard(self, rank: int) -> None:
        """Deletes the staging folder after a failure.

        Every rank calls this, because any rank may be the last one alive or the last to create a
        part file.
        """
        self._delete(self.staged, f"discarded{rank}")

    def _delete_output(self, path: str) -> None:
        """Deletes an output that has one of this run's hidden names."""
        self._delete(path, "replaced")

    def _delete(self, folder: str, suffix: str) -> None:
        """Renames a folder and then deletes it, so that a half-deleted one is never published."""
        trash = f"{self._hidden_prefix}.{suffix}"
        with contextlib.suppress(OSError):
            os.rename(folder, trash)
        _delete_files_below(trash)
        shutil.rmtree(trash, ignore_errors=True)
