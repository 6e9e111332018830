"""Lists very many files in little memory, with a group of small files in each split.

Every rank gets a listing, so a split for each file would cost every rank hundreds of bytes for each
file. A group's names are compressed, and only the rank that reads the group unpacks them.
"""

import os
import pickle
import stat
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mrgraph.ir.scan import Split
from mrgraph.runtime.io.sources.paths import find_files

_MAX_GROUP_FILES = 512
_MAX_GROUP_WEIGHT = 16 << 20


class ListedFile(NamedTuple):
    """A file as it was listed. If `problem` is set, it says why the file is not to be read."""

    path: str
    size: int = 0
    # The time of the last change, in seconds.
    modified: int = 0
    problem: str | None = None


class FileGroup(NamedTuple):
    """The details of a split, whose offsets count files, or the bytes of its only file."""

    packed: bytes
    counts_bytes: bool
    listed_at: float

    def files(self) -> list[ListedFile]:
        return list(map(ListedFile._make, zip(*pickle.loads(zlib.decompress(self.packed)))))  # noqa: B905

    def has_changed(self, file: ListedFile) -> bool:
        """Tests whether a file was written to after it was listed."""
        status = os.stat(file.path)
        # Another host's copy has its own time, which is from before the run.
        is_newer = int(status.st_mtime) != file.modified and status.st_mtime > self.listed_at
        return status.st_size != file.size or is_newer


def listed_files(
    paths: Sequence[str], wants: Callable[[str], bool], not_wanted: str
) -> Iterator[ListedFile]:
    """Yields the wanted files of the paths, and the folders that cannot be listed.

    Another file is passed over without a `stat`. If it is one of `paths`, it gets `not_wanted`.
    """
    named, unlisted = set(paths), list[ListedFile]()

    def on_error(folder: str, error: OSError) -> None:
        unlisted.append(ListedFile(folder, problem=f"cannot be listed: {error.strerror}"))

    for path in find_files(paths, on_error):
        if wants(path):
            yield _listed(path)
        elif path in named:
            yield ListedFile(path, problem=not_wanted)
    yield from unlisted


def _listed(path: str) -> ListedFile:
    try:
        status = os.stat(path)
    except OSError as error:
        return ListedFile(path, problem=f"cannot be read: {error.strerror}")
    if not stat.S_ISREG(status.st_mode):
        return ListedFile(path, problem="is not a regular file")
    problem = None if status.st_size else "is empty"
    return ListedFile(path, status.st_size, int(status.st_mtime), problem)


def grouped_splits(
    files: Iterator[ListedFile],
    split_of: Callable[[str, int], Split],
    max_small_weight: int,
    overhead: int,
) -> Iterator[Split]:
    """Yields a split for each large file, and one for each run of small files.

    `split_of` gives the split of a path and a size. `overhead` is the weight of opening a file.
    """
    listed_at = time.time()
    group: list[ListedFile] = []
    weight = 0

    def details(files: list[ListedFile], counts_bytes: bool) -> FileGroup:
        packed = zlib.compress(pickle.dumps(list(zip(*files, strict=True))), 1)
        return FileGroup(packed, counts_bytes, listed_at)

    def group_split() -> Split:
        return Split(group[0].path, 0, len(group), weight, details=details(group, False))

    for file in files:
        split = None if file.problem else split_of(file.path, file.size)
        is_large = split is not None and split.weight > max_small_weight
        if group and (is_large or len(group) == _MAX_GROUP_FILES or weight > _MAX_GROUP_WEIGHT):
            yield group_split()
            group, weight = [], 0
        if split and is_large:
            yield split._replace(details=details([file], True))
        else:
            group.append(file)
            weight += overhead + (split.weight if split else 0)
    if group:
        yield group_split()
