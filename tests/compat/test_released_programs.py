"""The examples, manual pages and command lines of every release still give what they gave."""

import json

import pytest

from frozen_programs import assert_same_lines, cases_of, outcome
from recorded_releases import as_released, each, each_release, read_json


@each("name", cases_of)
def test_it_gives_what_it_gave(release, name, tmp_path):
    expected = read_json(release / "outcomes.json")[name]
    found = outcome(release, name, tmp_path / "work")
    printed = found["printed"]
    for number, (line, wanted) in enumerate(zip(printed, expected["printed"], strict=False)):
        if wanted.startswith("{"):
            printed[number] = json.dumps(as_released(json.loads(line), json.loads(wanted)))
    assert_same_lines(printed, expected["printed"])
    assert found["made"] == expected["made"]
    for file, lines in expected["files"].items():
        assert_same_lines(found["files"][file], lines)


@each_release
def test_every_frozen_program_is_run(release):
    commands = str([case["run"] for case in cases_of(release).values()])
    programs = [*release.glob("examples/*.py"), *release.glob("pages/*.py")]
    assert programs and not [p for p in programs if str(p.relative_to(release)) not in commands]


def test_the_comparison_forgives_only_rounding():
    assert_same_lines(["mean 0.30000000000000004 of 3"], ["mean 0.3 of 3"])
    for lines in ["mean 0.31 of 3"], ["mean 0.3 of 4"], ["mean 0.3"], []:
        with pytest.raises(AssertionError):
            assert_same_lines(lines, ["mean 0.3 of 3"])
