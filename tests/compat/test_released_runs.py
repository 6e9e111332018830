"""The run records that every release saved open whole."""

import html
import json
import os

import pytest

import mrgraph as mr
from harness import run_script
from recorded_releases import as_released, each, each_release, read_json

each_record = each("name", lambda release: sorted(os.listdir(release / "stored" / "runs")))


def check_figures(run, folder):
    expected = read_json(folder / "expected.json")
    for name, value in expected["properties"].items():
        assert getattr(run, name) == value, name
    for name, entries in expected.get("entries", {}).items():
        for found, fields in zip(getattr(run, name), entries, strict=True):
            assert {field: getattr(found, field) for field in fields} == fields, name
    assert run.counts["an event that never happened"] == 0
    for kind, operators in expected["rows_by_rank"].items():
        assert run.rows_by_rank(kind) == list(map(tuple, operators)), kind


def check_report(page, folder):
    text = html.unescape(page.read_text(encoding="utf-8"))
    for plan in read_json(folder / "run.json")["plans"]:
        assert plan["operation"] in text and plan["place"] in text
        for operator in plan["operators"]:
            assert all(line in text for line in operator["label"].split("\n"))
            for note, choices in operator["notes"].items():
                assert note in text and any(choice in text for choice in choices)


@each_record
def test_a_record_has_its_figures_and_draws_its_report(release, name, tmp_path):
    folder = release / "stored" / "runs" / name
    run = mr.Run.load(folder / "run.json")
    check_figures(run, folder)
    assert repr(run)
    run.report(tmp_path / "run.html")
    check_report(tmp_path / "run.html", folder)


@each_record
def test_a_record_loses_nothing_when_it_is_saved_again(release, name, tmp_path):
    folder = release / "stored" / "runs" / name
    mr.Run.load(folder / "run.json").save(tmp_path / "again.json")
    again = mr.Run.load(tmp_path / "again.json")
    check_figures(again, folder)
    again.report(tmp_path / "run.html")
    check_report(tmp_path / "run.html", folder)
    old, new = read_json(folder / "run.json"), read_json(tmp_path / "again.json")
    if new["version"] == old["version"]:
        assert as_released(new, old) == old


@pytest.mark.parametrize("ranks", [2, 3])
@each_release
def test_records_open_on_every_rank(release, ranks, tmp_path):
    folders = sorted((release / "stored" / "runs").iterdir())
    script = f"""
        import json
        import mrgraph as mr

        runs = [mr.Run.load(folder + "/run.json") for folder in {list(map(str, folders))}]
        by_rank = mr.from_local([[run.bytes_sent for run in runs]]).compute()
        if mr.rank() == 0:
            print(json.dumps(by_rank))
    """
    sent = [read_json(folder / "expected.json")["properties"]["bytes_sent"] for folder in folders]
    assert json.loads(run_script(script, ranks, cwd=tmp_path).stdout) == [sent] * ranks
