"""A script that ends the job if its parent, a rank, waits in vain for MPI to start.

    python start_watchdog.py RANK_PID RANK DAEMON_PID TASK_COUNT TIMEOUT SLURM_STEP

The rank kills the script once MPI has started. It runs without site-packages, so it can import only
the standard library.
"""

import contextlib
import os
import signal
import sys
import time

_POLL_SECONDS = 0.5
# The rank delays the script's start by this many seconds.
DELAY_SECONDS = 2
_REPORT_VARIABLE = "_MRGRAPH_REPORT"
# Linux limits a variable to 128 KB, and a character takes up to 4 bytes.
_MAX_REPORT_CHARACTERS = 30_000


def report_variable(report: str | None) -> dict[str, str]:
    """Returns the environment variable that makes the script print `report`, not its own reason."""
    if report is None:
        return {}
    printable = report[-_MAX_REPORT_CHARACTERS:].replace("\0", "").encode(errors="replace")
    return {_REPORT_VARIABLE: os.fsdecode(printable)}


def has_lost_task(daemon_pid: int, task_count: int) -> bool:
    """Returns whether the launcher's daemon has fewer live children than it has tasks."""
    count = _count_children(daemon_pid)
    if not 0 < count < task_count:
        return False
    time.sleep(2 * _POLL_SECONDS)  # The daemon may still be starting them.
    return _count_children(daemon_pid) <= count


def watch(pid: int, rank: int, daemon_pid: int, task_count: int, timeout: float, step: str) -> None:
    """Returns when the rank has died, or after ending the job."""
    deadline = time.monotonic() + timeout - DELAY_SECONDS
    while os.getppid() == pid:
        if has_lost_task(daemon_pid, task_count):
            reason = "cannot start MPI, because another rank on its host has already exited"
        elif time.monotonic() > deadline:
            reason = (
                f"waited over {timeout:g} s for all ranks to start MPI. Look for an earlier error"
                " from another rank. If the others are only slow, raise the timeout setting"
            )
        else:
            time.sleep(_POLL_SECONDS)
            continue
        if os.getppid() == pid:
            _end_job(
                pid, step, os.environ.get(_REPORT_VARIABLE, f"mrgraph: rank {rank} {reason}\n")
            )
        return


def _end_job(pid: int, slurm_step: str, report: str) -> None:
    """Kills the rank. Launchers then end the job, except for srun, whose step is cancelled."""
    with contextlib.suppress(OSError):
        print(report, end="", file=sys.stderr, flush=True)
    time.sleep(_POLL_SECONDS)  # The launcher must forward the report first.
    if slurm_step:
        os.spawnlp(os.P_WAIT, "scancel", "scancel", "--quiet", slurm_step)
    if os.getppid() == pid:
        os.kill(pid, signal.SIGKILL)


def _count_children(pid: int) -> int:
    """Returns the number of a process's children that have not exited, or 0 if it is unknown."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
        children = " ".join(_read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
        states = [
            _read(f"/proc/{child}/stat").rpartition(") ")[2][:1] for child in children.split()
        ]
    except OSError:
        return 0
    return len(states) - states.count("Z")


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


if __name__ == "__main__":
    pid, rank, daemon_pid, task_count = map(int, sys.argv[1:5])
    watch(pid, rank, daemon_pid, task_count, float(sys.argv[5]), sys.argv[6])
