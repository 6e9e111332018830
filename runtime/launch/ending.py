"""How a rank ends, so that no other waits for it and a crash is reported once."""

import atexit
import contextlib
import math
import os
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

from mrgraph.errors import TaskError
from mrgraph.runtime.launch import launcher
from mrgraph.runtime.launch.signals import Terminated

# Seconds for the other ranks to remove what they staged, and for the launcher to pass on output.
_GRACE = 1.0

_rank: int | None = None
_has_left = False


def install_hooks(rank: int) -> None:
    global _rank
    if _rank is not None:
        return
    _rank, show = rank, sys.excepthook

    def on_crash(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        def report() -> None:
            if isinstance(error, KeyboardInterrupt):
                cause = "SIGTERM" if isinstance(error, Terminated) else "an interrupt"
                _say(f"stopped by {cause}")
            else:
                if not isinstance(error, TaskError):
                    _say(f"uncaught exception on rank {rank}")
                show(kind, error, trace)

        if launcher.is_child() or _has_left:
            show(kind, error, trace)
        else:
            _crash(rank, report, common=isinstance(error, TaskError))

    sys.excepthook = on_crash
    atexit.register(leave)


def leave(*, finalizing: bool = False) -> None:
    """Says "bye", and waits for all ranks to. Ends the job if any is in a collective call."""
    global _has_left
    mpi = sys.modules.get("mpi4py.MPI")
    if _has_left or launcher.is_child() or (mpi and mpi.Is_finalized()):
        return
    _has_left = True
    try:
        # Others may be waiting in MPI_Init, so even a rank that never used MPI starts it.
        from mrgraph.runtime.transport import links

        _flush()
        parting = links.say_bye(crashed=False, patience=math.inf, finalizing=finalizing)
    except BaseException as error:
        _say(f"rank {_rank} could not end in step with the others: {error!r}")
        _abort()
    if not parting.in_step:
        if not parting.speaks:
            time.sleep(3 * _GRACE)
        _say(parting.trouble)
        _abort()


def fail(report: Callable[[], None]) -> None:
    """For a process about to exit with an error that other ranks may have too: one reports it."""
    if _rank is None:
        return report()
    with contextlib.suppress(Exception):  # The error may be that MPI cannot start.
        from mrgraph.runtime.transport import links

        links.world()
    return _crash(_rank, report, common=True)


def _crash(rank: int, report: Callable[[], None], *, common: bool) -> None:
    """Ranks often crash together. One reports, and the rest do only if the job outlives that."""
    global _has_left
    _has_left = True
    _flush()
    # A common error is rank 0's to report. Others take turns, as they may be alone with theirs.
    turn = (10 if common else 2) * _GRACE + math.log2(rank) if rank else 0.0
    try:
        if not rank:
            report()
        if launcher.mpi_is_running():
            from mrgraph.runtime.transport import links

            parting = links.say_bye(crashed=True, patience=max(turn, 2 * _GRACE))
            if parting.in_step:
                if rank and parting.speaks:
                    report()
                return
            turn = 0.0 if parting.speaks else 3 * _GRACE
        if rank:
            time.sleep(turn)
            report()
    except BaseException as error:
        _say(f"rank {rank} could not end in step with the others: {error!r}")
    _abort()


def _say(message: str) -> None:
    sys.stderr.write(f"mrgraph: {message}\n")


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):  # The program may have closed it.
            stream.flush()


def _abort() -> NoReturn:
    try:
        _flush()
        if launcher.mpi_is_running():
            time.sleep(_GRACE)
            sys.modules["mpi4py.MPI"].COMM_WORLD.Abort(1)
    finally:
        os._exit(1)
