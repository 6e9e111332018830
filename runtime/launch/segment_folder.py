"""Gives each rank a folder of its own for Open MPI's shared-memory segment.

Open MPI names a segment's file after a 16-bit hash of the job's name, and opens that file even if
it exists. Two jobs of one user on one host can therefore overwrite each other's messages. The name
holds the launcher's process id, so in containers it is often the same. A rank tells the others the
path of its file, and so the ranks need not agree on a folder.
"""

import contextlib
import functools
import os

from mrgraph.runtime.launch import background

# The second is the name in Open MPI 4.
_VARIABLES = ("OMPI_MCA_btl_sm_backing_directory", "OMPI_MCA_btl_vader_backing_directory")


@functools.cache
def create() -> dict[str, str]:
    """Creates a folder that lasts as long as this process, and returns the variables that name it.

    It returns none if the user has chosen a folder, or if it cannot start a shell or use /dev/shm.
    """
    # Open MPI joins a job through PMIx, both under its own mpiexec and under srun.
    if "PMIX_RANK" in os.environ and os.environ.keys().isdisjoint(_VARIABLES):
        folder = f"/dev/shm/mrgraph-{os.urandom(8).hex()}"
        with contextlib.suppress(OSError):
            background.after_exit('command -p rm -rf -- "$1"', [folder])
            os.mkdir(folder, 0o700)
            return dict.fromkeys(_VARIABLES, folder)
    return {}
