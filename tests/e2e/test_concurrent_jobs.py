"""Tests that jobs on one host keep out of each other's shared memory."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

import hosts
import pytest

from harness import ENVIRONMENT, IS_OPEN_MPI, MPIEXEC, TIMEOUT, run_script, wait_until

pytestmark = pytest.mark.skipif(not IS_OPEN_MPI, reason="only Open MPI's file names can collide")

VARIABLE = "OMPI_MCA_btl_sm_backing_directory"
SHUFFLE_BEFORE_AND_AFTER_A_PAUSE = """
import os, sys
import mrgraph as mr

count = mr.from_sequence(range(30_000)).map(lambda n: n % 5000).distinct().count()
counts = {count.compute() for _ in range(20)}
if mr.rank() == 0:
    print(os.environ["PMIX_NAMESPACE"], flush=True)
    sys.stdin.readline()
assert counts | {count.compute() for _ in range(20)} == {5000}
"""


def start_in_pid_namespace(folder):
    """Starts a job whose launcher has process id 1, as in a container that shares /dev/shm."""
    folder.mkdir()
    isolated = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    return subprocess.Popen(
        [*isolated, MPIEXEC, "-n", "3", sys.executable, "-c", SHUFFLE_BEFORE_AND_AFTER_A_PAUSE],
        env=os.environ | ENVIRONMENT | {"TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_two_jobs_with_the_same_id_both_finish(tmp_path):
    if reason := hosts.why_unavailable():
        pytest.skip(reason)
    jobs, names = [], []
    try:
        for folder in "ab":
            jobs.append(start_in_pid_namespace(tmp_path / folder))
            assert select.select([jobs[-1].stdout], [], [], TIMEOUT)[0]
            names.append(jobs[-1].stdout.readline())
        assert names[0] == names[1] != ""
        for job in jobs:
            job.communicate("\n", TIMEOUT)
            assert job.returncode == 0
    finally:
        for job in jobs:
            job.kill()


def segment_folders(cwd, ending="pass", env=None):
    """Runs a job that rank 1 ends with `ending`, and returns the folders of Open MPI's segments."""
    script = f"""
        import json, os, re
        from pathlib import Path
        import mrgraph as mr

        os.environ["PATH"] = os.getcwd()  # The shell must not depend on it.
        before = dict(os.environ)
        mr.size()
        assert before == dict(os.environ)
        maps = Path("/proc/self/maps").read_text()
        folders = mr.from_local(re.findall(r" (/.*)/sm_segment", maps)).distinct().compute()
        if mr.rank() == 1:
            Path("folders.json").write_text(json.dumps(folders))
            {ending}
    """
    run_script(script, 3, check=ending == "pass", cwd=cwd, env=env)
    return [Path(name) for name in json.loads((cwd / "folders.json").read_text())]


@pytest.mark.parametrize("ending", ["pass", "1 / 0", "os.kill(os.getpid(), 9)"])
def test_the_folders_are_removed_when_the_ranks_end(ending, tmp_path):
    folders = segment_folders(tmp_path, ending)
    assert [folder.parent for folder in folders] == [Path("/dev/shm")] * 3
    wait_until(lambda: not any(map(Path.exists, folders)))


def test_a_folder_that_the_user_chose_is_used_and_kept(tmp_path):
    assert segment_folders(tmp_path, env={VARIABLE: str(tmp_path)}) == [tmp_path]
    assert tmp_path.is_dir()
