"""Runs the bag and delayed tests that ship with Dask, with `mr.dask_get` as their scheduler.

    python tests/support/check_dask_suite.py RANKS [pytest's options]

`mr.dask_get` also replaces Dask's named schedulers, because most of those tests ask for one.
"""

import os
import sys
import tempfile
from pathlib import Path

import dask
import pytest

import mrgraph as mr

DASK = Path(dask.__file__).parent
# `test_p2p_as_delayed` starts a dask.distributed cluster.
NO_NETWORK = ["-m", "not network", "-k", "not test_p2p_as_delayed"]


if __name__ == "__main__":
    ranks, *options = sys.argv[1:]
    suites = [str(DASK / "bag" / "tests"), str(DASK / "tests" / "test_delayed.py")]
    quiet = ["-p", "no:cacheprovider", "-W", "ignore::pytest.PytestUnknownMarkWarning", "-q"]
    dask.base.named_schedulers.update(dict.fromkeys(dask.base.named_schedulers, mr.dask_get))
    dask.config.set(scheduler=mr.dask_get)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with mr.Context(ranks=int(ranks)) if int(ranks) > 1 else mr.Context():
            sys.exit(pytest.main([*suites, *NO_NETWORK, *quiet, *options]))
