"""Tests which processes count as ranks, and jobs that fail before MPI has started.

Every launcher but mpiexec is simulated by its variables. `make test-slurm` runs a real Slurm.
"""

import os
import shlex
import sys

import pytest
from terminals import run_on_terminal

from harness import IS_OPEN_MPI, MPIEXEC, run_script, start, stop

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems have no /proc")

MAY_FAIL = {"check": False, "timeout": 60}
RANK = 'int(os.environ.get("PMI_RANK") or os.environ["PMIX_RANK"])'
SUM = "import mrgraph as mr; print(mr.from_sequence(range(10)).sum().compute())"
# `srun --pty bash` has these variables, and so does task 0 of a step started from salloc's shell.
TASK_0 = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_ID": "0",
    "SLURM_STEP_NUM_TASKS": "2",
    "SLURM_PROCID": "0",
    "SLURM_PTY_PORT": "40123",
}
# This leaves without the exit hooks, which would start MPI.
SHOW_ROLE = """
import os
from mrgraph.runtime.launch.launcher import current_launch

print("role:", "rank" if current_launch() else "alone", flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("rank == 1 and 1 / 0", ""),
        ("", "rank == 1 and 1 / 0"),
        ("", "rank == 0 and 1 / 0; time.sleep(600)"),
    ],
)
def test_a_rank_that_raises_before_mpi_starts_ends_the_job(before, after):
    script = f"import os, time\nrank = {RANK}\n{before}\nimport mrgraph\n{after}\n{SUM}"
    result = run_script(script, 3, **MAY_FAIL)
    assert result.returncode and "45" not in result.stdout.split()
    assert result.stderr.count("ZeroDivisionError") == 1


def test_a_script_that_never_needs_mpi_leaves_it_to_the_next_program_of_its_task(tmp_path):
    first = "import mrgraph; log = open('log', 'a'); log.write('x')"
    task = "; ".join(shlex.join([sys.executable, "-c", code]) for code in (first, SUM))
    result = run_script(f"import os; os.execlp('sh', 'sh', '-c', {task!r})", 2, cwd=tmp_path)
    assert result.stdout.count("45") == 2
    assert (tmp_path / "log").read_text() == "xx"


def test_an_error_on_every_rank_before_mpi_starts_is_reported_once():
    result = run_script("import mrgraph; 1 / 0", 2, **MAY_FAIL)
    assert result.returncode == 1 and result.stderr.count("ZeroDivisionError") == 1


@pytest.mark.parametrize(
    "env", [TASK_0, {"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "2"}], ids=["srun", "pals"]
)
def test_task_0_does_not_run_alone(env):
    result = run_script(SUM, env=env, **MAY_FAIL)
    assert result.returncode and not result.stdout
    # Open MPI refuses by itself if it finds Slurm without PMIx.
    assert "but the MPI library loaded" in result.stderr or IS_OPEN_MPI


def test_task_0_of_a_launcher_that_gives_no_size_runs_only_if_it_finds_no_other():
    job = {"ALPS_APP_ID": str(os.getpid()), "ALPS_APP_PE": "0"}
    assert run_script(SUM, env=job).stdout == "45\n"
    other = start(["-c", "import time; time.sleep(600)"], env=job | {"ALPS_APP_PE": "1"})
    try:
        result = run_script(SUM, env=job, **MAY_FAIL)
    finally:
        stop(other)
    assert not result.stdout and "ALPS started several processes" in result.stderr


@pytest.mark.parametrize(
    ("task", "typed", "role"),
    [
        ("bash --norc", "PYTHON", "alone"),
        ("bash --rcfile /dev/null -o vi", "timeout 60 sh wrapper.sh", "alone"),
        ("bash --norc", "SLURM_STEP_ID=1 sh wrapper.sh", "rank"),
        ("bash --norc", f"{MPIEXEC} -n 2 PYTHON", "rank"),
        ("PYTHON", None, "rank"),
        ("env timeout 60 bash -ec 'sh wrapper.sh; true'", None, "rank"),
        ("sh job00007/slurm_script", None, "alone"),
    ],
)
def test_a_command_in_a_slurm_shell_is_told_from_task_0(task, typed, role, tmp_path):
    python = f"{sys.executable} role.py"
    (tmp_path / "role.py").write_text(SHOW_ROLE)
    (tmp_path / "job00007").mkdir()
    for name in ("wrapper.sh", "job00007/slurm_script"):
        (tmp_path / name).write_text(f"{python}\ntrue\n")
    # The variables keep mpiexec from looking for srun.
    env = TASK_0 | {"HYDRA_LAUNCHER": "fork", "HYDRA_RMK": "user", "PRTE_MCA_plm": "ssh"}
    command = shlex.split(task.replace("PYTHON", python))
    typed = typed and typed.replace("PYTHON", python)
    shown = run_on_terminal(command, typed, cwd=tmp_path, env=env)
    assert {word for word in shown.split() if word in ("rank", "alone")} == {role}, shown


def test_children_started_before_the_rank_imports_mrgraph_leave_mpi_to_it():
    script = f"""
        import multiprocessing, subprocess, sys

        def size():
            import mrgraph
            return mrgraph.size()

        def run(code):
            return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

        assert run("import mrgraph").returncode == 0
        assert "ZeroDivisionError" in run("import mrgraph; 1 / 0").stderr
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(size) == 1
        from mpi4py import MPI

        assert run({SUM!r}).stdout == "45\\n"
        assert size() == 2
    """
    run_script(script, 2, timeout=60)


def test_the_ranks_of_a_job_that_a_task_launches_are_not_its_children():
    script = f"""
        import subprocess, sys
        import mrgraph

        subprocess.run([{MPIEXEC!r}, "-n", "2", sys.executable, "-c", {SHOW_ROLE!r}])
    """
    result = run_script(script, env={"FLUX_JOB_SIZE": "1", "FLUX_TASK_RANK": "0"})
    assert "rank" in result.stdout and "alone" not in result.stdout
