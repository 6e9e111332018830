"""The setting `compile`, and what run records and reports say about the user's functions."""

import json

import pytest
from drawn_jobs import page_of, text_of
from function_statuses import run_with
from locations import STORED

import mrgraph as mr
from mrgraph.report import page
from mrgraph.runtime.execution import history
from mrgraph.runtime.function_status import FunctionStatus
from mrgraph.settings import resolve_settings

PARSE = FunctionStatus("parse", "/home/job.py", 3, compiled=True, fallbacks=1200)
MATCH = FunctionStatus("match", "/home/job.py", 12, reason="calls re.match, line 14")


@pytest.fixture(autouse=True)
def own_context_and_no_pictures(monkeypatch):
    monkeypatch.setattr(page, "inline_svg", lambda *_: None)
    with mr.Context():
        yield


def function_tables(record, folder):
    return [
        [[text_of(cell) for cell in row] for row in table.iterfind("tbody/tr")]
        for table in page_of(record, folder).iterfind(".//table[@class='functions']")
    ]


def test_the_setting_comes_from_the_argument_or_else_the_environment(monkeypatch):
    monkeypatch.delenv("MRGRAPH_COMPILE", raising=False)
    assert resolve_settings().compile == "auto"
    monkeypatch.setenv("MRGRAPH_COMPILE", "off")
    assert resolve_settings().compile == "off"
    assert resolve_settings(compile="always").compile == "always"


def test_a_wrong_setting_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="compile=False: expected 'auto', 'always' or 'off'"):
        mr.Context(compile=False)
    monkeypatch.setenv("MRGRAPH_COMPILE", "on")
    with pytest.raises(ValueError, match="MRGRAPH_COMPILE='on': expected 'auto'"):
        mr.Context()


def test_functions_are_listed_saved_and_shown(tmp_path):
    record = run_with(PARSE, MATCH)
    assert record.functions == [
        ("parse", "/home/job.py", 3, True, None, 1200),
        ("match", "/home/job.py", 12, False, "calls re.match, line 14", 0),
    ]
    record.save(tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_text())["version"] == 1
    loaded = mr.Run.load(tmp_path / "run.json")
    assert loaded.functions == record.functions
    assert function_tables(loaded, tmp_path) == [
        [
            ["parse", "job.py:3", "yes", "1,200"],
            ["match", "job.py:12", "no: calls re.match, line 14", "0"],
        ]
    ]


def test_an_old_record_has_no_functions(tmp_path):
    record = mr.Run.load(STORED / "run-v1.json")
    assert record.functions == [] and function_tables(record, tmp_path) == []


def test_the_users_text_stays_text(tmp_path):
    text = '<td><b a="&'
    record = run_with(FunctionStatus(text, text, 1, reason=text))
    assert function_tables(record, tmp_path) == [[[text, f"{text}:1", f"no: {text}", "0"]]]


def test_a_loop_is_summed_in_the_report_but_not_in_the_last_run(tmp_path):
    runs = 2 * history.MAX_ENTRIES
    for number in range(runs):
        record = run_with(FunctionStatus("f", "job.py", 1, compiled=number > 0, fallbacks=2))
        assert [(f.compiled, f.fallbacks) for f in record.functions] == [(number > 0, 2)]
    rows = [row for (row,) in function_tables(record, tmp_path)]
    assert len(rows) < runs and sum(int(row[3]) for row in rows) == 2 * runs
    assert {row[2] for row in rows} == {"yes"}


def test_fallbacks_of_different_functions_are_not_summed():
    first, second = run_with(PARSE), run_with(MATCH, PARSE)
    assert list(first._entry.merged_with(second._entry).measures.functions) == second.functions


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"compiled":true', '"compiled":"no"', "the function 'parse' is invalid"),
        ('"reason":null', '"reason":[]', "the function 'parse' is invalid"),
        ('"fallbacks":1200', '"fallbacks":-1', "the function 'parse' is invalid"),
        ('"fallbacks"', '"other"', "'fallbacks' is missing"),
        ('"line":3', '"line":null', "not a saved run"),
        ('"functions":[', '"functions":[7,', "not a saved run"),
    ],
)
def test_a_damaged_function_is_refused(tmp_path, old, new, cause):
    file = tmp_path / "run.json"
    run_with(PARSE).save(file)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(mr.InputError, match=f"run.json: .*{cause}"):
        mr.Run.load(file)
