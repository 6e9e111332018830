"""Expands the files, folders and glob patterns that a user passes to a reader into files."""

import errno
import fnmatch
import functools
import glob
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator

from mrgraph.errors import InputError

# Matches a special character that `glob.escape` has made literal.
_ESCAPED = re.compile(r"\[([*?[])\]")

_ListFolder = Callable[[str], list[os.DirEntry[str]]]


def absolute_pattern(path: str) -> str:
    """Returns the absolute form of a path or a glob pattern, with `~` expanded."""
    path = os.path.expanduser(path)
    if not os.path.lexists(path) and glob.escape(path) != path:
        # The path is a pattern. Special characters in the working folder must match literally.
        return os.path.join(glob.escape(os.getcwd()), path)
    return _normalized(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))


def expand_paths(paths: Iterable[str]) -> Iterator[str]:
    """Yields the files of each path in turn, sorted by name. Raises if a path has no files.

    A path gives each file once, even if links to folders lead to it in several ways.
    """
    for path in paths:
        real_folder = functools.cache(os.path.realpath)
        seen: set[tuple[str, str]] = set()
        for file in itertools.chain.from_iterable(map(_files, _matches(path))):
            folder, _, name = file.rpartition(os.sep)
            if (place := (real_folder(folder), name)) not in seen:
                seen.add(place)
                yield file
        if not seen:
            raise FileNotFoundError(errno.ENOENT, "No file matches", path)


def named_folder(path: str) -> str:
    """Returns the deepest folder that a path names without a wildcard. It holds all its files."""
    if os.path.lexists(path):
        return path if os.path.isdir(path) else os.path.dirname(path)
    names = itertools.takewhile(lambda name: not _has_wildcard(name), path.split(os.sep))
    fixed = _normalized(_ESCAPED.sub(r"\1", os.sep.join(names)) or os.sep)
    return fixed if os.path.isdir(fixed) else os.path.dirname(fixed)


def _normalized(path: str) -> str:
    """Simplifies an absolute path. After a link, `..` leads to the parent of the link's target."""
    simple = os.path.normpath(path)
    if os.pardir in path.split(os.sep) and os.path.realpath(simple) != os.path.realpath(path):
        start, parent, rest = f"{path}{os.sep}".rpartition(f"{os.sep}{os.pardir}{os.sep}")
        return os.path.normpath(os.path.join(os.path.realpath(start + parent), rest))
    return simple


def _has_wildcard(name: str) -> bool:
    rest = _ESCAPED.sub("", name)
    return glob.escape(rest) != rest


def _is_data(name: str, is_folder: bool) -> bool:
    """Returns False for hidden and metadata names, such as `_SUCCESS`, but not for `_key=1/`."""
    return not name.startswith((".", "_")) or (is_folder and name[0] == "_" and "=" in name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # `is_dir` would raise for a link to itself.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _files(path: str) -> Iterator[str]:
    """Yields a file itself, or the data files below a folder."""
    if os.path.isfile(path):
        yield path
        return
    if not os.path.isdir(path):
        raise _irregular_file_error(path)
    for entry in _walk(path, _entries):
        if not _is_folder(entry):
            # Opening a pipe would wait for ever. A broken link raises when it is opened.
            if not entry.is_file() and os.path.exists(entry):
                raise _irregular_file_error(entry.path)
            yield entry.path


def _irregular_file_error(path: str) -> InputError:
    return InputError(f"{path} is not a regular file, so ranks cannot share it")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    return sorted(os.scandir(folder), key=lambda entry: entry.name)


def _entries_if_readable(folder: str) -> list[os.DirEntry[str]]:
    """Lists a folder for a glob, which passes over what it cannot list, as a shell does."""
    try:
        return _entries(folder)
    except PermissionError:
        warnings.warn(f"{folder} is passed over, because you may not list it", stacklevel=1)
    except (FileNotFoundError, NotADirectoryError):
        pass
    return []


def _walk(root: str, list_folder: _ListFolder) -> Iterator[os.DirEntry[str]]:
    """Yields the data files and folders below a folder, sorted by name, and each folder once."""
    real_root = os.path.realpath(root)
    visited = {real_root}

    def is_detour(target: str) -> bool:
        """Returns whether a link leads above the root, or to a folder that the walk reaches."""
        names = os.path.relpath(target, real_root).split(os.sep)
        return set(names) == {os.pardir} or all(_is_data(name, True) for name in names)

    def below(folder: str, real_folder: str) -> Iterator[os.DirEntry[str]]:
        for entry in list_folder(folder):
            is_folder = _is_folder(entry)
            if not _is_data(entry.name, is_folder):
                continue
            if not is_folder:
                yield entry
                continue
            is_link = entry.is_symlink()
            real = os.path.realpath(entry) if is_link else os.path.join(real_folder, entry.name)
            if real not in visited and not (is_link and is_detour(real)):
                visited.add(real)
                yield entry
                yield from below(entry.path, real)

    return below(root, real_root)


def _matches(path: str) -> list[str]:
    """Returns the path itself if it exists, and otherwise its sorted matches as a glob pattern."""
    if os.path.lexists(path):
        return [path]
    *folder_patterns, last = path.split(os.sep)
    matches = {os.sep if os.path.isabs(path) else os.curdir}
    for pattern in folder_patterns:
        matches = {match for folder in matches for match in _step(folder, pattern, True)}
    matches = {_normalized(match) for folder in matches for match in _step(folder, last, False)}
    if "**" in folder_patterns or last == "**":
        # A recursive glob has already searched these folders, and chosen among their files.
        matches = {match for match in matches if not os.path.isdir(match)}
    return sorted(matches)


def _step(folder: str, pattern: str, only_folders: bool) -> Iterator[str]:
    """Yields the paths in a folder that one component of a glob matches."""
    if not _has_wildcard(pattern):
        if os.path.lexists(path := os.path.join(folder, _ESCAPED.sub(r"\1", pattern))):
            yield path
    elif pattern == "**":
        yield folder
        entries = _walk(folder, _entries_if_readable)
        yield from (entry.path for entry in entries if not only_folders or _is_folder(entry))
    else:
        matched = [entry for entry in _entries_if_readable(folder) if _is_match(entry, pattern)]
        real_folder = os.path.realpath(folder)
        # A link such as `latest` adds nothing if the folder that it leads to matches as well.
        folders = {
            os.path.join(real_folder, entry.name)
            for entry in matched
            if entry.is_dir(follow_symlinks=False)
        }
        for entry in matched:
            is_alias = entry.is_symlink() and os.path.realpath(entry) in folders
            if not is_alias and (not only_folders or _is_folder(entry)):
                yield entry.path


def _is_match(entry: os.DirEntry[str], pattern: str) -> bool:
    """Matches a name with a wildcard. A hidden name needs a pattern that starts as it does."""
    name, is_folder = entry.name, _is_folder(entry)
    if not fnmatch.fnmatchcase(name, pattern):
        return False
    if _is_data(name, is_folder) or pattern[0] == name[0]:
        return True
    # A pattern such as `*.txt` says which files are data, so it also matches `_notes.txt`.
    return name[0] == "_" and not is_folder and pattern != "*"
