"""Fails a unit test that starts a launcher or imports mpi4py.MPI.

Starting another Python fails it too, as what that process does cannot be seen from here.
"""

import contextlib
import os
import re
import sys
from pathlib import Path

import pytest

_FORBIDDEN_PROGRAM = re.compile(
    r"(mpiexec|mpirun|prterun|orterun|srun|mrgraph|python[\d.]*)(\..*)?"
)
# Python's audit events that start a program, and where each has the command.
_COMMAND_AT = {"subprocess.Popen": 1, "os.exec": 1, "os.posix_spawn": 1, "os.system": 0}


class _Guard:
    """An import finder and an audit hook, which act only within `watching`."""

    def __init__(self):
        self.active, self.offences = False, []

    def refuse(self, offence):
        self.offences.append(f"a unit test may not {offence}: move it to tests/mpi or tests/e2e")
        pytest.fail(self.offences[-1])

    def find_spec(self, name, path=None, target=None):
        if name == "mpi4py.MPI":
            self.refuse("import mpi4py.MPI")

    def audit(self, event, arguments):
        if self.active and event in _COMMAND_AT:
            command = arguments[_COMMAND_AT[event]]
            words = [command] if isinstance(command, str | bytes | os.PathLike) else list(command)
            script = words[-1:] if event == "os.system" or words[1:2] == ["-c"] else []
            shell_words = [word for line in script for word in os.fsdecode(line).split()]
            for program in [os.fsdecode(words[0]), *shell_words]:
                if _FORBIDDEN_PROGRAM.fullmatch(Path(program).name):
                    self.refuse(f"start {program}")

    @contextlib.contextmanager
    def watching(self):
        self.active, self.offences = True, []
        try:
            with pytest.MonkeyPatch.context() as patch:
                # A test of another folder may have imported it already.
                if "mpi4py.MPI" in sys.modules:
                    patch.delitem(sys.modules, "mpi4py.MPI")
                    patch.delattr(sys.modules["mpi4py"], "MPI", raising=False)
                sys.meta_path.insert(0, self)
                yield
        finally:
            self.active = False
            sys.meta_path.remove(self)


_guard = _Guard()
sys.addaudithook(_guard.audit)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    with _guard.watching():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _guard.watching():
        # Ranks that other tests have started would serve this one without a new launch.
        if "ranks_count" in item.fixturenames:
            _guard.refuse("use on_ranks")
        result = yield
    if _guard.offences:  # The code under test caught the failure.
        pytest.fail(_guard.offences[0])
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _guard.watching():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    with _guard.watching():
        return (yield)
