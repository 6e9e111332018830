"""Carries exceptions between processes, including exceptions that cannot be pickled."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import Any, NamedTuple

from mrgraph.data import pickling
from mrgraph.data.record_notes import NO_RECORD, take_note
from mrgraph.errors import InputError, InputTaskError, MrgraphError, TaskError
from mrgraph.ir.node import Origin
from mrgraph.runtime import error_text


class Failure(NamedTuple):
    """An exception on one rank, in the form that is sent to all ranks and raised as a TaskError."""

    rank: int
    origin: Origin
    reason: str
    traceback: str
    pickled_error: bytes | None
    record: str | None

    @staticmethod
    def of(rank: int, origin: Origin, error: BaseException) -> Failure:
        """Describes an exception. An MrgraphError has a traceback only if a function raised it."""
        noted, pickled, tracebacks = take_note(error), None, error_text.tracebacks
        record = next((error_text.records.short_repr(r) for r in noted if r is not NO_RECORD), None)
        with contextlib.suppress(Exception):
            pickled = _dumps(error)
        is_own = isinstance(error, MrgraphError)
        reason = str(error) if is_own else tracebacks.summary_of(error)
        needs_frames = noted or not (is_own or tracebacks.is_refusal(error))
        text = tracebacks.traceback_text(error, bool(noted)) if needs_frames else ""
        text = text.replace("Traceback (most", f"Traceback on rank {rank} (most")
        return Failure(rank, origin, reason, text, pickled, record)

    def as_error(self) -> TaskError:
        origin, cause = self.origin, None
        # A user's exception may not survive pickling. The error then has no cause, but it still has
        # the reason and the traceback as text.
        with contextlib.suppress(Exception):
            cause = pickle.loads(self.pickled_error or b"").with_traceback(None)
        error_class = InputTaskError if isinstance(cause, InputError) else TaskError
        error = error_class(
            self.rank, origin.verb, origin.place, self.reason, self.traceback, self.record
        )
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
