"""Runs tests that ship with Dask, with `mr.dask_get` as their scheduler.

    python tests/support/check_dask_suite.py RANKS [SUITE ...] [pytest's options]

The suites are those in `SUITES`, and the default is bags and shuffles. `mr.dask_get` also replaces
Dask's named schedulers, because most of those tests ask for one. With 0 ranks the tests run on
Dask's own schedulers, which shows the failures that are not due to mrgraph.
"""

import os
import sys
import tempfile
from pathlib import Path

import dask
import pytest

import mrgraph as mr

DASK = Path(dask.__file__).parent
SUITES = {
    "bags": ["bag/tests", "tests/test_delayed.py"],
    "shuffles": [
        "dataframe/tests/test_shuffle.py",
        "dataframe/dask_expr/tests/test_shuffle.py",
        "array/tests/test_shuffle.py",
    ],
    "merges": ["dataframe/dask_expr/tests/test_merge.py"],
    "groupbys": ["dataframe/dask_expr/tests/test_groupby.py"],
    "rechunks": ["array/tests/test_rechunk.py"],
}


def main(ranks, *arguments):
    names = [name for name in arguments if name in SUITES] or ["bags", "shuffles"]
    options = [
        *(str(DASK / path) for name in names for path in SUITES[name]),
        *("-q", "-p", "no:cacheprovider", "-W", "ignore::pytest.PytestUnknownMarkWarning"),
        *("-m", "not network", f"--confcutdir={DASK}"),
        *(argument for argument in arguments if argument not in SUITES),
    ]
    # This makes the tests that would start a dask.distributed cluster skip themselves.
    sys.modules["distributed"] = None
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if not int(ranks):
            return pytest.main(options)
        dask.base.named_schedulers.update(dict.fromkeys(dask.base.named_schedulers, mr.dask_get))
        dask.config.set(scheduler=mr.dask_get)
        with mr.Context(ranks=int(ranks)) if int(ranks) > 1 else mr.Context():
            return pytest.main(options)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
