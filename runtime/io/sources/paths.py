"""Expands the files, folders and glob patterns that a user passes to a reader into files."""

import contextlib
import errno
import fnmatch
import functools
import glob
import heapq
import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mrgraph.errors import InputError
from mrgraph.runtime.io.sources.bad_files import skipping

# Matches a special character that `glob.escape` has made literal.
_ESCAPED = re.compile(r"\[([*?[])\]")
_MIN_PATHS_TO_LIST = 100


class _Entry(NamedTuple):
    """A name in a folder. Links are followed, except by `is_link`."""

    name: str
    path: str
    is_folder: bool
    is_file: bool
    is_link: bool


_ListFolder = Callable[[str], Iterable[_Entry]]


def absolute_pattern(path: str) -> str:
    """Returns the absolute form of a path or a glob pattern, with `~` expanded."""
    path = os.path.expanduser(path)
    if glob.escape(path) != path and not os.path.lexists(path):
        # The path is a pattern. Special characters in the working folder must match literally.
        return os.path.join(glob.escape(os.getcwd()), path)
    return _normalized(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))


def expand_paths(paths: Iterable[str]) -> Iterator[str]:
    """Yields the files of each path in turn, sorted by name. Raises if a path has no files.

    A path gives each file once, even if links to folders lead to it in several ways.
    """
    for path in paths:
        files = (file for match in _matches(path) for file in _files(match, _sorted_entries))
        files_once = files if os.path.lexists(path) else _without_repeats(files)
        if (first := next(files_once, None)) is None:
            raise _no_match_error(path)
        yield first
        yield from files_once


def expand_good_paths(paths: Iterable[str], skipped: dict[str, str]) -> Iterator[str]:
    """Yields what `expand_paths` does, but notes in `skipped` what would make that raise."""

    def list_folder(folder: str) -> Iterable[_Entry]:
        with skipping(folder, skipped):
            return _sorted_entries(folder)
        return ()

    def entries_of(path: str) -> Iterator[tuple[str, bool]]:
        for match in _matches(path):
            if os.path.isdir(match):
                entries = _walk(match, list_folder)
                yield from ((e.path, e.is_file) for e in entries if not e.is_folder)
            else:
                yield match, os.path.isfile(match)

    def files_of(path: str) -> Iterator[str]:
        file = None
        for file, is_regular in entries_of(path):
            if is_regular:
                yield file
                continue
            with skipping(file, skipped):
                os.stat(file)  # This gives the cause for a broken link.
                raise _irregular_file_error(file)
        if file is None:
            skipped.setdefault(path, str(_no_match_error(path).strerror))

    for path in paths:
        yield from files_of(path) if os.path.lexists(path) else _without_repeats(files_of(path))


def check_any_has_files(paths: Sequence[str]) -> None:
    """Raises unless some path leads to a file, be it a bad one. Otherwise they are likely wrong."""
    for path in paths:
        try:
            return check_has_files(path)
        except FileNotFoundError:
            continue
        except (InputError, OSError):
            return None
    raise _no_match_error(paths[0])


def not_plain_files(paths: Sequence[str]) -> list[str]:
    """Returns the paths without those that are known to be files, to save a `stat` for each.

    A folder is listed if many of the paths lie in it.
    """
    counts = Counter(map(os.path.dirname, paths))
    unknown = dict.fromkeys(paths)
    for folder in (folder for folder, count in counts.items() if count >= _MIN_PATHS_TO_LIST):
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    unknown.pop(entry.path, None)
    return list(unknown)


def check_has_files(path: str) -> None:
    """Raises as `expand_paths` would if a path has no files, but lists only up to the first one."""
    matches = _matches(path, in_order=False)
    if not any(file for match in matches for file in _files(match, _entries)):
        raise _no_match_error(path)


def check_exists(path: str) -> None:
    """Raises if nothing has this path, or matches it as a pattern."""
    if not any(_matches(path, in_order=False)):
        raise _no_match_error(path)


def find_files(paths: Sequence[str], on_error: Callable[[str, OSError], None]) -> Iterator[str]:
    """Yields what `expand_paths` does, but each file only once, even if two paths lead to it.

    The caller picks files by their suffixes, so a file's name may start with `_`, as for a pattern.
    A folder that cannot be listed is passed to `on_error`. An empty one is no error, and nor is a
    pipe or a device. It raises only if nothing matches a path.
    """

    def list_folder(folder: str) -> Iterable[_Entry]:
        try:
            return _sorted_entries(folder)
        except OSError as error:
            on_error(folder, error)
            return ()

    def files_of(path: str) -> Iterator[str]:
        match = None
        for match in _matches(path):
            if os.path.isdir(match):
                yield from (e.path for e in _walk(match, list_folder, ".") if not e.is_folder)
            else:
                yield match
        if match is None:
            raise _no_match_error(path)

    files = itertools.chain.from_iterable(map(files_of, paths))
    return files if len(paths) == 1 and os.path.lexists(paths[0]) else _without_repeats(files)


