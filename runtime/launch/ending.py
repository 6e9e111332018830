"""Ends a rank so that no other rank waits for it forever, and so that a crash is reported once.

A rank that exits or crashes enters the *exit barrier*, a last collective call. The barrier also
matches any other collective call of mrgraph, so the rank learns whether the others are exiting too.
If they are not, it aborts the job. `transport.groups` implements the barrier.

Other ranks may be waiting for this one in MPI_Init, so even a rank that has not used MPI starts it.
Only a script that has run to its end may skip that: see `mpi_start.may_be_skipped`.
"""

import atexit
import contextlib
import functools
import io
import math
import opcode
import os
import sys
import time
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import NamedTuple, NoReturn, Protocol

from mrgraph.errors import TaskError
from mrgraph.runtime.launch import death_watchdog, launcher, mpi_start, processes
from mrgraph.runtime.launch.signals import Terminated

# The grace period lets other ranks remove their staged files, and the launcher forward output.
_GRACE_SECONDS = 1.0
# A rank that has crashed waits this long for the others to start MPI, so that one can report.
_START_SECONDS = 3.0


class ExitOutcome(NamedTuple):
    """What a rank learns from the exit barrier."""

    # Whether all ranks reached the barrier. If they did not, the job must be aborted.
    all_exiting: bool
    # Whether this rank is the one that should report the crash, or else `error`.
    should_report: bool
    error: str = ""


class ExitBarrier(Protocol):
    """Collective. Waits up to `timeout` seconds for all ranks to exit."""

    def __call__(self, *, crashed: bool, timeout: float, finalizing: bool = ...) -> ExitOutcome: ...


# `install_hooks` sets these four.
_rank: int | None = None
_start_mpi: Callable[[], object]
_exit_barrier: ExitBarrier
# The outermost frame of the program.
_script: FrameType | None = None

_is_exiting = False


