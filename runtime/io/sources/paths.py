"""From the paths that a user gives to files."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator

from mrgraph.errors import InputError


def absolute(path: str) -> str:
    """A path or a glob that means the same in any working folder."""
    path = os.path.expanduser(path)
    if not os.path.lexists(path) and glob.escape(path) != path:
        return os.path.join(glob.escape(os.getcwd()), path)
    return os.path.abspath(path)


def files_of(paths: Iterable[str]) -> Iterator[str]:
    """The files under each path in turn, sorted by name. A path that has none raises."""
    for path in paths:
        found = False
        for match in _matches(path):
            if os.path.isdir(match):
                for file in _walk(match):
                    found = True
                    yield file
            elif os.path.isfile(match):
                found = True
                yield match
            else:
                raise InputError(f"{match} is not a regular file, so ranks cannot share it")
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No file matches", path)


def _is_data(name: str) -> bool:
    return not name.startswith((".", "_"))


def _matches(path: str) -> list[str]:
    if os.path.lexists(path):
        return [path]
    folder, pattern = os.path.split(path)
    matches = sorted({os.path.normpath(match) for match in glob.glob(path, recursive=True)})
    if pattern in ("*", "**"):
        matches = [match for match in matches if _is_data(os.path.basename(match))]
    if "**" in folder or pattern == "**":
        # The glob has looked inside each folder already.
        matches = [match for match in matches if not os.path.isdir(match)]
    return matches


def _walk(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_data(entry.name):
            yield from _walk(entry.path) if entry.is_dir() else [entry.path]
