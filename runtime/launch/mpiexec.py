"""The command that starts ranks on this host."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence

from mrgraph.errors import MrgraphError
from mrgraph.runtime.launch.launcher import RANK_MARK

# Open MPI refuses more ranks than cores, and would bind the ranks of all jobs to the same cores.
_OPEN_MPI_DEFAULTS = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}


# Even inside a batch allocation; and through shared memory, so that ranks listen on no port.
ON_THIS_HOST = {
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
    """The command and the environment that run `python ARGUMENTS` on that many ranks."""
    # mpi4py prefers a library in this Python's environment, so that one's launcher comes first.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    mpiexec = shutil.which("mpiexec", path=folders)
    if mpiexec is None:
        raise MrgraphError(
            "starting ranks needs mpiexec, which is not on the PATH; load the cluster's MPI, or"
            " run: pip install 'mrgraph[mpich]'"
        )
    command = [mpiexec, "-n", str(ranks), sys.executable, *arguments]
    environment = {**_OPEN_MPI_DEFAULTS, **defaults, **os.environ}
    environment.pop(RANK_MARK, None)
    return command, environment
