"""Tests that malloc is tuned in the processes that mrgraph owns, and in no others."""

import platform
import sys
import textwrap
from pathlib import Path

import pytest

from harness import run_script

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")

# Untuned, glibc raises its mmap threshold when a mapped block is freed, so a second block of that
# size comes from the heap. Tuning fixes the threshold, so the second block is mapped too.
PRELUDE = """
import ctypes

def is_tuned():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    for _ in range(2):
        block = libc.malloc(30 << 20)
        is_mapped = ctypes.c_size_t.from_address(block - 8).value & 2  # glibc's IS_MMAPPED flag.
        libc.free(ctypes.c_void_p(block))
    return bool(is_mapped)
"""
JOB = "import mrgraph as mr; assert mr.from_sequence([1, 2]).sum().compute() == 3"


def check_tuning(script, *, tuned, ranks=None, **options):
    """Runs the script, and asserts that each of its processes ends up tuned, or that none does."""
    source = f"{PRELUDE}\n{textwrap.dedent(script)}\nassert is_tuned() is {tuned}"
    run_script(source, ranks, **options)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_launched_script_is_tuned(ranks):
    check_tuning(JOB, tuned=True, ranks=ranks)


def test_a_launched_script_that_asks_for_its_own_rank_count_is_tuned():
    check_tuning("import mrgraph as mr; mr.Context(ranks=2)", tuned=True, ranks=2)


def test_the_command_is_tuned(tmp_path):
    (tmp_path / "in.txt").write_text("a b a\n")
    script = "from mrgraph.cli import main; assert main(['wordcount', 'in.txt']) == 0"
    check_tuning(script, tuned=True, cwd=tmp_path)


def test_started_ranks_are_tuned_but_their_parent_is_not():
    script = """
        import mrgraph as mr

        with mr.Context(ranks=2):
            assert mr.from_sequence([0, 1]).map(lambda _: is_tuned()).compute() == [True, True]
    """
    check_tuning(script, tuned=False)


def test_a_plain_process_is_not_tuned():
    check_tuning(JOB, tuned=False)


@pytest.mark.parametrize("context", ["mr.Context(comm=MPI.COMM_WORLD)", "mr.Context()"])
def test_a_simulation_is_not_tuned(context):
    script = f"import mrgraph as mr; from mpi4py import MPI; {context}; {JOB}"
    check_tuning(script, tuned=False, ranks=2)


def test_a_program_that_loads_mpi_without_mpi4py_is_not_tuned():
    library = next(Path(sys.prefix, "lib").glob("libmpi.so.*"), None)
    if library is None:
        pytest.skip("this environment has no MPI library of its own")
    check_tuning(f"ctypes.CDLL({str(library)!r}); {JOB}", tuned=False, ranks=1)


def test_a_notebook_kernel_under_a_launcher_is_not_tuned():
    check_tuning(f"import ipykernel; {JOB}", tuned=False, ranks=1)


def test_a_ranks_child_process_is_not_tuned():
    child = f"{PRELUDE}\n{JOB}\nassert not is_tuned()"
    start_child = f"subprocess.check_call([sys.executable, '-c', {child!r}])"
    check_tuning(f"import subprocess, sys; {JOB}; {start_child}", tuned=True, ranks=1)
