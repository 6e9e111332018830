"""Tests whole jobs that start or end badly: each must stop promptly, and say why once."""

import json

import pytest

from harness import IS_OPEN_MPI, run_script

MAY_FAIL = {"check": False, "timeout": 60}


@pytest.mark.parametrize("fault", ["1 / x", "x or sys.exit(3)"])
def test_a_failed_function_gives_one_traceback(fault):
    script = f"""
        import sys
        import mrgraph as mr

        mr.from_sequence([1, 0, 2]).map(lambda x: ({fault}, 1)).combine(max).compute()
    """
    result = run_script(script, 3, **MAY_FAIL)
    assert result.returncode and result.stderr.count("Traceback on rank 1") == 1


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("raise KeyError('lost')", "uncaught exception on rank 1"),
        ("sys.exit(0)", "rank 1 exited"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("os._exit(0)", "" if IS_OPEN_MPI else "rank 1 died"),
    ],
)
@pytest.mark.parametrize("has_run", [False, True])
def test_a_rank_that_exits_early_ends_the_job(ending, message, has_run):
    script = f"""
        import os, sys
        import mrgraph as mr

        count = mr.from_sequence(range(9)).count()
        if {has_run}:
            count.compute()
        if mr.rank() == 1:
            {ending}
        print("reached", count.compute())
    """
    result = run_script(script, 3, **MAY_FAIL)
    assert result.returncode and "reached" not in result.stdout
    assert message in result.stdout + result.stderr


def test_a_rank_killed_while_writing_leaves_the_old_output_intact(tmp_path):
    script = """
        import os
        import mrgraph as mr

        mr.from_sequence("old").to_text("out")
        dying = mr.from_sequence(range(90_000)).map(lambda n: n < 89_999 or os.kill(os.getpid(), 9))
        dying.to_text("out", overwrite=True)
    """
    assert run_script(script, 2, cwd=tmp_path, **MAY_FAIL).returncode
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["out"]
    assert "".join(p.read_text() for p in sorted(tmp_path.glob("out/part-*"))) == "o\nl\nd\n"


def test_the_timeout_ends_a_job_with_a_stuck_rank():
    script = """
        import time
        import mrgraph as mr

        mr.from_sequence([0, 600]).count().compute()
        with mr.Context(timeout=1):
            mr.from_sequence([0, 600]).map(time.sleep).compute()
    """
    result = run_script(script, 2, **MAY_FAIL)
    assert result.returncode and "waited over 1 s (the timeout setting)" in result.stderr


def test_a_launcher_of_another_library_is_refused_before_any_output():
    """Such a launcher sets variables that the library ignores, so the library sees one rank."""
    script = """
        import os, mpi4py

        mpi4py.rc.initialize = False
        from mpi4py import MPI

        name = "OMPI_COMM_WORLD_SIZE" if "MPICH" in MPI.Get_library_version() else "PMI_SIZE"
        os.environ[name] = "4"
        import mrgraph as mr

        print(mr.from_sequence([1]).compute())
    """
    result = run_script(script, **MAY_FAIL)
    assert result.returncode and not result.stdout
    assert "started 4 processes, but the MPI library loaded" in result.stderr


@pytest.mark.parametrize(
    ("first", "requested", "threads"), [("mrgraph", "", 1), ("numpy", "", 1), ("mrgraph", "2", 2)]
)
def test_blas_gets_one_thread_per_rank_unless_the_user_sets_a_count(first, requested, threads):
    script = f"""
        import {first}
        import mrgraph as mr, numpy, threadpoolctl

        pools = mr.from_local([0]).flat_map(lambda _: threadpoolctl.threadpool_info())
        counts = pools.map(lambda pool: pool["num_threads"]).distinct().compute(root=0)
        if counts:
            print(counts)
    """
    result = run_script(script, 2, env={"OPENBLAS_NUM_THREADS": requested})
    assert json.loads(result.stdout) == [threads]


@pytest.mark.parametrize("step", [None, "4294967290", "-5"])
def test_a_slurm_shell_starts_no_mpi(step):
    shell = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "64", "SLURM_PROCID": "0"}
    shell |= {"SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": "64"} if step else {}
    script = """
        import sys
        import mrgraph as mr

        print(mr.from_sequence([1, 2]).sum().compute(), "mpi4py.MPI" in sys.modules)
    """
    assert run_script(script, env=shell).stdout == "3 False\n"


def test_a_ranks_child_process_runs_alone():
    script = """
        import subprocess, sys
        import mrgraph as mr

        child = [sys.executable, "-c", "import mrgraph as mr; print(mr.size())"]
        sizes = mr.from_local([child]).map(subprocess.check_output).map(int).compute()
        assert sizes == [1, 1]
    """
    assert run_script(script, 2, **MAY_FAIL).returncode == 0


def test_a_cause_is_whole_whatever_reducer_a_library_has_registered():
    script = """
        import copyreg
        import mrgraph as mr

        copyreg.pickle(UnicodeDecodeError, lambda error: (ValueError, ()))
        try:
            mr.from_sequence([b"a", bytes([255])]).map(lambda data: data.decode()).compute()
        except mr.TaskError as error:
            assert error.__cause__.reason == "invalid start byte"
        else:
            raise AssertionError
    """
    run_script(script, 3)


def test_a_rank_has_no_child_left_to_wait_for():
    script = """
        import os
        import mrgraph as mr

        mr.size()
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("none")
    """
    assert run_script(script, 2).stdout.count("none") == 2
