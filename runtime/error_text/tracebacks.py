"""Writes exceptions as text, with the user's frames and without mrgraph's."""

import dis
import itertools
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

# A longer message loses its middle. It may quote a huge record.
_MAX_MESSAGE_CHARACTERS = 2000
# The packages that the engine calls itself, so that their frames are no sign of a user's function.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "pyarrow", "cloudpickle", "llvmlite", "mpi4py"}


def summary_of(error: BaseException) -> str:
    """Returns the last part of a traceback: the exception's class and its message."""
    summary = traceback.TracebackException(type(error), error, None, limit=0, compact=True)
    return "".join(map(_shortened, summary.format_exception_only())).strip()


def traceback_text(error: BaseException, is_users: bool) -> str:
    """Formats an exception and those chained to it. Only an error of the engine has its frames.

    `is_users` says that a user's function raised it, which the frames cannot show for a built-in or
    a library's function.
    """
    described = traceback.TracebackException.from_exception(error, lookup_lines=False)
    chain = list(_chain(described, error))
    if is_users or any(_is_users(frame) for _, link in chain for frame in _frames(link)):
        for description, link in chain:
            frames = zip(_frames(link), description.stack, strict=False)
            description.stack[:] = _without_engine(list(frames))
    return "".join(map(_shortened, described.format())).rstrip()


def is_refusal(error: BaseException) -> bool:
    """Returns whether the engine rejected the user's data on purpose, and so needs no traceback.

    That is an overflow, or an error about a value that comes from one of its `raise` statements.
    """
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if not place or any(map(_is_users, _frames(error))):
        return False
    instruction = dis.opname[place.tb_frame.f_code.co_code[place.tb_lasti]]
    is_raised = instruction == "RAISE_VARARGS" and _is_engines(place.tb_frame)
    is_about_value = isinstance(error, ValueError | TypeError | ArithmeticError)
    return isinstance(error, OverflowError) or (is_raised and is_about_value)


def _chain(
    description: traceback.TracebackException, error: BaseException
) -> Iterator[tuple[traceback.TracebackException, BaseException]]:
    """Yields an exception, its causes and the members of its groups, each with its description."""
    pending = [(description, error)]
    while pending:
        description, error = pending.pop()
        yield description, error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        links = [
            (description.__cause__, error.__cause__),
            (description.__context__, error.__context__),
            *zip(description.exceptions or (), members, strict=False),
        ]
        pending += [(d, link) for d, link in links if d is not None and link is not None]


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _without_engine(
    frames: list[tuple[FrameType, traceback.FrameSummary]],
) -> list[traceback.FrameSummary]:
    """Drops mrgraph's frames, and those of the libraries that only mrgraph called."""
    grouped = itertools.groupby(frames, lambda entry: _is_engines(entry[0]))
    runs = [list(run) for is_engines, run in grouped if not is_engines]
    # Without a frame of the user's, the function itself is a library's.
    kept = [run for run in runs if any(_is_users(frame) for frame, _ in run)] or runs[-1:]
    return [summary for run in kept for _, summary in run]


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_engines(frame: FrameType) -> bool:
    """The apps are programs that use the engine, as a user's are."""
    module = _module_of(frame)
    return module.partition(".")[0] == "mrgraph" and not module.startswith("mrgraph.apps.")


def _is_users(frame: FrameType) -> bool:
    return not _is_engines(frame) and _module_of(frame).partition(".")[0] not in _LIBRARIES


def _shortened(text: str) -> str:
    half = _MAX_MESSAGE_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]} ... {text[-half:]}"
