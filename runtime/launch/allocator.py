"""Tunes glibc's malloc for batch processing, but only in processes that mrgraph owns.

By default, glibc returns each batch's memory to the system, and the next batch faults it in again.
Tuning prevents that, but it affects the whole process and cannot be undone. It would therefore
change the memory use of a simulation or a notebook that only calls mrgraph.
"""

import sys

from mrgraph.runtime.launch import launcher

_is_decided = False


def tune_malloc_if_owned(*, entry_point: bool = False) -> None:
    """Tunes malloc if mrgraph owns this process. Call it before mrgraph imports mpi4py.

    mrgraph owns the processes that run its own main functions, which pass `entry_point`: the
    `mrgraph` command and the ranks of `Context(ranks=)`. It also owns a script that a launcher
    started, even on one rank, if the script has not loaded MPI itself by the time of the first
    call. A program that passes `Context(comm=)` has always done so.
    """
    global _is_decided
    if entry_point or (not _is_decided and _is_launched_script() and not _is_mpi_loaded()):
        from mrgraph._kernels import heap  # `mrgraph --help` should not load the kernels.

        heap.tune()
    _is_decided = True


def _is_launched_script() -> bool:
    # A notebook kernel inherits the launcher's variables if srun started its server.
    if launcher.is_child() or "ipykernel" in sys.modules:
        return False
    return launcher.task_launch() is not None


def _is_mpi_loaded() -> bool:
    """Returns whether MPI is loaded, by mpi4py or as a shared library of C or Fortran code."""
    if "mpi4py.MPI" in sys.modules:
        return True
    try:
        with open("/proc/self/maps", "rb") as mappings:
            return b"/libmpi" in mappings.read()
    except OSError:
        return False
