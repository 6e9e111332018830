"""Drawing a plan in a job of several ranks."""

from drawn_jobs import job

import mrgraph as mr
from harness import on_ranks


@on_ranks(2)
def test_only_rank_0_writes(tmp_path):
    job().visualize(tmp_path / f"{mr.rank()}.dot")
    assert (tmp_path / f"{mr.rank()}.dot").exists() == (mr.rank() == 0)
