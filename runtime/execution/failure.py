"""An exception on one rank, on its way to becoming a TaskError on all."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import NamedTuple

from mrgraph.data import pickling
from mrgraph.errors import MrgraphError, TaskError
from mrgraph.ir.node import Origin


class Failure(NamedTuple):
    rank: int
    origin: Origin
    reason: str
    traceback: str
    pickled_error: bytes | None

    @staticmethod
    def of(rank: int, origin: Origin, error: BaseException) -> Failure:
        pickled = None
        with contextlib.suppress(Exception):
            pickled = pickling.dumps(error)
        if isinstance(error, MrgraphError):
            return Failure(rank, origin, str(error), "", pickled)
        reason = "".join(traceback.format_exception_only(error)).strip()
        return Failure(rank, origin, reason, _format_traceback(rank, error), pickled)

    def as_error(self) -> TaskError:
        origin = self.origin
        error = TaskError(self.rank, origin.verb, origin.place, self.reason, self.traceback)
        # Users' exceptions need not survive pickling; the text above says it all then.
        with contextlib.suppress(Exception):
            error.__cause__ = pickle.loads(self.pickled_error or b"")
        error.__suppress_context__ = True
        return error


def pickle_error(error: BaseException) -> bytes:
    """An exception and its cause, for another process. It cannot fail."""
    pickles = []
    for each in (error, error.__cause__):
        try:
            pickles.append(pickling.dumps(each))
        except Exception:
            pickles.append(b"")
    return pickle.dumps(("".join(traceback.format_exception_only(error)).strip(), *pickles))


def unpickle_error(data: bytes) -> BaseException:
    """The exception itself if it survives pickling, else one with its words."""
    words, pickled, cause = pickle.loads(data)
    error: BaseException = MrgraphError(words)
    with contextlib.suppress(Exception):
        error = pickle.loads(pickled)
        error.__cause__ = pickle.loads(cause)
    return error


def _format_traceback(rank: int, error: BaseException) -> str:
    """From the user's first frame on, if there is one."""
    start = error.__traceback__
    while start and start.tb_frame.f_globals.get("__name__", "").startswith("mrgraph.runtime"):
        start = start.tb_next
    text = "".join(traceback.format_exception(type(error), error, start or error.__traceback__))
    return text.replace("Traceback (most", f"Traceback on rank {rank} (most").rstrip()
