"""The calibrations that every release wrote are found, and each of their constants counts."""

import json
import os
import shutil

import pytest

from harness import run_script
from recorded_releases import each, each_release, read_json

# It prints the time that is predicted for one run of many kinds of work, under each calibration.
PREDICT = """
    import json
    import os

    import mrgraph as mr

    def predicted():
        table = mr.from_table({axis: [0.1, 0.5, 0.9] * 20 for axis in "xyz"})
        lines = mr.read_text("text.txt")
        mr.compute(
            lines.flat_map(str.split).frequencies(),
            lines.map(lambda line: line),
            table.select(key=mr.octree_key("x", "y", "z", bounds=(0, 1))).sort("key"),
            table.merge(mr.read_parquet("tpch/part.parquet"), left_on="x", right_on="p_size"),
            mr.read_numbers("points.xyz", columns=["x", "y", "z"]),
            mr.read_json("lines.json"),
            mr.read_csv("edges.csv").to_csv("csv", overwrite=True, compute=False),
            table.to_parquet("parquet", overwrite=True, compute=False),
        )
        return mr.last_run().predicted_seconds

    times = {}
    for name, variables in json.loads(os.environ["CASES"]).items():
        os.environ.update(variables)
        with mr.Context():
            times[name] = predicted()
    if mr.rank() == 0:
        print(json.dumps(times))
"""


def calibrations_of(release):
    return sorted(os.listdir(release / "stored" / "calibrations"))


def predictions(release, folder, cases, ranks):
    shutil.copytree(release / "inputs", folder, dirs_exist_ok=True)
    (folder / "lines.json").write_text('{"a": 1}\n')
    result = run_script(PREDICT, ranks, cwd=folder, env={"CASES": json.dumps(cases)})
    return json.loads(result.stdout)


@each("name", calibrations_of)
def test_every_constant_shapes_the_prediction(release, name, tmp_path):
    path = release / "stored" / "calibrations" / name
    stored, cases = read_json(path), {"as stored": {"MRGRAPH_CALIBRATION": str(path)}}
    for constant, seconds in stored["seconds"].items():
        slower = stored | {"seconds": stored["seconds"] | {constant: 100 * seconds}}
        (tmp_path / f"{constant}.json").write_text(json.dumps(slower))
        cases[constant] = {"MRGRAPH_CALIBRATION": f"{constant}.json"}
    times = predictions(release, tmp_path, cases, 2)
    assert [name for name in stored["seconds"] if times[name] <= times["as stored"]] == []


@pytest.mark.parametrize("ranks", [1, 3])
@each_release
def test_a_calibration_is_found_where_the_release_put_it(release, ranks, tmp_path):
    path = release / "stored" / "calibrations" / calibrations_of(release)[-1]
    for folder in tmp_path / "home" / ".config", tmp_path / "configuration":
        (folder / "mrgraph").mkdir(parents=True)
        shutil.copy(path, folder / "mrgraph" / "calibration.json")
    nowhere = {"MRGRAPH_CALIBRATION": "", "XDG_CONFIG_HOME": "", "HOME": str(tmp_path)}
    cases = {
        "none": nowhere,
        "named": nowhere | {"MRGRAPH_CALIBRATION": str(path)},
        "home": nowhere | {"HOME": str(tmp_path / "home")},
        "configuration": nowhere | {"XDG_CONFIG_HOME": str(tmp_path / "configuration")},
    }
    times = predictions(release, tmp_path, cases, ranks)
    assert times["none"] != times["named"] == times["home"] == times["configuration"]