def named_folder(path: str) -> str:
    """Returns the deepest folder that a path names without a wildcard. It holds all its files."""
    if os.path.lexists(path):
        return path if os.path.isdir(path) else os.path.dirname(path)
    names = itertools.takewhile(lambda name: not _has_wildcard(name), path.split(os.sep))
    fixed = _normalized(_ESCAPED.sub(r"\1", os.sep.join(names)) or os.sep)
    return fixed if os.path.isdir(fixed) else os.path.dirname(fixed)


def is_data(name: str, is_folder: bool) -> bool:
    """Returns False for hidden and metadata names, such as `_SUCCESS`, but not for `_key=1/`."""
    return not name.startswith((".", "_")) or (is_folder and name[0] == "_" and "=" in name)


def storable_path(path: str) -> str:
    """Replaces the bytes of a file name that are not valid UTF-8, which a column cannot hold."""
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")


def _no_match_error(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No file matches", path)


def _without_repeats(files: Iterable[str]) -> Iterator[str]:
    """Leaves out each file whose name has already been seen in the same real folder."""
    # Few folders are seen twice. Until then, their names are kept in one string, to save memory.
    seen: dict[str, str | set[str]] = {}
    real_folder = functools.lru_cache(1 << 12)(os.path.realpath)
    for folder, run in itertools.groupby(files, lambda file: file.rpartition(os.sep)[0]):
        earlier = seen.get(real := real_folder(folder), "")
        names = set(earlier.split(os.sep)) if isinstance(earlier, str) else earlier
        for file in run:
            if (name := file[len(folder) + 1 :]) not in names:
                names.add(name)
                yield file
        seen[real] = names if earlier else os.sep.join(names)


def _normalized(path: str) -> str:
    """Simplifies an absolute path. After a link, `..` leads to the parent of the link's target."""
    simple = os.path.normpath(path)
    if os.pardir in path.split(os.sep) and os.path.realpath(simple) != os.path.realpath(path):
        start, parent, rest = f"{path}{os.sep}".rpartition(f"{os.sep}{os.pardir}{os.sep}")
        return os.path.normpath(os.path.join(os.path.realpath(start + parent), rest.lstrip(os.sep)))
    return simple


def _has_wildcard(name: str) -> bool:
    rest = _ESCAPED.sub("", name)
    return glob.escape(rest) != rest


def _files(path: str, list_folder: _ListFolder) -> Iterator[str]:
    """Yields a file itself, or the data files below a folder."""
    if os.path.isfile(path):
        yield path
        return
    if not os.path.isdir(path):
        raise _irregular_file_error(path)
    for entry in _walk(path, list_folder):
        if not entry.is_folder:
            # Opening a pipe would wait for ever. A broken link raises when it is opened.
            if not entry.is_file and os.path.exists(entry.path):
                raise _irregular_file_error(entry.path)
            yield entry.path


def _irregular_file_error(path: str) -> InputError:
    return InputError(f"{path} is not a regular file, so ranks cannot share it")


def _entries(folder: str) -> Iterator[_Entry]:
    """Yields a folder's entries in any order. Only a link costs a `stat`."""
    with os.scandir(folder) as found:
        for entry in found:
            if entry.is_symlink():
                # `is_dir` would raise for a link to itself.
                kind = os.path.isdir(entry), os.path.isfile(entry), True
            else:
                kind = entry.is_dir(), entry.is_file(), False
            yield _Entry(entry.name, entry.path, *kind)


def _sorted_entries(folder: str) -> Iterator[_Entry]:
    """Lists a folder at once, and returns its entries by name. Of a file, it keeps only that."""
    names, others = [], {}
    for entry in _entries(folder):
        names.append(entry.name)
        if entry.is_link or not entry.is_file:
            others[entry.name] = entry[2:]
    names.sort()
    prefix, plain_file = os.path.join(folder, ""), (False, True, False)
    return (_Entry(name, prefix + name, *others.get(name, plain_file)) for name in names)


def _entries_if_readable(folder: str) -> Iterator[_Entry]:
    """Lists a folder for a glob, which passes over what it cannot list, as a shell does."""
    try:
        yield from _entries(folder)
    except PermissionError:
        warnings.warn(f"{folder} is passed over, because you may not list it", stacklevel=1)
    except (FileNotFoundError, NotADirectoryError):
        pass


def _walk(root: str, list_folder: _ListFolder, hidden_starts: str = "._") -> Iterator[_Entry]:
    """Yields the data folders below a folder, each once, and the files that are not hidden."""
    real_root = os.path.realpath(root)
    visited = {real_root}

    def is_detour(target: str) -> bool:
        """Returns whether a link leads above the root, or to a folder that the walk reaches."""
        names = os.path.relpath(target, real_root).split(os.sep)
        return set(names) == {os.pardir} or all(is_data(name, True) for name in names)

    def below(folder: str, real_folder: str) -> Iterator[_Entry]:
        for entry in list_folder(folder):
            name, path, is_folder, _, is_link = entry
            if not is_folder and name[0] not in hidden_starts:
                yield entry
            if not (is_folder and is_data(name, True)):
                continue
            real = os.path.realpath(path) if is_link else os.path.join(real_folder, name)
            if real not in visited and not (is_link and is_detour(real)):
                visited.add(real)
                yield entry
                yield from below(path, real)

    return below(root, real_root)


def _matches(path: str, in_order: bool = True) -> Iterator[str]:
    """Yields the path itself if it exists, and otherwise its matches as a glob pattern.

    Without `in_order`, folders are listed only as far as the caller asks, and a match may repeat.
    """
    if os.path.lexists(path):
        yield path
        return
    *folder_patterns, last = path.split(os.sep)
    folders: Iterable[str] = [os.sep if os.path.isabs(path) else os.curdir]
    for pattern in folder_patterns:
        step = functools.partial(_step, pattern=pattern, are_folders=True, in_order=in_order)
        folders = itertools.chain.from_iterable(map(step, set(folders) if in_order else folders))
    is_recursive = "**" in folder_patterns or last == "**"

    def matches_in(folder: str) -> Iterator[str]:
        # A recursive glob has already searched the folders, and chosen among their files.
        return map(_normalized, _step(folder, last, False if is_recursive else None, in_order))

    if not in_order:
        yield from itertools.chain.from_iterable(map(matches_in, folders))
        return
    # A folder's matches sort after the folder itself, so few of them have to wait here.
    waiting: list[str] = []
    for folder in sorted(set(map(_normalized, folders))):
        while waiting and waiting[0] < folder:
            yield heapq.heappop(waiting)
        for match in matches_in(folder):
            heapq.heappush(waiting, match)
    yield from sorted(waiting)


def _step(folder: str, pattern: str, are_folders: bool | None, in_order: bool) -> Iterator[str]:
    """Yields the paths in a folder that one component of a glob matches.

    `are_folders` asks for only folders, or only files. None allows both.
    """
    if not _has_wildcard(pattern):
        path = os.path.join(folder, _ESCAPED.sub(r"\1", pattern))
        if os.path.lexists(path) and not (are_folders is False and os.path.isdir(path)):
            yield path
    elif pattern == "**":

        def list_folder(folder: str) -> Iterable[_Entry]:
            entries = (e for e in _entries_if_readable(folder) if e.is_folder or not are_folders)
            # Of two links to one folder, the first by name is followed.
            return sorted(entries) if in_order else entries

        # The pattern also matches no name at all, and what precedes it may be a file.
        if are_folders or not os.path.isdir(folder):
            yield folder
        yield from (e.path for e in _walk(folder, list_folder) if e.is_folder == are_folders)
    else:
        for entry in _entries_if_readable(folder):
            if (
                are_folders in (None, entry.is_folder)
                and _is_match(entry.name, entry.is_folder, pattern)
                and not _is_alias(entry, folder, pattern)
            ):
                yield entry.path


def _is_alias(entry: _Entry, folder: str, pattern: str) -> bool:
    """Tests for a link such as `latest`, which leads to a folder that matches as well."""
    if not (entry.is_link and entry.is_folder):
        return False
    parent, name = os.path.split(os.path.realpath(entry.path))
    return bool(name) and parent == os.path.realpath(folder) and _is_match(name, True, pattern)


def _is_match(name: str, is_folder: bool, pattern: str) -> bool:
    """Matches a name with a wildcard. A hidden name needs a pattern that starts as it does."""
    if not fnmatch.fnmatchcase(name, pattern):
        return False
    if is_data(name, is_folder) or pattern[0] == name[0]:
        return True
    # A pattern such as `*.txt` says which files are data, so it also matches `_notes.txt`.
    return name[0] == "_" and not is_folder and pattern != "*"
