"""Installs a launched rank's exit hooks during `import mrgraph`, without starting MPI.

A rank that crashes before its first collective call must still end the job. Importing `groups`
imports mpi4py and starts MPI, so the hooks put off that import until they run.
"""

from mrgraph.runtime.launch import ending


def install_exit_hooks(rank: int) -> None:
    """Makes a crash or an early exit of this rank end the whole job."""
    ending.install_hooks(rank, _start_mpi, _exit_barrier)


def _start_mpi() -> None:
    from mrgraph.runtime.transport import groups

    groups.world_group()


def _exit_barrier(*, crashed: bool, timeout: float, finalizing: bool = False) -> ending.ExitOutcome:
    from mrgraph.runtime.transport import groups

    return groups.exit_barrier(crashed=crashed, timeout=timeout, finalizing=finalizing)
