"""Reports of runs on several ranks."""

from drawn_jobs import page_of, sums, text_of
from function_statuses import run_with

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.function_status import FunctionStatus


@on_ranks(1, 3)
def test_the_run_record_is_accurate_and_the_same_on_every_rank():
    with mr.Context():
        sums().compute()
        record = mr.last_run()
        assert (record.ranks, record.supersteps, record.shuffles) == (mr.size(), 2, 1)
        assert (record.bytes_sent > 600 * 8) == (mr.size() > 1) and record.bytes_spilled == 0
        assert record.peak_memory > 1 << 20 and min(record.seconds, record.predicted_seconds) > 0
        ((rows_in, rows_out),) = record.rows_by_rank("Group")
        assert (sum(rows_in), sum(rows_out)) == (600, 7)
        before = repr(record), record.seconds
        assert mr.from_local([before]).compute() == [before] * mr.size()
        assert (repr(record), record.seconds) == before


@on_ranks(3)
def test_rank_0_reports_all_rounds_with_a_row_for_each_rank(tmp_path):
    folder = tmp_path / str(mr.rank())
    folder.mkdir()
    with mr.Context():
        for count in 100, 200, 300:
            sums(count).compute()
        mr.last_run().save(folder / "run.json")
        if mr.rank():
            mr.last_run().report(folder / "run.html")
            assert not list(folder.iterdir())
            return
        page = page_of(mr.last_run(), folder)
    assert "3 runs on 3 ranks" in text_of(page)
    for count, section in zip([100, 200, 300], page.iter("details"), strict=True):
        rows = [title.text for title in section.iterfind("figure/svg/g/title")]
        assert [row.partition(":")[0] for row in rows] == ["rank 0", "rank 1", "rank 2"]
        assert f"{count} rows, " in text_of(section.find("div[@class='plan']"))
        assert "time depends on <lambda> and total, measured" in text_of(section.find("summary"))


@on_ranks(3)
def test_the_ranks_statuses_of_a_function_are_combined():
    rank = mr.rank()
    reason = f"reason {rank}"
    with mr.Context():
        record = run_with(
            FunctionStatus("f", "job.py", 1, rank > 0, None if rank else reason, 10 * rank),
            FunctionStatus("g", "job.py", 2, reason=reason, is_refused=rank > 0),
            FunctionStatus("h", "job.py", 3, reason=reason),
            FunctionStatus("i", "job.py", 4, rank == 2, reason, is_refused=rank < 2),
        )
    assert [(f.name, f.compiled, f.reason, f.fallbacks) for f in record.functions] == [
        ("f", True, None, 30),
        ("g", False, "reason 1", 0),
        ("h", False, "reason 0", 0),
        ("i", True, None, 0),
    ]
