"""Runs the bag and delayed tests that ship with Dask, with `mr.dask_get` as their scheduler.

    python tests/check_dask_suite.py RANKS [pytest's options]

It also stands in for the schedulers that those tests name, or most would never reach it.
"""

import os
import sys
import tempfile
from pathlib import Path

import dask
import pytest

import mrgraph as mr

DASK = Path(dask.__file__).parent
# The second starts a dask.distributed cluster.
NO_NETWORK = ["-m", "not network", "-k", "not test_p2p_as_delayed"]


class StandIn:
    def __init__(self, ranks):
        self.ranks = ranks

    @pytest.fixture(scope="session", autouse=True)
    def scheduler(self):
        dask.base.named_schedulers.update(dict.fromkeys(dask.base.named_schedulers, mr.dask_get))
        context = mr.Context(ranks=self.ranks) if self.ranks > 1 else mr.Context()
        with context, dask.config.set(scheduler=mr.dask_get):
            yield


if __name__ == "__main__":
    ranks, *options = sys.argv[1:]
    suites = [str(DASK / "bag" / "tests"), str(DASK / "tests" / "test_delayed.py")]
    quiet = ["-p", "no:cacheprovider", "-W", "ignore::pytest.PytestUnknownMarkWarning", "-q"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(pytest.main([*suites, *NO_NETWORK, *quiet, *options], [StandIn(int(ranks))]))
