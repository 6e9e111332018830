"""Keeps a rank from waiting forever in MPI_Init.

MPI_Init waits for every rank, and most launchers do not end the job if a rank exits before calling
it. A rank that fails before it imports mrgraph does just that. The call holds the GIL, so it takes
another process to watch it: see `start_watchdog.py`.
"""

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Mapping

from mrgraph.runtime.launch import (
    background,
    launcher,
    processes,
    segment_folder,
    signals,
    start_watchdog,
)

# MPI usually starts before this wait is over, and then Python is never started.
_WAIT_THEN_RUN = f'read -t {start_watchdog.DELAY_SECONDS}; exec "$@"'
# Nothing tells a rank that those on another host have ended, so it cannot wait for them forever.
# This is twice what Slurm's PMIx plugin allows by default.
OTHER_HOSTS_SECONDS = 600.0
_UCX_HOOK_MODE = "UCX_MEM_MMAP_HOOK_MODE"


@contextlib.contextmanager
def watched(timeout: float | None, report: str | None = None) -> Iterator[None]:
    """Ends the job if a rank on this host ends during the block, or if `timeout` seconds pass.

    The block starts MPI. `report` is printed in place of the reason for ending the job.
    """
    launch = launcher.current_launch()
    if launch is None or launcher.mpi_is_running():
        yield
        return
    daemon_pid, task_count = _daemon_and_task_count()
    # Open MPI's mpiexec ends such a job itself.
    if task_count != launch.size and "OMPI_COMM_WORLD_SIZE" not in os.environ:
        timeout = timeout or OTHER_HOSTS_SECONDS
    step = processes.slurm_step()
    arguments = (os.getpid(), launch.rank, daemon_pid, task_count, timeout or math.inf, step)
    command = [sys.executable, "-I", "-S", start_watchdog.__file__, *map(str, arguments)]
    with (
        background.shell(_WAIT_THEN_RUN, command, env=start_watchdog.report_variable(report)),
        signals.discarding_new_handlers(),
        _with_variables(_without_needless_memory_hooks(launch) | segment_folder.create()),
    ):
        yield


@contextlib.contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets new environment variables for the block only, so that no later child inherits them."""
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]


def _without_needless_memory_hooks(launch: launcher.Launch) -> dict[str, str]:
    """Returns the variable that keeps UCX from hooking `mmap` in an MPICH job on one host.

    Each hook takes 5 ms to install. They serve UCX's cache of the memory that is registered with a
    network card, and without them UCX has no such cache. Open MPI warns if they are missing.
    """
    is_on_one_host = os.environ.get("MPI_LOCALNRANKS") == str(launch.size)
    if not is_on_one_host or "OMPI_COMM_WORLD_SIZE" in os.environ or _UCX_HOOK_MODE in os.environ:
        return {}
    return {_UCX_HOOK_MODE: "none"}


def may_be_skipped() -> bool:
    """Returns whether a script that never needed MPI should exit without starting it.

    MPI starts only once in a task, so it is left to the next command of a shell script. In a job
    on one host, any rank that waits for this one notices its exit.
    """
    launch = launcher.current_launch()
    if launch is None or launcher.mpi_is_running():
        return False
    has_shell = any(process.is_shell for process in processes.ancestors().in_task)
    return has_shell or _daemon_and_task_count()[1] == launch.size


def is_impossible() -> bool:
    """Returns whether MPI has not started and never can, because a rank on this host has ended."""
    return not launcher.mpi_is_running() and start_watchdog.has_lost_task(*_daemon_and_task_count())


def _daemon_and_task_count() -> tuple[int, int]:
    """Returns the daemon's process id and the number of tasks it started, or zeros if unknown."""
    daemon = processes.ancestors().daemon
    if daemon is None:
        return 0, 0
    if daemon.name.startswith(processes.SLURM_DAEMON):
        return daemon.pid, len(os.environ.get("SLURM_GTIDS", "").split(","))
    is_hydra = daemon.name == processes.HYDRA_DAEMON
    variable = "MPI_LOCALNRANKS" if is_hydra else "OMPI_COMM_WORLD_LOCAL_SIZE"
    return daemon.pid, int(os.environ.get(variable, 0))
