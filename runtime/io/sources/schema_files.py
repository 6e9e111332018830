"""Chooses the files that give a Table its columns, when any file may be bad, even the first.

The columns are to be those of most of a sample of the files. A file that is not chosen may still be
read, because each run finds out for itself which files are bad.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, islice

from mrgraph.errors import InputError
from mrgraph.ir.node import caller_origin
from mrgraph.ir.scan import Scan, ScanRequest, SplitRange
from mrgraph.runtime.io.sources.bad_files import map_good_files, skipping
from mrgraph.runtime.io.sources.base import HEAD_BYTES, FileSource, spread

_VOTING_FILES = 15
# Once a bad file has been met, only this many first files and as many others are looked at.
_POOL_FILES = 32


def schema_files(
    source: FileSource,
    files: Iterable[str],
    infer: Callable[[Sequence[str]], FileSource],
    needs_files: bool = True,
) -> Iterable[str]:
    """Returns the files to call `infer` with, which returns the source with their columns.

    These are all the files, unless the source skips bad ones. If none is good, it raises or returns
    none, according to `needs_files`.
    """
    if not source.skips_bad_files:
        return files
    files = list(files)
    if not files and needs_files:
        raise InputError(f"the columns are unknown, because no file of {source.name} can be opened")
    voters = spread(files, _VOTING_FILES)
    infer_alone = cache(lambda path: infer([path]))

    def vote(candidate: FileSource, path: str) -> int:
        """A file also votes against a source that can read it only by leaving out columns."""
        if (result := try_reading(candidate, path)) > 0:
            with skipping(path, {}):
                return -1 if _width(infer_alone(path)) > _width(candidate) else 1
        return result

    with contextlib.suppress(InputError, OSError):
        inferred = infer(files)
        votes = list(filter(None, (vote(inferred, path) for path in voters)))
        if not votes or (votes[0] > 0 and sum(votes) > 0):
            return files

    reasons: dict[str, str] = {}
    candidates = map_good_files(infer_alone, dict.fromkeys(chain(voters, files)), reasons)
    alone = dict(islice(candidates, _VOTING_FILES))
    pool = dict.fromkeys(chain(files[:_POOL_FILES], spread(files, _POOL_FILES), alone))
    for first in _best_first(alone, vote):
        while first not in reasons:
            chosen = [first, *(path for path in pool if path != first and path not in reasons)]
            try:
                infer(chosen)
            except InputError as error:
                # An error about one file starts with its path.
                blamed = [path for path in chosen if str(error).startswith(path)]
                reasons[max(blamed, key=len, default=first)] = str(error)
            else:
                return chosen
    if needs_files or any(try_reading(infer([]), path) > 0 for path in voters):
        path, reason = next(iter(reasons.items()))
        cause = reason if path in reason else f"{path}: {reason}"
        raise InputError(f"the columns are unknown, because every file is bad; the first: {cause}")
    return []


def _best_first(
    sources: dict[str, FileSource], vote: Callable[[FileSource, str], int]
) -> list[str]:
    """Sorts files by how well their own columns suit them all. Ties keep their order."""
    votes_by_identity: dict[object, dict[str, int]] = {}

    def score(path: str) -> tuple[bool, int, bool]:
        source = sources[path]
        if (identity := source.identity()) not in votes_by_identity:
            votes_by_identity[identity] = {voter: vote(source, voter) for voter in sources}
        votes = votes_by_identity[identity]
        # Any text can be taken for a table with one column.
        return votes[path] > 0, sum(votes.values()), _width(source) > 1

    return sorted(sources, key=score, reverse=True)


def _width(source: FileSource) -> int:
    return len(source.column_names or ())


def try_reading(source: FileSource, path: str) -> int:
    """Returns 1 if the source can read a file's first rows, -1 if it cannot, and 0 for no rows."""
    source = dataclasses.replace(source, paths=(path,), skips_bad_files=False)
    request = ScanRequest(Scan(origin=caller_origin("read"), source=source), HEAD_BYTES, HEAD_BYTES)
    with skipping(path, {}):
        for split in source.list_splits(request).splits[:1]:
            batches = source.read(SplitRange(0, split, split.start, split.stop), request)
            return int(any(batch.rows for batch in batches))
        return 0
    return -1
