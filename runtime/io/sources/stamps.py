"""Detects files that change between a run's listing and the end of their reading.

Rank 0 takes a *stamp* of each file before it lists the splits. A rank compares the file with its
stamp after it has read some rows, and before it passes them on. All rows of a run therefore come
from the files as they were listed, at the cost of one `stat` for each file and each batch.
"""

import contextlib
import heapq
import os
import struct
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mrgraph.errors import InputError
from mrgraph.runtime.io.sources.bad_files import map_good_files
from mrgraph.runtime.io.sources.paths import expand_good_paths, expand_paths, named_folder

# Only the contents can tell a file that was appended to from one that was rewritten at a greater
# length. Reading from every file would be slow, so only the most recently modified are sampled.
SAMPLED_FILES = 256
# The newest few are sampled closely. The others are sampled at both ends, and only if recent.
_FEW_FILES = 4
_MAX_PAGES = 16
_RECENT_NANOSECONDS = 3600 * 10**9
_PAGE_BYTES = 1 << 12
_PACKED = struct.Struct("=QQqqqBQ")
_ADVICE = "run the job again when nothing is writing to its input"


class Stamp(NamedTuple):
    """One version of a file. It has no device number, because that differs between hosts."""

    size: int
    inode: int
    # A program can set `mtime`, as `cp -p` does, but every write advances `ctime`.
    mtime: int
    ctime: int
    # A hash of the permissions, owner and link count. Changing these also advances `ctime`.
    attributes: int
    # The number of pages that were sampled, and their checksum.
    pages: int = 0
    sample: int = 0

    @staticmethod
    def of(status: os.stat_result) -> "Stamp":
        attributes = hash((status.st_mode, status.st_uid, status.st_gid, status.st_nlink))
        # Nanoseconds overflow 64 bits in 2262, and some archives hold such dates.
        mtime = status.st_mtime_ns % (1 << 63)
        return Stamp(status.st_size, status.st_ino, mtime, status.st_ctime_ns, attributes)


def stamp_files(
    paths: Sequence[str], skipped: dict[str, str] | None = None
) -> tuple[list[str], dict[str, Stamp]]:
    """Returns the files of a reader's paths in order, and their stamps.

    With `skipped`, a file that cannot be found is noted there and left out.
    """
    folders = {named_folder(path) for path in paths if not os.path.isfile(path)}
    inodes = {folder: os.stat(folder).st_ino for folder in folders if os.path.isdir(folder)}
    files, stamps = [], {}
    found = expand_paths(paths) if skipped is None else expand_good_paths(paths, skipped)
    for path, status in map_good_files(os.stat, found, skipped):
        files.append(path)
        if path not in stamps:
            stamps[path] = Stamp.of(status)
    # Otherwise the names could be those of one version, and the stamps those of another.
    for folder, inode in inodes.items():
        if os.stat(folder).st_ino != inode:
            raise InputError(f"{folder} was replaced while the job was listing it; {_ADVICE}")
    _add_samples(stamps)
    return files, stamps


def _add_samples(stamps: dict[str, Stamp]) -> None:
    """Samples the files that a program is most likely to be appending to."""
    newest = heapq.nlargest(SAMPLED_FILES, stamps, key=lambda path: stamps[path].mtime)
    recent = time.time_ns() - _RECENT_NANOSECONDS
    for place, path in enumerate(newest):
        if place >= _FEW_FILES and stamps[path].mtime < recent:
            break
        # If the file cannot be read, the rank that needs it reports that.
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            stamp = Stamp.of(os.fstat(file.fileno()))
            if stamp.inode == stamps[path].inode:
                pages = _MAX_PAGES if place < _FEW_FILES else 2
                checksum = _sample(file.fileno(), stamp.size, pages)
                stamps[path] = stamp._replace(pages=pages, sample=checksum)


