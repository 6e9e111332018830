"""Ends the job if this rank dies without running its exit hooks, where the launcher would not.

That happens when a rank is killed, crashes in compiled code or calls `os._exit`. Unless it uses
PMIx, srun then lets the other ranks wait until the time limit. MPICH's mpiexec stops the ranks on
the same host, but may leave those on other hosts, and may report success if the rank's status is 0.
"""

import contextlib
import os

from mrgraph.runtime.launch import background, processes

# Slurm kills the script soon after the host's last task has died, so it must act at once.
_CANCEL_STEP = 'echo "$1" >&2; exec scancel --quiet "$2"'
# MPI_Abort sends mpiexec the same request. The first pause lets mpiexec forward the message, and
# the second lets it act before the connection closes.
_SEND_ABORT = 'echo "$1" >&2; sleep 0.5; echo cmd=abort exitcode=1; sleep 5'
# On a single host, mpiexec itself reports a status other than 0, and names any signal. A process's
# status is the last field of this file until its parent has waited for it.
_EXIT_UNLESS_STATUS_IS_0 = 'read -r stat 2>&- </proc/$PPID/stat; [[ $stat == *" 0" ]] || exit'

_running = contextlib.ExitStack()


def start(rank: int, size: int) -> None:
    """Starts watching this rank, which has just joined a job of `size` ranks."""
    daemon = processes.ancestors().daemon
    message = f"mrgraph: rank {rank} died: it was killed, crashed, or called os._exit"
    if (step := processes.slurm_step()) and "PMIX_RANK" not in os.environ:
        _running.enter_context(background.on_death(_CANCEL_STEP, [message, step]))
    elif daemon and daemon.name == processes.HYDRA_DAEMON and "PMI_FD" in os.environ:
        is_one_host = int(os.environ.get("MPI_LOCALNRANKS", 0)) >= size
        script = f"{_EXIT_UNLESS_STATUS_IS_0}; {_SEND_ABORT}" if is_one_host else _SEND_ABORT
        connection = int(os.environ["PMI_FD"])
        _running.enter_context(background.on_death(script, [message], stdout=connection))


def stop() -> None:
    """Stops watching, because no rank will wait for this one again."""
    _running.close()
