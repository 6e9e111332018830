"""The calibrate command under a launcher."""

import json
import os

import pytest

from harness import run
from mrgraph.driver.machine_file import CALIBRATION_ENV_VAR, load_machine
from mrgraph.lowering.cost.machine import Machine


@pytest.mark.alone
def test_calibrate_measures_every_constant_and_replaces_a_broken_file(tmp_path, monkeypatch):
    path = tmp_path / "mrgraph" / "calibration.json"
    path.parent.mkdir()
    path.write_text("{")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv(CALIBRATION_ENV_VAR)
    words = ["calibrate", "-n", 2, "--rows", 10_000, "--repeats", 1, "--scratch", tmp_path]
    printed = run(["-m", "mrgraph", *words]).stdout
    document = json.loads(path.read_text())
    assert [line.split()[0] for line in printed.splitlines()] == list(Machine._fields)
    assert (document["ranks"], document["seconds"]) == (2, load_machine()._asdict())
    assert os.listdir(tmp_path) == ["mrgraph"] and os.listdir(path.parent) == [path.name]


def test_calibrate_refuses_a_missing_scratch_folder_once(tmp_path):
    words = ["calibrate", "--scratch", tmp_path / "absent", "--output", tmp_path / "out.json"]
    result = run(["-m", "mrgraph", *words], ranks=2, check=False)
    assert result.returncode == 1 and result.stderr.count("No such file") == 1
