"""Expands the files, folders and glob patterns that a user passes to a reader into files."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator

from mrgraph.errors import InputError


def absolute_pattern(path: str) -> str:
    """Returns the absolute form of a path or a glob pattern, with `~` expanded."""
    path = os.path.expanduser(path)
    if not os.path.lexists(path) and glob.escape(path) != path:
        # The path is a pattern. Special characters in the working folder must match literally.
        return os.path.join(glob.escape(os.getcwd()), path)
    return os.path.abspath(path)


def expand_paths(paths: Iterable[str]) -> Iterator[str]:
    """Yields the files of each path in turn, sorted by name. Raises if a path has no files."""
    for path in paths:
        has_files = False
        for match in _matches(path):
            if os.path.isdir(match):
                for file in _walk(match):
                    has_files = True
                    yield file
            elif os.path.isfile(match):
                has_files = True
                yield match
            else:
                raise InputError(f"{match} is not a regular file, so ranks cannot share it")
        if not has_files:
            raise FileNotFoundError(errno.ENOENT, "No file matches", path)


def _is_data(name: str) -> bool:
    """Returns False for hidden files and metadata files, such as `_SUCCESS`."""
    return not name.startswith((".", "_"))


def _matches(path: str) -> list[str]:
    """Returns the path itself if it exists, and otherwise its sorted matches as a glob pattern."""
    if os.path.lexists(path):
        return [path]
    folder, pattern = os.path.split(path)
    matches = sorted({os.path.normpath(match) for match in glob.glob(path, recursive=True)})
    if pattern in ("*", "**"):
        matches = [match for match in matches if _is_data(os.path.basename(match))]
    if "**" in folder or pattern == "**":
        # A recursive glob has already searched these folders, so walking them would repeat files.
        matches = [match for match in matches if not os.path.isdir(match)]
    return matches


def _walk(folder: str) -> Iterator[str]:
    """Yields the data files in a folder and its subfolders, sorted by name."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_data(entry.name):
            yield from _walk(entry.path) if entry.is_dir() else [entry.path]