def install_hooks(rank: int, start_mpi: Callable[[], object], exit_barrier: ExitBarrier) -> None:
    """Makes this rank enter the exit barrier when it exits or crashes. Only the first call counts.

    The transport passes in the two functions that need MPI. `start_mpi` may be called repeatedly.
    """
    global _rank, _start_mpi, _exit_barrier, _script
    if _rank is not None:
        return
    _rank, _start_mpi, _exit_barrier = rank, start_mpi, exit_barrier
    previous_hook = sys.excepthook

    def on_crash(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        def report() -> None:
            if isinstance(error, KeyboardInterrupt):
                cause = str(error) if isinstance(error, Terminated) else "an interrupt"
                _print_error(f"stopped by {cause}")
            else:
                if not isinstance(error, TaskError):
                    _print_error(f"uncaught exception on rank {rank}")
                previous_hook(kind, error, trace)

        if _is_exiting or not _is_rank():
            previous_hook(kind, error, trace)
        else:
            _exit_after_crash(rank, report, on_all_ranks=isinstance(error, TaskError))

    sys.excepthook = on_crash
    atexit.register(leave_job)
    _script = sys._getframe()
    while _script.f_back:
        _script = _script.f_back


def leave_job(*, finalizing: bool = False) -> None:
    """Collective. Waits for all ranks to exit, and aborts the job if any is in another collective.

    `finalizing` means that the program is calling MPI_Finalize itself.
    """
    global _script
    if not (_script and _has_returned(_script) and mpi_start.may_be_skipped()):
        _wait_for_all_to_exit(finalizing)
    _script = None  # The frame would keep the script's files open, and so unflushed.
    death_watchdog.stop()


def _has_returned(frame: FrameType) -> bool:
    """Returns whether a frame ran to its end. Python does not tell exit hooks of a `sys.exit`."""
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _wait_for_all_to_exit(finalizing: bool) -> None:
    global _is_exiting
    if _is_exiting or not _is_rank() or _has_mpi_ended():
        return
    _is_exiting = True
    _flush_output()
    try:
        # The other ranks may have much work of their own left.
        if mpi_start.is_impossible() or not _join_other_ranks(math.inf):
            return
        outcome = _exit_barrier(crashed=False, timeout=math.inf, finalizing=finalizing)
    except BaseException as error:
        _print_error(f"rank {_rank} could not coordinate its exit with the other ranks: {error!r}")
        _abort()
    if not outcome.all_exiting:
        if not outcome.should_report:
            time.sleep(3 * _GRACE_SECONDS)  # The reporting rank should abort the job first.
        _print_error(outcome.error)
        _abort()


def report_fatal_error(report: Callable[[], None]) -> None:
    """Reports a fatal error that all ranks may share, by calling `report` on only one of them.

    The caller must exit afterwards. If other ranks are not exiting too, this aborts the job.
    """
    if _rank is None or not _is_rank():
        return report()
    return _exit_after_crash(_rank, report, on_all_ranks=True)


def _exit_after_crash(rank: int, report: Callable[[], None], *, on_all_ranks: bool) -> None:
    """Reports a crash, then returns if all ranks are exiting and aborts the job otherwise.

    Ranks often crash together. One reports, and the others do so only if the job is still running
    after a delay. `on_all_ranks` means that every rank probably has the same error.
    """
    global _is_exiting
    _is_exiting = True
    _flush_output()
    # Rank 0 reports at once. Any other rank may be the only one with this error, so it reports
    # too, after a delay that grows with its rank and is longer if rank 0 probably has the error.
    delay = (10 if on_all_ranks else 2) * _GRACE_SECONDS + math.log2(rank) if rank else 0.0
    try:
        if not rank:
            report()
        pending_report = ""
        if rank and not launcher.mpi_is_running():
            # If MPI does not start in time, another process must print the report.
            with contextlib.redirect_stderr(io.StringIO()) as text:
                report()
            pending_report = text.getvalue()
            report = functools.partial(print, pending_report, end="", file=sys.stderr)
        if not _has_mpi_ended():
            if not _join_other_ranks(delay + _START_SECONDS, pending_report):
                if rank:
                    report()
                return
            outcome = _exit_barrier(crashed=True, timeout=max(delay, 2 * _GRACE_SECONDS))
            if outcome.all_exiting:
                if rank and outcome.should_report:
                    report()
                return
            delay = 0.0 if outcome.should_report else 3 * _GRACE_SECONDS
        if rank:
            time.sleep(delay)
            report()
    except BaseException as error:
        _print_error(f"rank {rank} could not coordinate its exit with the other ranks: {error!r}")
    _abort()


def _join_other_ranks(timeout: float, report: str | None = None) -> bool:
    """Starts MPI if necessary. Returns False if it cannot connect this rank to any other.

    No rank is then waiting for this one, which is free to exit. See `mpi_start.watched` for the
    arguments.
    """
    try:
        with mpi_start.watched(timeout, report):
            _start_mpi()
    except Exception:
        # Either there is no MPI library, or it does not belong to the launcher.
        if launcher.mpi_is_running() and sys.modules["mpi4py.MPI"].COMM_WORLD.size > 1:
            raise
        return False
    return True


def _is_rank() -> bool:
    """Returns whether the other ranks may wait for this process.

    MPI starts only once in a task. Until this process starts it, it is left to any Python program
    that ran this one.
    """
    if launcher.is_child():
        return False
    return "mpi4py.MPI" in sys.modules or not processes.has_python_ancestor()


def _has_mpi_ended() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_finalized()


def _print_error(message: str) -> None:
    sys.stderr.write(f"mrgraph: {message}\n")


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):  # The program may have closed the stream.
            stream.flush()


def _abort() -> NoReturn:
    """Ends this process, and the whole job if MPI is running."""
    try:
        _flush_output()
        if launcher.mpi_is_running():
            time.sleep(_GRACE_SECONDS)
            death_watchdog.stop()
            sys.modules["mpi4py.MPI"].COMM_WORLD.Abort(1)
    finally:
        os._exit(1)
