"""Tests the command line's help, errors and `doctor` command, with and without a launcher."""

import pytest

import mrgraph as mr
from harness import run, run_script


def test_help_and_version_start_no_mpi():
    script = """
        import atexit, contextlib, os, sys

        atexit.register(lambda: "mpi4py.MPI" in sys.modules and os._exit(9))
        from mrgraph.cli import main

        for words in ["--version"], ["--help"], ["octree", "--help"]:
            with contextlib.suppress(SystemExit):
                main(words)
    """
    out = run_script(script, ranks=2).stdout
    assert out.count(f"mrgraph {mr.__version__}\n") == out.count("usage: mrgraph octree") == 1


def test_a_wrong_option_is_reported_once():
    result = run(["-m", "mrgraph", "octree", "a.xyz", "--min-count", "0"], ranks=3, check=False)
    assert result.returncode == 2
    assert result.stderr.count("--min-count: must be 1 or more") == 1


def test_the_command_exits_with_the_status_of_the_ranks_it_starts(tmp_path):
    words = ["-m", "mrgraph", "octree", tmp_path / "a b.xyz", "--density", "1", "-n", "2"]
    result = run(words, check=False)
    assert result.returncode == 1
    assert result.stderr == f"mrgraph: error: {tmp_path}/a b.xyz: No file matches\n"


def test_ranks_must_agree_with_the_launcher():
    words = ["-m", "mrgraph", "octree", "a.xyz", "--density", "1", "-n", "3"]
    result = run(words, ranks=2, check=False)
    assert result.returncode == 1 and result.stderr.count("started 2 ranks, so drop -n 3") == 1


@pytest.mark.parametrize(("launched", "ranks"), [(None, 2), (3, 3)])
def test_doctor_reports_once_and_tries_an_exchange(launched, ranks):
    lines = run(["-m", "mrgraph", "doctor"], launched).stdout.splitlines()
    found = dict(line.split(maxsplit=1) for line in lines)
    assert len(found) == len(lines) and found.keys() >= {"dot", "memory"}
    assert "MPI" in found["MPI"] and found["launcher"].endswith(f"{ranks} ranks")
    assert found["hosts"].endswith(f"({ranks})") and found["exchange"].startswith("ok")