def pack(stamps: Iterable[Stamp]) -> bytes:
    """Returns the stamps as bytes, which cost every rank much less than a million tuples do."""
    return b"".join(_PACKED.pack(*stamp) for stamp in stamps)


class ChangeDetector:
    """Compares files with their packed stamps, on one rank."""

    def __init__(self, stamps: bytes, listed_at: int, may_grow: bool, on_other_host: bool) -> None:
        self._stamps = stamps
        self._listed_at = listed_at
        self._may_grow = may_grow
        # Whether this rank and rank 0 are on different hosts.
        self._on_other_host = on_other_host
        # The last file that differed from its stamp in a harmless way, and how it then was.
        self._accepted: tuple[str, Stamp] | None = None

    def check(self, number: int, path: str) -> None:
        """Raises unless the file still has the contents that stamp `number` stands for."""
        listed = Stamp._make(_PACKED.unpack_from(self._stamps, number * _PACKED.size))
        try:
            current = Stamp.of(os.stat(path))
            if current[:4] == listed[:4] or (path, current) == self._accepted:
                return
            change = self._describe_change(path, listed, current)
        except (FileNotFoundError, NotADirectoryError):
            change = "was moved or removed"
        if change:
            elsewhere = ", or this host does not see the file that rank 0 sees"
            raise InputError(
                f"{path} {change} while the job was reading it{elsewhere * self._on_other_host};"
                f" {_ADVICE}"
            ) from None
        self._accepted = path, current

    def _describe_change(self, path: str, listed: Stamp, current: Stamp) -> str | None:
        """Returns how a file came to differ from its stamp, or None if that is harmless."""
        is_same_inode = current.inode == listed.inode
        if current.size < listed.size:
            return "shrank" if is_same_inode else "was replaced"
        if listed.pages:
            with open(path, "rb", buffering=0) as file:
                if _sample(file.fileno(), listed.size, listed.pages) != listed.sample:
                    return "was rewritten" if is_same_inode else "was replaced"
        if current.size > listed.size:
            if not is_same_inode and not self._on_other_host:
                return "was replaced"
            return None if self._may_grow and listed.pages else "grew"
        has_same_mtime = current.mtime == listed.mtime
        if is_same_inode and has_same_mtime and current.attributes != listed.attributes:
            return None
        # Another host may have its own copy of the file, and some network file systems make up
        # inode numbers. The file is then the listed one if it was already in its place.
        has_same_times = has_same_mtime and current.ctime == listed.ctime
        if (self._on_other_host or has_same_times) and not self._is_new(path, current):
            return None
        return "was rewritten" if is_same_inode else "was replaced"

    def _is_new(self, path: str, current: Stamp) -> bool:
        """Returns whether the file, or a folder or link above it, arrived after the listing."""
        if current.ctime >= self._listed_at:
            return True
        for step in _steps_to(path):
            status = os.lstat(step)
            # Adding a file to a folder advances both its times, but renaming it only its ctime.
            if status.st_ctime_ns >= self._listed_at and (
                status.st_ctime_ns != status.st_mtime_ns or os.path.islink(step)
            ):
                return True
        return False


def _steps_to(path: str) -> Iterator[str]:
    """Yields the path and the folders above it, before and after following symbolic links."""
    for step in {path, os.path.realpath(path)}:
        while step != (parent := os.path.dirname(step)):
            yield step
            step = parent


def _sample(descriptor: int, size: int, pages: int) -> int:
    """Returns a checksum of evenly spaced pages of `size` bytes, from the first to the last."""
    if size <= pages * _PAGE_BYTES:
        data = os.pread(descriptor, size, 0)
    else:
        starts = (page * (size - _PAGE_BYTES) // (pages - 1) for page in range(pages))
        data = b"".join(os.pread(descriptor, _PAGE_BYTES, start) for start in starts)
    # A CRC alone is the same for all data that ends with its own CRC, as gzip's may.
    return zlib.adler32(data) << 32 | zlib.crc32(data)
