"""Frees the data that an exception keeps alive through its traceback."""

import contextlib
import traceback

from mrgraph.runtime.operator_error import OperatorError


def release_frames(*errors: BaseException | None) -> None:
    """Clears the variables of mrgraph's finished frames in errors, and in the errors behind them.

    They hold batches and suspended generators, often in cycles with the error itself. A traceback
    can still be printed. The user's frames are left alone, because a debugger may want them, and
    because clearing the frame of a suspended generator would end it.
    """
    pending, seen = list(errors), set()
    while pending:
        if (error := pending.pop()) is None or id(error) in seen:
            continue
        seen.add(id(error))
        pending += [error.__cause__, error.__context__]
        if isinstance(error, OperatorError):
            pending.append(error.error)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("mrgraph."):
                with contextlib.suppress(RuntimeError):  # The frame is still running.
                    frame.clear()
