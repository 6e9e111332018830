"""Tells the faults of a file from other errors, for the readers that skip bad files."""

import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from mrgraph.errors import InputError, message_of

T = TypeVar("T")

# These say nothing about the file. An error with no number is not the operating system's at all.
_PROCESS_ERRORS = (None, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT)


def is_fault_of(path: str, error: BaseException) -> bool:
    """Tests whether an error that came while a file was read shows that the file is bad."""
    if isinstance(error, OSError):
        return error.errno not in _PROCESS_ERRORS and error.filename in (None, path)
    # A decoder takes any OSError for damage, even the one that a handler of an alarm raises.
    return isinstance(error, InputError) and not isinstance(error.__context__, TimeoutError)


@contextmanager
def skipping(path: str, skipped: dict[str, str] | None) -> Iterator[None]:
    """Ends the block at a fault of the file, and puts the reason in `skipped`.

    If `skipped` is None, the fault is raised.
    """
    try:
        yield
    except Exception as error:
        if skipped is None or not is_fault_of(path, error):
            raise
        skipped.setdefault(path, str(message_of(error)))


def map_good_files(
    function: Callable[[str], T], paths: Iterable[str], skipped: dict[str, str] | None
) -> Iterator[tuple[str, T]]:
    """Yields each path with the function's result, except where the function finds a fault."""
    if skipped is None:
        yield from ((path, function(path)) for path in paths)
        return
    for path in paths:
        with skipping(path, skipped):
            yield path, function(path)
