"""Ends the job if this rank dies without running its exit hooks, where the launcher would not.

That happens when a rank is killed, crashes in compiled code or calls `os._exit`. Unless it uses
PMIx, srun then lets the other ranks wait until the time limit. MPICH's mpiexec stops the ranks on
the same host, but may leave those on other hosts.
"""

import contextlib
import os

from mrgraph.runtime.launch import background, processes

# Slurm kills the script soon after the host's last task has died, so it must act at once.
_CANCEL_STEP = 'read; echo "$1" >&2; exec scancel --quiet "$2"'
# MPI_Abort sends mpiexec the same request. The first pause lets mpiexec forward the message, and
# the second lets it act before the connection closes.
_SEND_ABORT = 'read; echo "$1" >&2; sleep 0.5; echo cmd=abort exitcode=1; sleep 5'

_running = contextlib.ExitStack()


def start(rank: int, size: int) -> None:
    """Starts watching this rank, which has just joined a job of `size` ranks."""
    daemon = processes.ancestors().daemon
    message = f"mrgraph: rank {rank} died: it was killed, crashed, or called os._exit"
    if (step := processes.slurm_step()) and "PMIX_RANK" not in os.environ:
        _running.enter_context(background.shell(_CANCEL_STEP, [message, step]))
    elif daemon and daemon.name == processes.HYDRA_DAEMON:
        connection = os.environ.get("PMI_FD")
        if connection and int(os.environ.get("MPI_LOCALNRANKS", 0)) < size:
            _running.enter_context(background.shell(_SEND_ABORT, [message], stdout=int(connection)))


def stop() -> None:
    """Stops watching, because no rank will wait for this one again."""
    _running.close()
