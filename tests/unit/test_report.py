"""Run records, and the reports made from them."""

import json
import re

import pytest
from drawn_jobs import page_of, sums, text_of
from locations import STORED

import mrgraph as mr
from mrgraph.report import page
from mrgraph.runtime.execution import history

VERSION_1 = STORED / "run-v1.json"


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(page, "inline_svg", lambda *_: None)


def test_a_saved_run_gives_the_same_report(tmp_path):
    def score(first, second):
        yield 1

    with mr.Context():
        mr.ShuffleSpace(a=sums(), b=sums(9)).reduce(score, "a", "b").compute()
        record = mr.last_run()
    record.save(tmp_path / "run.json")
    loaded = mr.Run.load(tmp_path / "run.json")
    assert (repr(loaded), loaded.counts) == (repr(record), record.counts)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "run.json").read_text()
    first, second = (text_of(page_of(r, tmp_path)) for r in (record, loaded))
    assert re.sub(r"[\d.]+", "", first) == re.sub(r"[\d.]+", "", second) and "●" in second


def test_a_long_loop_is_summed_in_bounded_memory(tmp_path, no_pictures):
    with mr.Context():
        seconds = 0
        for _ in range(200):
            mr.from_sequence(range(10)).compute()
            seconds += mr.last_run().seconds
        record = mr.last_run()
    entries, timeline = record._history
    assert len(entries) <= history.MAX_ENTRIES and len(timeline) <= history.MAX_TIMELINE_LENGTH
    for parts in entries, timeline:
        assert sum(part.runs for part in parts) == 200
    assert sum(entry.measures.operators["rows_out"][0, 0] for entry in entries) == 2000
    assert sum(totals.seconds for totals in timeline) == pytest.approx(seconds)
    assert "200 runs on 1 rank" in text_of(page_of(record, tmp_path))


def test_a_report_of_many_plans_says_how_many_runs_it_omits(tmp_path, no_pictures):
    with mr.Context():
        for count in range(1, 31):
            mr.compute(*(mr.from_sequence([n]) for n in range(count)))
        page = page_of(mr.last_run(), tmp_path)
    left_out = 30 - len(page.findall("details"))
    assert left_out > 0 and f"{left_out} quicker runs" in text_of(page)


def test_special_characters_in_names_are_escaped(tmp_path):
    def fn(n):
        return n

    fn.__qualname__ = name = '</td><b a="'
    with mr.Context():
        mr.from_sequence([1]).map(fn).compute()
        assert text_of(page_of(mr.last_run(), tmp_path)).count(f"map {name}") == 2


def test_a_report_draws_the_steps_or_else_the_operators(tmp_path):
    with mr.Context():
        sums().compute()
        record = mr.last_run()
    assert "as pairs" not in text_of(page_of(record, tmp_path).find(".//div[@class='plan']"))
    record.report(tmp_path / "detailed.html", detailed=True)
    assert "as pairs" in (tmp_path / "detailed.html").read_text().partition('class="plan"')[2]


@pytest.mark.parametrize(
    "change", [('"call":0', '"call":99'), ('"functions":[0]', '"functions":[9]')]
)
def test_a_record_with_damaged_parts_is_refused(tmp_path, change):
    with mr.Context():
        sums().compute()
        mr.last_run().save(tmp_path / "run.json")
    (tmp_path / "run.json").write_text((tmp_path / "run.json").read_text().replace(*change))
    with pytest.raises(mr.InputError, match="a call or a function that does not exist"):
        mr.Run.load(tmp_path / "run.json")


def test_version_1_is_read(tmp_path):
    record = mr.Run.load(VERSION_1)
    assert (record.ranks, record.supersteps, record.shuffles) == (2, 3, 2)
    shown = text_of(page_of(record, tmp_path))
    assert "2 runs on 2 ranks" in shown and "reduce score over a x b" in shown and "●" in shown


def widened(value, ranks):
    """Returns a saved run scaled to more ranks, in which rank 1,000 did ten times the work."""
    if isinstance(value, list):
        return [widened(item, ranks) for item in value]
    if not isinstance(value, dict):
        return value
    wide = {key: widened(item, ranks) for key, item in value.items()}
    if "by_rank" in wide:
        wide["by_rank"] = {name: values[:1] * ranks for name, values in wide["by_rank"].items()}
        if "seconds_computing" in wide["by_rank"]:
            wide["by_rank"]["seconds_computing"] = [1 + 9 * (r == 1000) for r in range(ranks)]
    return wide | ({"ranks": ranks} if "ranks" in wide else {})


def test_a_report_on_1536_ranks_is_small_and_shows_the_straggler(tmp_path):
    document = widened(json.loads(VERSION_1.read_text()), 1536)
    (tmp_path / "wide.json").write_text(json.dumps(document))
    page = page_of(mr.Run.load(tmp_path / "wide.json"), tmp_path)
    assert (tmp_path / "run.html").stat().st_size < 200_000
    rows = [title.text for title in page.iterfind("figure/svg/g/title")]
    slow = [row.partition(":")[0] for row in rows if "20 s computing" in row]
    assert len(rows) == 48 and slow == ["ranks 992-1023"]
    assert {mark.text for mark in page.iter("mark")} == {"9.94 on rank 1000"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "saved in version 2 .* upgrade"),
        ("mrgraph run", "other", "its format is 'other'"),
        ('"timeline"', '"other"', "'timeline' is missing"),
        ('"ranks":2', '"ranks":3', "for each of 3 ranks"),
        ('"inputs":[0]', '"inputs":[99]', "an input or a superstep that does not exist"),
        ('"ports":[0,1]', '"ports":[0,2]', "the grid of 'score'"),
        ("{", "", "not a saved run"),
    ],
)
def test_a_damaged_record_is_refused(tmp_path, old, new, cause):
    (tmp_path / "run.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(mr.InputError, match=f"run.json: .*{cause}"):
        mr.Run.load(tmp_path / "run.json")
