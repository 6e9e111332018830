"""Builds the mpiexec command that starts ranks, for `Context(ranks=)` and the command line."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence

from mrgraph.errors import MrgraphError
from mrgraph.runtime.launch.launcher import RANK_PID_VARIABLE

# By default, Open MPI refuses to start more ranks than there are cores, and binds the ranks of
# every job to the same cores.
_OPEN_MPI_DEFAULTS = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}

# These variables keep the ranks on this host, even inside a batch allocation. They also make the
# ranks communicate through shared memory, so that no rank listens on a network port.
SINGLE_HOST_DEFAULTS = {
    "HYDRA_LAUNCHER": "fork",
    "HYDRA_RMK": "user",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "PRTE_MCA_ras": "^slurm,pbs,lsf,gridengine",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_btl": "^tcp,ofi,uct,usnic,openib",
}


def python_on_ranks(
    ranks: int, arguments: Sequence[str], defaults: Mapping[str, str] = {}
) -> tuple[list[str], dict[str, str]]:
    """Returns the command and the environment that run `python ARGUMENTS` on `ranks` ranks.

    `defaults` holds environment variables, which this process's own environment overrides.
    """
    # mpi4py prefers an MPI library in this Python environment, so its launcher is preferred too.
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    mpiexec = shutil.which("mpiexec", path=search_path)
    if mpiexec is None:
        raise MrgraphError(
            "starting ranks needs mpiexec, which is not on the PATH; load the cluster's MPI, or"
            " run: pip install 'mrgraph[mpich]'"
        )
    command = [mpiexec, "-n", str(ranks), sys.executable, *arguments]
    # With one seed, `hash` gives text the same value on all ranks.
    seed = {"PYTHONHASHSEED": str(int.from_bytes(os.urandom(4)))}
    environment = {**_OPEN_MPI_DEFAULTS, **seed, **defaults, **os.environ}
    environment.pop(RANK_PID_VARIABLE, None)
    return command, environment
