"""Runs jobs through a real sbatch, srun and salloc. `make test-slurm` starts the Slurm for them.

The node has 8 CPUs, 2 GPUs and 4000 MB. A job gets 200 MB for each CPU unless it asks otherwise.
"""

import re
import shlex
import subprocess
import time

import pytest
import resumable_jobs
from terminals import run_on_terminal

from harness import IS_OPEN_MPI, ROOT, wait_until

MPI = "--mpi=pmix" if IS_OPEN_MPI else "--mpi=pmi2"
REFUSAL = "but the MPI library loaded"
# The first two arguments are statements, which run before and after the import.
JOB = """
import os, subprocess, sys, time

task = int(os.environ.get("SLURM_PROCID", 0))
before, after, *_ = [*sys.argv[1:], "", ""]
exec(before)
import mrgraph as mr
from mrgraph.driver.current import current_engine

exec(after)
assert mr.from_sequence(range(10)).sum().compute() == 45
if mr.rank() == 0:
    print(f"ran on {mr.size()} ranks")
"""
PRINT_BUDGET = "python job.py '' 'mr.rank() or print(\"budget\", current_engine().budget.memory)'"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "wrapper.sh").write_text('python job.py\necho "status $?"\n')
    monkeypatch.chdir(tmp_path)
    yield
    subprocess.run(["scancel", "--me"], check=True)


def shell(command, typed=None):
    return run_on_terminal(shlex.split(command), typed, cwd=".")


def batch(options, script):
    with open("batch.sh", "w") as file:
        file.write(f"#!/bin/bash\n{script}\n")
    shell(f"sbatch -o batch.out {options} batch.sh")
    return batch_output()


def batch_output():
    """Waits for the queue to empty, and returns what the batch job printed."""
    deadline = time.monotonic() + 90
    while subprocess.check_output(["squeue", "--noheader"]):
        assert time.monotonic() < deadline, "the batch job is still running"
        time.sleep(0.2)
    with open("batch.out") as file:
        return file.read()


def sizes(output):
    """Returns the number of ranks of each job that ran."""
    return [int(size) for size in re.findall(r"ran on (\d+) ranks", output)]


def test_a_batch_script_runs_steps_mpiexec_and_plain_python():
    script = f"srun {MPI} python job.py; srun -n1 python job.py; mpiexec -n 2 python job.py"
    output = batch("-n3", f"{script}; python job.py")
    assert sizes(output) == [3, 1, 2, 1], output


@pytest.mark.parametrize(
    "start", ["salloc -n2", "salloc -n2 bash", "srun -n2 --pty bash", f"srun -n2 {MPI} --pty bash"]
)
def test_an_interactive_shell_runs_steps_mpiexec_and_plain_python(start):
    commands = [
        "python -c 'import mrgraph'",
        "python job.py",
        "timeout 60 sh wrapper.sh",
        f"srun --overlap -n2 {MPI} python job.py",
        "srun --overlap -n1 python job.py",
        "SLURM_OVERLAP=1 mpiexec -n 2 python job.py",
        "python job.py '' 'mr.Context(ranks=3)'",
    ]
    output = shell(start, " && ".join(commands))
    assert sizes(output) == [1, 1, 2, 1, 2, 3], output


@pytest.mark.parametrize(
    "task",
    [
        "python job.py",
        "--pty python job.py",
        "--pty bash wrapper.sh",
        "--pty bash -ic 'python job.py; true'",
        "env timeout 60 bash -lc 'sh wrapper.sh; true'",
        "bash <wrapper.sh",
        "--mpi=cray_shasta python job.py",
    ],
)
def test_a_task_that_mpi_does_not_connect_never_runs_alone(task):
    # A login shell resets the PATH.
    task = task.replace("-lc '", "-lc 'PATH='$PATH' ")
    output = shell("salloc -n2", f"srun -n2 {task}")
    assert not sizes(output), output
    # Open MPI refuses by itself if it finds Slurm without PMIx.
    assert REFUSAL in output or (IS_OPEN_MPI and "MPI_Init" in output), output


def test_a_step_ignores_the_size_that_it_inherits_from_a_shell():
    step = "srun --overlap -n2 --mpi=none python job.py"
    output = shell("salloc -n2 srun -n1 --mpi=pmi2 --pty bash", step)
    assert not sizes(output), output


@pytest.mark.parametrize("step", ["--pty bash", f"{MPI} --pty bash"])
@pytest.mark.parametrize("script", ["python job.py; true", "exec python job.py"])
def test_a_batch_script_submitted_from_a_step_is_not_its_task(step, script):
    shell(f"srun -n2 {step}", f"sbatch -n2 -o batch.out --wrap '{script}'")
    assert sizes(output := batch_output()) == [1], output


