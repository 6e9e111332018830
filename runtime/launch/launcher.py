"""Detects from the environment whether a launcher started this process, without starting MPI.

Every `import mrgraph` loads this module, so it must stay cheap to import.
"""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

# This variable holds a rank's process id. A rank's child processes inherit it along with the
# launcher's variables, which tells them that they are not ranks themselves.
RANK_PID_VARIABLE = "_MRGRAPH_RANK_PID"
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Slurm's batch, extern and interactive shells are not ranks. Their job step ids are either
# negative or at least this large.
_FIRST_SPECIAL_SLURM_STEP = 0xFFFFFFF0
_pid_at_import = os.getpid()


class Launch(NamedTuple):
    """The launcher's name, this process's rank, and the job's size if the launcher gives it."""

    launcher: str
    rank: int
    size: int | None


def read_launch(env: Mapping[str, str]) -> Launch | None:
    """Returns the launch that the environment variables describe, or None if there is none.

    The innermost launcher is checked first, because mpiexec may itself run inside a Slurm job step.
    """
    if "OMPI_COMM_WORLD_SIZE" in env:
        rank, size = env.get("OMPI_COMM_WORLD_RANK", 0), env["OMPI_COMM_WORLD_SIZE"]
        return Launch("Open MPI's mpiexec", int(rank), int(size))
    if "PMI_SIZE" in env:
        rank, size = env.get("PMI_RANK", 0), env["PMI_SIZE"]
        return Launch("a PMI launcher (MPICH's mpiexec, or srun)", int(rank), int(size))
    if "PMI_PORT" in env:
        return Launch("a PMI launcher", int(env.get("PMI_ID", 0)), None)
    if "SLURM_STEP_NUM_TASKS" in env and "SLURM_PROCID" in env:
        step = int(env.get("SLURM_STEP_ID", -1))
        if 0 <= step < _FIRST_SPECIAL_SLURM_STEP and "SLURM_PTY_PORT" not in env:
            return Launch("srun", int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]))
        return None
    if "PMIX_RANK" in env:
        return Launch("a PMIx launcher", int(env["PMIX_RANK"]), None)
    return None


def is_child() -> bool:
    """Returns whether this process was forked after `import mrgraph`, or started by a rank."""
    pid = str(_pid_at_import)
    return os.getpid() != _pid_at_import or os.environ.get(RANK_PID_VARIABLE, pid) != pid


def current_launch() -> Launch | None:
    """Returns how this process was launched, or None if it cannot be one of several ranks."""
    launch = read_launch(os.environ)
    return None if launch is None or launch.size == 1 or is_child() else launch


def mpi_is_running() -> bool:
    """Returns whether mpi4py is loaded, with MPI initialized and not yet finalized."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()


def prepare_process() -> None:
    """Marks a launched process as a rank and sets its defaults. Does nothing in other processes."""
    if read_launch(os.environ) and not is_child():
        os.environ[RANK_PID_VARIABLE] = str(_pid_at_import)
        # UCX queues a record of each unmapped memory region, and by default never limits the queue.
        os.environ.setdefault("UCX_RCACHE_MAX_UNRELEASED", "64M")
        limit_threads()


def limit_threads() -> None:
    """Limits BLAS and OpenMP to one thread per rank, unless the user has set a thread count."""
    if any(os.environ.get(name) for name in THREAD_VARIABLES):
        return
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    if "numpy" in sys.modules:  # NumPy's BLAS has already read the variables.
        import threadpoolctl  # It is slow to import, and only this case needs it.

        threadpoolctl.threadpool_limits(1)
