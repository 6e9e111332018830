"""Carries exceptions between processes, including exceptions that cannot be pickled."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import Any, NamedTuple

from mrgraph.data import pickling
from mrgraph.errors import InputError, InputTaskError, MrgraphError, TaskError
from mrgraph.ir.node import Origin

# The packages whose frames may lie between the executor and a user's function.
_ENGINE_PACKAGES = ("mrgraph.runtime.", "mrgraph.ir.", "mrgraph.functions.", "mrgraph.data.")


class Failure(NamedTuple):
    """An exception on one rank, in the form that is sent to all ranks and raised as a TaskError."""

    rank: int
    origin: Origin
    reason: str
    traceback: str
    pickled_error: bytes | None

    @staticmethod
    def of(rank: int, origin: Origin, error: BaseException) -> Failure:
        """Describes an exception. mrgraph's own errors get no traceback."""
        pickled = None
        with contextlib.suppress(Exception):
            pickled = _dumps(error)
        if isinstance(error, MrgraphError):
            return Failure(rank, origin, str(error), "", pickled)
        reason = "".join(traceback.format_exception_only(error)).strip()
        return Failure(rank, origin, reason, _format_traceback(rank, error), pickled)

    def as_error(self) -> TaskError:
        origin, cause = self.origin, None
        # A user's exception may not survive pickling. The error then has no cause, but it still has
        # the reason and the traceback as text.
        with contextlib.suppress(Exception):
            cause = pickle.loads(self.pickled_error or b"")
        error_class = InputTaskError if isinstance(cause, InputError) else TaskError
        error = error_class(self.rank, origin.verb, origin.place, self.reason, self.traceback)
        error.__cause__ = cause  # This also hides any exception that is being handled.
        return error


def pickle_error(error: BaseException) -> bytes:
    """Serializes an exception and its cause for another process. Never raises."""
    pickles = []
    for exception in (error, error.__cause__):
        try:
            pickles.append(_dumps(exception))
        except Exception:
            pickles.append(b"")
    return pickle.dumps(("".join(traceback.format_exception_only(error)).strip(), *pickles))


def unpickle_error(data: bytes) -> BaseException:
    """Returns the exception if it survived pickling, or else an MrgraphError with its message."""
    message, pickled, cause = pickle.loads(data)
    error: BaseException = MrgraphError(message)
    with contextlib.suppress(Exception):
        error = pickle.loads(pickled)
        error.__cause__ = pickle.loads(cause)
    return error


class _SelfReduced:
    """Pickles as an exception's own method says, whatever is registered with `copyreg`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self._error.__reduce__()


def _dumps(error: BaseException | None) -> bytes:
    # Importing dask.distributed registers tblib's reducer for all exceptions. It loses the fields
    # of some built-in ones, such as UnicodeError, and fails on a very deep traceback.
    if error is not None and type(error).__module__ == "builtins":
        return pickling.dumps(_SelfReduced(error))
    return pickling.dumps(error)


def _format_traceback(rank: int, error: BaseException) -> str:
    """Formats the traceback from the first frame outside the runtime, or whole if there is none."""
    start = error.__traceback__
    while start and start.tb_frame.f_globals.get("__name__", "").startswith(_ENGINE_PACKAGES):
        start = start.tb_next
    text = "".join(traceback.format_exception(type(error), error, start or error.__traceback__))
    return text.replace("Traceback (most", f"Traceback on rank {rank} (most").rstrip()
