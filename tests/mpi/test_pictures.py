"""Drawing a plan in a job of several ranks."""

from drawn_jobs import job, page_of, text_of
from pictured_jobs import unsized

import mrgraph as mr
from harness import on_ranks


@on_ranks(2)
def test_only_rank_0_writes(tmp_path):
    job().visualize(tmp_path / f"{mr.rank()}.dot")
    assert (tmp_path / f"{mr.rank()}.dot").exists() == (mr.rank() == 0)


@on_ranks(2)
def test_a_report_shows_how_a_merge_was_routed(tmp_path):
    with mr.Context():
        merged = unsized().merge(unsized(), on="k")
        assert merged.visualize().source.count("shuffle by k") == 2
        merged.compute()
        if mr.rank() == 0:
            shown = text_of(page_of(mr.last_run(), tmp_path).find(".//div[@class='plan']"))
            assert shown.count("broadcast to all ranks") == 1 and "shuffle by" not in shown


@on_ranks(2)
def test_a_report_shows_the_broadcast_of_a_self_merge_and_counts_no_statistics(tmp_path):
    with mr.Context():
        rows = unsized()
        mr.compute(rows.merge(rows, on="k"), rows.combine("k", middle=mr.median("v")))
        if mr.rank() == 0:
            shown = text_of(page_of(mr.last_run(), tmp_path).find(".//div[@class='plan']"))
            assert shown.count("broadcast to all ranks") == 1
            assert "partial results of 9 rows" in shown
