"""Detects whether a launcher started this process, without starting MPI.

Every `import mrgraph` loads this module, so it must stay cheap to import.
"""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from mrgraph.runtime.launch import processes

# This variable holds a rank's process id. A rank's child processes inherit it along with the
# launcher's variables, which tells them that they are not ranks themselves.
RANK_PID_VARIABLE = "_MRGRAPH_RANK_PID"
# This one describes the rank's task, so that the ranks of a job that it launches can differ.
_RANK_TASK_VARIABLE = "_MRGRAPH_RANK_TASK"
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
# The header of the PALS application file has the number of tasks here, in versions 1 to 5.
_PALS_SIZE_OFFSET = 80
# These name the job and the rank under the launchers that may give no size.
_JOB_AND_RANK_VARIABLES = (
    ("PALS_APID", "PALS_RANKID"),
    ("ALPS_APP_ID", "ALPS_APP_PE"),
    ("PMIX_NAMESPACE", "PMIX_RANK"),
    ("PMI_PORT", "PMI_ID"),
)

_pid_at_import = os.getpid()
_was_started_by_rank = False
_has_seen_other_task = False


class Launch(NamedTuple):
    """The launcher's name, this process's rank, and the job's size if the launcher gives it."""

    launcher: str
    rank: int
    size: int | None


def read_launch(env: Mapping[str, str]) -> Launch | None:
    """Returns the launch that the environment variables describe, or None if there is none.

    The innermost launcher is checked first, because mpiexec may itself run inside a Slurm job step.
    """
    env = {name: value for name, value in env.items() if value}
    step = _read_slurm_step(env)
    if "OMPI_COMM_WORLD_SIZE" in env:
        rank, size = env.get("OMPI_COMM_WORLD_RANK", 0), env["OMPI_COMM_WORLD_SIZE"]
        return Launch("Open MPI's mpiexec", int(rank), int(size))
    if "MV2_COMM_WORLD_SIZE" in env:
        rank, size = env.get("MV2_COMM_WORLD_RANK", 0), env["MV2_COMM_WORLD_SIZE"]
        return Launch("MVAPICH's launcher", int(rank), int(size))
    flux = None
    if "FLUX_JOB_SIZE" in env and "FLUX_TASK_RANK" in env:
        flux = Launch("Flux", int(env["FLUX_TASK_RANK"]), int(env["FLUX_JOB_SIZE"]))
    if "PMI_SIZE" in env:
        # srun sets PMI_JOBID with the size. A later step inherits both if it does not use PMI-2.
        is_from_srun = "PMI_JOBID" in env and "MPI_LOCALNRANKS" not in env and not flux
        if step and is_from_srun and env["PMI_SIZE"] == "1":
            return step
        rank, size = env.get("PMI_RANK", 0), env["PMI_SIZE"]
        return Launch("a PMI launcher (MPICH's mpiexec, srun or Flux)", int(rank), int(size))
    if "PMI_PORT" in env:
        return Launch("a PMI launcher", int(env.get("PMI_ID", 0)), None)
    # Flux may run inside a step. On Cray systems, srun sets the variables of PALS or ALPS too.
    if flux or step:
        return flux or step
    if "PALS_RANKID" in env:
        return Launch("PALS", int(env["PALS_RANKID"]), _read_pals_size(env))
    if "ALPS_APP_PE" in env:
        return Launch("ALPS", int(env["ALPS_APP_PE"]), None)
    if "PMIX_RANK" in env and "SLURM_STEP_NUM_TASKS" not in env:
        return Launch("a PMIx launcher", int(env["PMIX_RANK"]), None)
    return None


