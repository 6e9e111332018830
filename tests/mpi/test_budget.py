"""Tests jobs whose data is ten times larger than the memory budget."""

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
    return runpy.run_path(str(SPILL))["prepare"](folder, ranks=2, memory=32 << 20, times=10)


@pytest.mark.parametrize("job", ["combine", "sort", "merge"])
def test_answers_are_right_and_memory_stays_near_the_budget(job, arguments):
    folder = Path(arguments[1])
    before = set(folder.iterdir())
    measured = json.loads(run([SPILL, "--rank", job, *arguments], 2).stdout)
    assert measured["spilled"] and measured["peak"] <= 1.25
    assert set(folder.iterdir()) == before
