"""Reads from /proc what a launcher's variables do not say about this process.

A *task* is one of the processes that a launcher starts. All its descendants inherit its variables,
so those alone cannot tell a task from a command typed in a shell, or from a rank's child. Where
/proc is missing or unreadable, these functions find no other process.
"""

import functools
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# Together, these variables tell one task from another, and from the launcher that started it.
_TASK_VARIABLES = (
    "ALPS_APP_ID",
    "ALPS_APP_PE",
    "FLUX_JOB_ID",
    "FLUX_TASK_RANK",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PALS_APID",
    "PALS_RANKID",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "PMI_FD",
    "PMI_PORT",
    "PMI_RANK",
    "PMI_SIZE",
    "SLURM_JOB_ID",
    "SLURM_PROCID",
    "SLURM_STEP_ID",
)
HYDRA_DAEMON, SLURM_DAEMON = "hydra_pmi_proxy", "slurmstepd"
OPEN_MPI_DAEMONS = ("prterun", "prted", "orterun", "orted")
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "csh", "tcsh", "fish"}
_SHELL_OPTIONS_WITH_VALUE = {"-o", "+o", "-O", "+O", "--rcfile", "--init-file"}


class Process(NamedTuple):
    """A process on this host."""

    pid: int
    parent: int
    # The name of the program, cut to 15 characters.
    name: str
    has_terminal: bool
    arguments: list[str]

    @property
    def is_daemon(self) -> bool:
        """Whether this is the part of a known launcher that starts the tasks on a host."""
        return self.name.startswith((HYDRA_DAEMON, SLURM_DAEMON, *OPEN_MPI_DAEMONS))

    @property
    def is_shell(self) -> bool:
        # The name of a login shell starts with a hyphen.
        return os.path.basename(self.arguments[0]).lstrip("-") in _SHELLS


class Ancestors(NamedTuple):
    """This process's ancestors within its task, nearest first, and the daemon that started it."""

    in_task: list[Process]
    daemon: Process | None


def task_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Returns those of the environment's variables that identify a task."""
    return {name: env[name] for name in _TASK_VARIABLES if name in env}


@functools.cache
def ancestors() -> Ancestors:
    """Returns the ancestors as they were at the first call, which `import mrgraph` makes."""
    in_task: list[Process] = []
    process = _process(os.getppid())
    while process and not process.is_daemon and _is_in_task(process.pid):
        in_task.append(process)
        process = _process(process.parent)
    return Ancestors(in_task, process if process and process.is_daemon else None)


@functools.cache
def is_in_slurm_shell() -> bool:
    """Returns whether the task is a batch script or an interactive shell, which runs only once.

    `srun --pty bash` has the variables of task 0 of its step. So does a batch script that was
    submitted from a step, because sbatch passes them on.
    """
    in_task, daemon = ancestors()
    # The daemon's title is, for example, "slurmstepd: [7.batch]". Some sites hide it from users.
    if daemon and " ".join(daemon.arguments).strip().endswith((".batch]", ".interactive]")):
        return True
    # A command that has detached itself from the shell is no longer its descendant.
    task_pid = int(os.environ.get("SLURM_TASK_PID", 0))
    if _is_in_task(task_pid) and (task := _process(task_pid)):
        in_task = [*in_task, task]
    return any(
        any(argument.endswith("/slurm_script") for argument in process.arguments)
        or ("SLURM_PTY_PORT" in os.environ and _is_interactive_shell(process, task_pid))
        for process in in_task
    )


def slurm_step() -> str:
    """Returns the name by which scancel knows this task's step, or "" if srun did not start it."""
    daemon = ancestors().daemon
    if daemon is None or not daemon.name.startswith(SLURM_DAEMON):
        return ""
    return ".".join(os.environ.get(name, "") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))


def has_python_ancestor() -> bool:
    """Returns whether another Python program in this task started this one."""
    return any(
        os.path.basename(process.arguments[0]).startswith("python")
        for process in ancestors().in_task
    )


def has_mpi_ancestor() -> bool:
    """Returns whether an ancestor in this task has loaded mpi4py, and so is the rank."""
    return any("/mpi4py/MPI." in _read(process.pid, "maps") for process in ancestors().in_task)


def has_other_task(job_variable: str, rank_variable: str) -> bool:
    """Returns whether a process on this host has the same job as this one, but another rank."""
    job, rank = os.environ.get(job_variable), os.environ.get(rank_variable)
    return job is not None and any(
        env.get(job_variable) == job and env.get(rank_variable, rank) != rank
        for env in map(_environment, _all_pids())
    )


def _is_interactive_shell(process: Process, task_pid: int) -> bool:
    """Returns whether a process is a shell for typed commands, not a wrapper around one command."""
    if not process.is_shell:
        return False
    arguments, letters = filter(None, process.arguments[1:]), ""
    for argument in arguments:
        if argument in _SHELL_OPTIONS_WITH_VALUE:
            next(arguments, None)
        elif not argument.startswith(("-", "+")):
            # The shell has a command or a script. If srun gave it that, every task has the same.
            return "i" in letters and process.has_terminal and process.pid != task_pid
        elif not argument.startswith("--"):
            letters += argument
    return "i" in letters or process.has_terminal


def _is_in_task(pid: int) -> bool:
    return task_variables(_environment(pid)) == task_variables(os.environ)


def _process(pid: int) -> Process | None:
    name, _, rest = _read(pid, "stat").partition("(")[2].rpartition(")")
    if not rest:
        return None
    _, parent, _, _, terminal = rest.split()[:5]
    return Process(pid, int(parent), name, terminal != "0", _read(pid, "cmdline").split("\0"))


def _environment(pid: int) -> dict[str, str]:
    """Returns the variables that a process was started with."""
    return dict(entry.partition("=")[::2] for entry in _read(pid, "environ").split("\0"))


def _all_pids() -> Iterator[int]:
    return map(int, filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()))


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:  # The process has ended, or belongs to another user.
        return ""