def test_the_tasks_of_a_step_that_a_rank_starts_are_not_its_children():
    step = f'subprocess.run("srun --overlap -n2 --mem=200 {MPI} python job.py", shell=True)'
    output = batch("-n2 --mem=800", f"srun -n1 --mem=200 python job.py '' '{step}'")
    assert sizes(output) == [2, 1], output


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("task == 1 and 1 / 0", "", "ZeroDivisionError"),
        ("task == 0 and sys.exit()", "", "another rank on its host has already exited"),
        ("", "task == 0 and 1 / 0", "ZeroDivisionError"),
        ("", "task == 1 and 1 / 0; time.sleep(600)", "ZeroDivisionError"),
        ("", "task == 2 and sys.exit(3)", "rank 2 exited"),
        ("", "mr.rank() == 1 and 1 / 0", "ZeroDivisionError"),
        ("", "mr.rank() == 1 and os.kill(os.getpid(), 9)", "CANCELLED"),
        ("", "mr.rank() == 2 and os._exit(0)", "CANCELLED"),
    ],
)
def test_a_task_that_ends_early_ends_the_step_but_not_the_batch_job(before, after, message):
    output = batch("-n3", f"srun {MPI} python job.py '{before}' '{after}' || echo step failed")
    assert message in output and "step failed" in output and not sizes(output), output


@pytest.mark.parametrize("mpi", [MPI, "--mpi=none"])
def test_tasks_that_only_import_mrgraph_succeed(mpi):
    output = batch("-n3", f"srun {mpi} python -c 'import mrgraph' && echo step succeeded")
    assert "step succeeded" in output, output


@pytest.mark.parametrize(
    ("options", "step", "megabytes_per_rank"),
    [
        ("-n2", "", 400),
        ("-n2 --mem=900", f"srun {MPI}", 450),
        ("-n2 --mem=900", "mpiexec -n 2", 450),
        ("-n2 --mem=900", "srun -n1 --mem=300", 300),
        ("-n4 --mem-per-cpu=300", "srun -n1", 1200),
        ("-n4 --mem-per-cpu=300", "srun -n1 --exact", 300),
        ("--gpus=2 --mem-per-gpu=350", "", 700),
        ("--gpus=2 --mem-per-gpu=350", "srun --gpus=1", 350),
        ("--mem=0", "", 4000),
    ],
)
def test_the_budget_is_a_share_of_the_grant(options, step, megabytes_per_rank):
    output = batch(options, f"{step} {PRINT_BUDGET}")
    assert f"budget {int(0.6 * (megabytes_per_rank << 20))}\n" in output, output


def test_the_budget_honours_a_grant_that_no_variable_states():
    output = shell(f"srun --mem=500 {PRINT_BUDGET}")
    assert f"budget {300 << 20}" in output, output


def test_the_manuals_script_requeues_itself_and_resumes(tmp_path, monkeypatch):
    def start_attempt(name):
        (tmp_path / name).mkdir()
        (tmp_path / "calls").unlink(missing_ok=True)
        (tmp_path / "calls").symlink_to(name)

    def calls():
        return sum(map(len, resumable_jobs.logged_calls("calls")))

    page = (ROOT / "docs" / "long-runs.md").read_text()
    script = re.search(r"```bash\n#!/bin/bash\n(.*?)```", page, re.S)[1]
    script = script.replace("python job.py", f"{MPI} python {resumable_jobs.__file__} sequence .")
    (tmp_path / "batch.sh").write_text(f"#!/bin/bash\n{script}")
    monkeypatch.setenv("CALL_LOG", "calls")
    monkeypatch.setenv("CALL_SECONDS", "0.03")
    start_attempt("first")
    options = ["--parsable", "-o", "batch.out", "--nodes=1", "--ntasks-per-node=3"]
    job = subprocess.check_output(["sbatch", *options, "batch.sh"], text=True).strip()
    wait_until(lambda: calls() > 50, 90)
    # This is the signal that `--signal=B:USR1` asks for.
    subprocess.run(["scancel", "--batch", "--signal=USR1", job], check=True)
    wait_until(lambda: subprocess.check_output(["squeue", "-h", "-o", "%T"]) == b"PENDING\n", 90)
    assert calls() < resumable_jobs.COUNT
    start_attempt("second")
    # Slurm would hold a requeued job back for two minutes.
    subprocess.run(["scontrol", "update", f"job={job}", "StartTime=now"], check=True)
    assert "Error" not in batch_output() and (tmp_path / "out" / "_checkpoint.json").exists()
    resumable_jobs.assert_no_finished_work_is_redone(["first", "second"], max_lost_calls=1)
