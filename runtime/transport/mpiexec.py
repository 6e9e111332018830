"""The command that starts ranks on this host."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence

from mrgraph.errors import MrgraphError

# Open MPI refuses more ranks than cores, and would bind the ranks of all jobs to the same cores.
_OPEN_MPI_DEFAULTS = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}


def python_on_ranks(ranks: int, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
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
    return command, _OPEN_MPI_DEFAULTS | dict(os.environ)
