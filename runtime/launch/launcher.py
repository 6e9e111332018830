"""Whether this process is a rank of a job, told from its environment without starting MPI."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

# Holds a rank's process id. Its children inherit the launcher's variables, and this one too.
RANK_MARK = "_MRGRAPH_RANK_PID"
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Slurm numbers its batch, extern and interactive shells from here up, or below zero.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0
_importer = os.getpid()


class Launch(NamedTuple):
    launcher: str
    rank: int
    size: int | None


def read_launch(env: Mapping[str, str]) -> Launch | None:
    """The innermost launcher comes first: mpiexec may itself run inside a Slurm step."""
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
        if 0 <= step < _FIRST_SPECIAL_STEP and "SLURM_PTY_PORT" not in env:
            return Launch("srun", int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]))
        return None
    if "PMIX_RANK" in env:
        return Launch("a PMIx launcher", int(env["PMIX_RANK"]), None)
    return None


def is_child() -> bool:
    """Whether this process was forked after the import, or was started by a rank."""
    return os.getpid() != _importer or os.environ.get(RANK_MARK, str(_importer)) != str(_importer)


def current_launch() -> Launch | None:
    """How this process was launched, if it may be one of several ranks."""
    launch = read_launch(os.environ)
    return None if launch is None or launch.size == 1 or is_child() else launch


def mpi_is_running() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()


def watch_process() -> None:
    """Under a launcher, makes this process a rank whose crash or early exit ends the job."""
    if read_launch(os.environ) and not is_child():
        os.environ[RANK_MARK] = str(_importer)
        # UCX lists each piece of memory that goes back to the system, and by default keeps all.
        os.environ.setdefault("UCX_RCACHE_MAX_UNRELEASED", "64M")
        limit_threads()
    if launch := current_launch():
        from mrgraph.runtime.launch import ending

        ending.install_hooks(launch.rank)


def limit_threads() -> None:
    """One BLAS and OpenMP thread a rank, unless the user has set a number."""
    if any(os.environ.get(name) for name in THREAD_VARIABLES):
        return
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    if "numpy" in sys.modules:  # Its BLAS has read the variables already.
        import threadpoolctl

        threadpoolctl.threadpool_limits(1)
