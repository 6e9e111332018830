"""Tests jobs whose data is several times the memory budget."""

import json
import runpy
from pathlib import Path

import pytest

from harness import ROOT, run

# A rank that waits for a slower one holds more data meanwhile.
pytestmark = pytest.mark.alone

SPILL = ROOT / "benchmarks" / "spill.py"


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budget")
    return runpy.run_path(str(SPILL))["prepare"](folder, ranks=2, memory=32 << 20, times=4)


@pytest.mark.parametrize("job", ["combine", "sort", "merge"])
def test_answers_are_right_and_memory_stays_near_the_budget(job, arguments):
    folder = Path(arguments[1])
    before = set(folder.iterdir())
    measured = json.loads(run([SPILL, "--rank", job, *arguments], 2).stdout)
    assert measured["spilled"] and measured["peak"] <= 1.25
    assert set(folder.iterdir()) == before


PARTITIONED = """
import sys
import numpy as np
import mrgraph as mr

def load(seed):
    rng = np.random.default_rng(seed)
    return {"k": rng.integers(10_000, size=20_000)} | dict.fromkeys("abcdef", np.zeros(20_000))

small = mr.from_map(load, range(2)).filter(mr.col("k") < 9)
with mr.Context(memory=48 << 20):
    small.to_parquet(f"{sys.argv[1]}/small", partition_by="k")
    idle = mr.last_run().peak_memory
    mr.from_map(load, range(200)).to_parquet(f"{sys.argv[1]}/out", partition_by="k")
    if mr.rank() == 0:
        print((mr.last_run().peak_memory - idle) / (48 << 20))
"""


def test_ten_thousand_partitions_are_written_within_the_budget(tmp_path):
    peak = float(run(["-c", PARTITIONED, tmp_path], 2).stdout)
    assert len(list((tmp_path / "out").iterdir())) == 10_000
    assert peak <= 1
