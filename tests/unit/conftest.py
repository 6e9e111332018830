"""Fails a unit test that starts a launcher or another Python, or that imports mpi4py.MPI."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

_FORBIDDEN_PROGRAM = re.compile(r"(mpiexec|mpirun|prterun|srun|mrgraph|python[\d.]*)(\..*)?")


def _refuse(action):
    pytest.fail(f"a unit test may not {action}: move it to tests/mpi or tests/e2e")


class _MpiFinder:
    def find_spec(self, name, path=None, target=None):
        if name == "mpi4py.MPI":
            _refuse("import mpi4py.MPI")


@pytest.fixture(autouse=True)
def _without_mpi(request):
    # `on_ranks` may reuse ranks that another test started, which the Popen check would miss.
    if "ranks_count" in request.fixturenames:
        _refuse("use on_ranks")
    start = subprocess.Popen.__init__

    def checked_start(self, command, *arguments, **options):
        program = command if isinstance(command, str | os.PathLike) else command[0]
        if _FORBIDDEN_PROGRAM.fullmatch(Path(program).name):
            _refuse(f"start {program}")
        start(self, command, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", checked_start)
        patch.setattr(sys, "meta_path", [_MpiFinder(), *sys.meta_path])
        yield
