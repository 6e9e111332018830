"""Runs tests that ship with Dask, with `mr.dask_get` as their scheduler.

    mpiexec -n 2 python tests/support/check_dask_suite.py [SUITE ...] [pytest's options]

The suites are those in `SUITES`, and the default is the shuffles. Every rank runs every test, and a
test passes only if it passes on all ranks. `mr.dask_get` also replaces Dask's named schedulers,
because most of those tests ask for one.

Two options are for use without mpiexec. `--ranks N` runs the tests in `mr.Context(ranks=N)`, and
`--baseline` runs them on Dask's own schedulers, to show the failures that are not due to mrgraph.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
from pathlib import Path

import dask
import numpy as np
import pytest

import mrgraph as mr

DASK = Path(dask.__file__).parent
SUITES = {
    "shuffles": [
        "dataframe/tests/test_shuffle.py",
        "dataframe/dask_expr/tests/test_shuffle.py",
        "array/tests/test_shuffle.py",
    ],
    "bags": ["bag/tests", "tests/test_delayed.py"],
    "merges": ["dataframe/dask_expr/tests/test_merge.py"],
    "groupbys": ["dataframe/dask_expr/tests/test_groupby.py"],
    "rechunks": ["array/tests/test_rechunk.py"],
}
# These check the disk shuffle itself, which `mr.dask_get` replaces.
DISK_TESTS = {"test_disk_shuffle_with_unknown_compression"}
SECONDS_PER_TEST = 300


def from_all_ranks(value):
    """Collective. Returns each rank's value, once every rank has left its test.

    A rank whose test failed early arrives while the others are still computing. That mismatch
    raises on all ranks, and so ends the test on the others too.
    """
    for _ in range(100):
        with contextlib.suppress(mr.CollectiveError):
            return [mr.broadcast(value, root=rank).value for rank in range(mr.size())]
    pytest.exit("the ranks are no longer in step", 1)


def seed_generators():
    random.seed(0)
    np.random.seed(0)


def seeded_rng(seed=None, default_rng=np.random.default_rng):
    """Stands in for `default_rng`, which without a seed would give each rank different data."""
    return default_rng(np.random.randint(2**31) if seed is None else seed)


class InStep:
    """A plugin that gives all ranks the same tests, random data and outcomes."""

    def pytest_collectstart(self):
        seed_generators()

    def pytest_runtest_setup(self):
        seed_generators()

    def pytest_collection_modifyitems(self, items):
        # Parameters that come from a set have a different order in each process.
        items.sort(key=lambda item: (item.location[:2], item.name))
        for item in items:
            if item.name in DISK_TESTS:
                item.add_marker(pytest.mark.xfail(reason="the shuffle uses no disk"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        report = yield
        failures = from_all_ranks(report.failed and f"rank {mr.rank()}:\n{report.longreprtext}")
        if any(failures):
            report.outcome = "failed"
            report.longrepr = "\n".join(sorted(filter(None, set(failures))))
        return report


def main():
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--ranks", type=int)
    parser.add_argument("--baseline", action="store_true")
    options, arguments = parser.parse_known_args()
    suites = [name for name in arguments if name in SUITES] or ["shuffles"]
    pytest_arguments = [
        *(str(DASK / path) for name in suites for path in SUITES[name]),
        *("-q", "--tb=short", "-p", "no:cacheprovider", "--disable-warnings", "-m", "not network"),
        *(f"--rootdir={DASK}", f"--confcutdir={DASK}", "-c", os.devnull),
        *("-o", f"faulthandler_timeout={SECONDS_PER_TEST}"),
        *("-o", "faulthandler_exit_on_timeout=true"),
        *(argument for argument in arguments if argument not in SUITES),
    ]
    # This makes the tests that would start a dask.distributed cluster skip themselves.
    sys.modules["distributed"] = None
    np.random.default_rng = seeded_rng
    if not options.baseline:
        dask.base.named_schedulers.update(dict.fromkeys(dask.base.named_schedulers, mr.dask_get))
        dask.config.set(scheduler=mr.dask_get)
    if mr.rank():
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mr.Context(ranks=options.ranks),
    ):
        return pytest.main([*pytest_arguments, f"--basetemp={folder}/tests"], plugins=[InStep()])


if __name__ == "__main__":
    sys.exit(main())
