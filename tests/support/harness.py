"""Runs tests under a real mpiexec.

`@on_ranks(1, 2, 3)` runs a test's body on every rank, once for each rank count. The ranks of each
count are started once and serve all such tests. `run_script` starts a job of its own, for tests of
start-up, exit and the command line. In place of a rank count, both take a tuple with the number of
ranks on each of several pretended hosts; see hosts.py.
"""

import atexit
import functools
import importlib
import inspect
import os
import pickle
import re
import select
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

import hosts
import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
TIMEOUT = 180
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
IS_OPEN_MPI = Path(MPIEXEC).with_name("ompi_info").exists()
# Open MPI's launcher prints this banner when a job fails. The "prterun noticed" banner is kept,
# because it is the only report of a killed rank.
_BANNER = re.compile(r"^-{70,}\nprterun (?!noticed).*?^-{70,}\n", re.M | re.S)
# The font library bundled with pygraphviz warns about system settings that are newer than it is.
_FONT_WARNING = re.compile(r"^Fontconfig warning: .*\n", re.M)

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data files are absent")


def start(arguments, ranks=None, env=None, **options):
    """Starts `python ARGUMENTS`: under mpiexec, or alone if `ranks` is None."""
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    if isinstance(ranks, tuple):
        if reason := hosts.why_unavailable():
            pytest.skip(reason)
        launcher = hosts.launcher(ranks)
    command = [*launcher, sys.executable, *map(str, arguments)]
    environment = os.environ | ENVIRONMENT | (env or {})
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, text=True, **options
    )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)


def stop(process):
    """Stops a process. Sends SIGTERM first, because mpiexec forwards that to its ranks."""
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


def run(arguments, ranks=None, *, check=True, timeout=TIMEOUT, **options):
    process = start(arguments, ranks, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        stop(process)
        pytest.fail(f"still running after {timeout} s: {arguments}")
    assert not check or process.returncode == 0, f"status {process.returncode}\n{out}\n{err}"
    err = _FONT_WARNING.sub("", _BANNER.sub("", err))
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def run_script(source, ranks=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "job.py")
        script.write_text(textwrap.dedent(source))
        return run([script], ranks, **options)


class _Ranks:
    """Long-lived ranks, each with its own hash seed, that take calls through named pipes."""

    def __init__(self, ranks):
        count = sum(ranks) if isinstance(ranks, tuple) else ranks
        self.folder = tempfile.TemporaryDirectory()
        self.calls, self.replies = (
            [self._make_pipe(f"{name}{rank}") for rank in range(count)]
            for name in ("call", "reply")
        )
        # These ranks start MPI themselves, so mrgraph cannot keep their segments from other jobs'.
        env = {"PYTHONHASHSEED": "random", "OMPI_MCA_btl_sm_backing_directory": self.folder.name}
        self.process = start([__file__, self.folder.name], ranks, env)

    def _make_pipe(self, name):
        os.mkfifo(Path(self.folder.name, name))
        return Connection(os.open(Path(self.folder.name, name), os.O_RDWR))

    def call(self, *request):
        """Runs a test on every rank. Returns the first failure's description, or None."""
        for pipe in self.calls:
            pipe.send(request)
        waiting, deadline = list(self.replies), time.monotonic() + TIMEOUT
        while waiting:
            if self.process.poll() is not None or time.monotonic() > deadline:
                return "the ranks died or hung"
            for pipe in select.select(waiting, [], [], 0.2)[0]:
                waiting.remove(pipe)
                if failure := pipe.recv():
                    return f"rank {self.replies.index(pipe)}:\n{failure}"
        return None

    def dismiss(self):
        for pipe in self.calls:
            pipe.send(None)

    def close(self, patience=20):
        self.dismiss()
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            stop(self.process)
        self.folder.cleanup()


_running = {}


@atexit.register
def _close_all():
    # All jobs end at once, because pytest-xdist kills a worker that takes long to exit.
    for ranks in _running.values():
        ranks.dismiss()
    for ranks in _running.values():
        ranks.close()


def on_ranks(*counts):
    """Runs a module-level test on all ranks. Its arguments and fixtures must pickle."""

    def decorate(test):
        @functools.wraps(test)
        def call(ranks_count, **arguments):
            if ranks_count not in _running:
                _running[ranks_count] = _Ranks(ranks_count)
            module = test.__module__
            import_root = Path(sys.modules[module].__file__).parents[module.count(".")]
            request = (str(import_root), module, test.__name__, pickle.dumps(arguments))
            if failure := _running[ranks_count].call(*request):
                _running.pop(ranks_count).close(patience=0)
                pytest.fail(failure, pytrace=False)

        signature = inspect.signature(test)
        extra = inspect.Parameter("ranks_count", inspect.Parameter.KEYWORD_ONLY)
        call.__signature__ = signature.replace(parameters=[*signature.parameters.values(), extra])
        return pytest.mark.parametrize("ranks_count", counts, ids=_ranks_id)(call)

    return decorate


def _ranks_id(ranks):
    return f"{'+'.join(map(str, ranks)) if isinstance(ranks, tuple) else ranks}ranks"


def _serve(folder):
    from mpi4py import MPI

    calls, replies = (
        Connection(os.open(Path(folder, f"{name}{MPI.COMM_WORLD.rank}"), mode))
        for name, mode in (("call", os.O_RDONLY), ("reply", os.O_WRONLY))
    )
    while request := calls.recv():
        import_root, module, name, arguments = request
        if import_root not in sys.path:
            sys.path.append(import_root)
        try:
            getattr(importlib.import_module(module), name).__wrapped__(**pickle.loads(arguments))
            replies.send(None)
        except BaseException as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            shown = [f"{name} = {value!r:.300}" for name, value in frame.f_locals.items()]
            replies.send("\n".join([traceback.format_exc(), *shown]))


if __name__ == "__main__":
    _serve(sys.argv[1])
