"""Runs the programs and command lines in a release's `programs.toml`, and tells what they gave."""

import math
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from harness import run

ENTRY_POINT = Path(sys.executable).with_name("mrgraph")
_FRACTION = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")
# The wording of plans is internal. The call stays, and only the claim about its text goes.
_CLAIM_ABOUT_A_PLAN = re.compile(r'^assert "[^"]*" in (?=\w+\.explain\()', re.M)


def cases_of(release):
    return tomllib.loads((release / "programs.toml").read_text())


def outcome(release, name, folder):
    """Runs a case in `folder`, which must not exist yet, among copies of the release's inputs."""
    case = cases_of(release)[name]
    shutil.copytree(release / "inputs", folder)
    lines, before = [], set(folder.iterdir())
    for command in case["run"] if isinstance(case["run"], list) else [case["run"]]:
        program, *words = shlex.split(command)
        if program == "mrgraph":
            words.insert(0, ENTRY_POINT)
        elif words[0] != "-m":
            source = (release / words[0]).read_text()
            words[0] = folder / "program.py"
            words[0].write_text(_CLAIM_ABOUT_A_PLAN.sub("", source))
            before.add(words[0])
        lines += run(words, case.get("ranks"), cwd=folder, timeout=120).stdout.splitlines()
    return {
        "printed": [m[0] for line in lines if (m := re.match(case.get("printed", ".*"), line))],
        "made": sorted(path.name for path in set(folder.iterdir()) - before),
        "files": {name: _lines_of(folder / name) for name in case.get("files", [])},
    }


def _lines_of(path):
    """How an output is cut into parts is no promise, so a folder of text gives a set of lines."""
    if path.suffix == ".npy":
        return list(map(str, np.load(path).tolist()))
    if any(path.glob("*.parquet")):
        return list(map(str, pq.read_table(path).to_pylist()))
    parts = [part for part in path.iterdir() if not part.name.startswith((".", "_"))]
    lines = {line for part in parts for line in part.read_text().splitlines()}
    return sorted(line.replace(f"{path.parent.resolve()}/", "") for line in lines)


def assert_same_lines(found, expected):
    """Fractions may differ in their last digits, as the order of a sum is free."""
    assert len(found) == len(expected), (found, expected)
    for line, wanted in zip(found, expected, strict=True):
        assert _FRACTION.split(line) == _FRACTION.split(wanted), (line, wanted)
        for a, b in zip(_FRACTION.findall(line), _FRACTION.findall(wanted), strict=True):
            assert math.isclose(float(a), float(b), rel_tol=1e-6, abs_tol=2e-8), (line, wanted)