def _read_slurm_step(env: Mapping[str, str]) -> Launch | None:
    if "SLURM_STEP_NUM_TASKS" not in env or "SLURM_PROCID" not in env:
        return None
    if not 0 <= int(env.get("SLURM_STEP_ID", -1)) < _FIRST_SPECIAL_SLURM_STEP:
        return None
    return Launch("srun", int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_TASKS"]))


def _read_pals_size(env: Mapping[str, str]) -> int | None:
    """Returns the job's size, which PALS gives in no variable but in its application file."""
    try:
        with open(env.get("PALS_APINFO", ""), "rb") as file:
            file.seek(_PALS_SIZE_OFFSET)
            return int.from_bytes(file.read(4), sys.byteorder) or None
    except OSError:
        return None


def task_launch() -> Launch | None:
    """Returns the launch of the task that this process belongs to, even if it is the only task."""
    launch = read_launch(os.environ)
    if launch and not launch.rank and os.environ.get("SLURM_PROCID") == "0":
        return None if processes.is_in_slurm_shell() else launch
    return launch


def is_child() -> bool:
    """Returns whether this process was forked after `import mrgraph`, or started by a rank."""
    return os.getpid() != _pid_at_import or _was_started_by_rank


def current_launch() -> Launch | None:
    """Returns how this process was launched, or None if it cannot be one of several ranks."""
    launch = task_launch()
    return None if launch is None or launch.size == 1 or is_child() else launch


def has_other_tasks(launch: Launch) -> bool:
    """Returns whether the launcher is known to have started more than one task.

    Task 0 of a launcher that gives no size looks for the others on its host. The answer is kept,
    because they may end first.
    """
    global _has_seen_other_task
    if launch.rank or launch.size:
        return launch.size != 1
    _has_seen_other_task = (
        _has_seen_other_task
        or int(os.environ.get("PALS_LOCAL_SIZE", 1)) > 1
        or any(processes.has_other_task(*names) for names in _JOB_AND_RANK_VARIABLES)
    )
    return _has_seen_other_task


def mpi_is_running() -> bool:
    """Returns whether mpi4py is loaded, with MPI initialized and not yet finalized."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()


def prepare_process() -> None:
    """Marks a launched process as a rank and sets its defaults. Does nothing in other processes."""
    global _was_started_by_rank
    launch = task_launch()
    if launch is None:
        _was_started_by_rank = _has_inherited_mark()
        return
    task = _describe_task(launch)
    if _has_inherited_mark(task) or _is_pool_worker() or processes.has_mpi_ancestor():
        _was_started_by_rank = True
        return
    os.environ[RANK_PID_VARIABLE] = str(_pid_at_import)
    os.environ[_RANK_TASK_VARIABLE] = " ".join(map("=".join, task.items()))
    # UCX queues a record of each unmapped memory region, and by default never limits the queue.
    os.environ.setdefault("UCX_RCACHE_MAX_UNRELEASED", "64M")
    limit_threads()
    has_other_tasks(launch)


def _describe_task(launch: Launch) -> dict[str, str]:
    """Returns what is known of this task. Any launcher that it runs will change some of it."""
    task = processes.task_variables(os.environ)
    if launch.size:
        task["size"] = str(launch.size)
    if daemon := processes.ancestors().daemon:
        task["daemon"] = str(daemon.pid)
    return task


def _has_inherited_mark(task: Mapping[str, str] = {}) -> bool:
    """Returns whether a rank started this process, other than through a launcher of its own."""
    if os.environ.get(RANK_PID_VARIABLE, str(_pid_at_import)) == str(_pid_at_import):
        return False
    marked = (entry.partition("=") for entry in os.environ.get(_RANK_TASK_VARIABLE, "").split())
    return all(task.get(name, value) == value for name, _, value in marked)


def _is_pool_worker() -> bool:
    """Returns whether this is a worker of a process pool, whose owner may not have left a mark."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None or multiprocessing.parent_process() is None:
        return False
    return multiprocessing.current_process().daemon or "concurrent.futures.process" in sys.modules


def limit_threads() -> None:
    """Limits BLAS and OpenMP to one thread per rank, unless the user has set a thread count."""
    if any(os.environ.get(name) for name in THREAD_VARIABLES):
        return
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    if "numpy" in sys.modules:  # NumPy's BLAS has already read the variables.
        import threadpoolctl  # It is slow to import, and only this case needs it.

        threadpoolctl.threadpool_limits(1)
