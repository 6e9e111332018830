"""A new file format on real ranks."""

from toy_format import read_pairs, write_pairs

import mrgraph as mr
from harness import on_ranks


@on_ranks(1, 2, 3)
def test_a_new_format_on_real_ranks(tmp_path):
    rows = mr.broadcast(write_pairs(tmp_path) if mr.rank() == 0 else None).value
    table = read_pairs(tmp_path, include_path=True, include_position=True)
    assert table.to_bag().compute() == rows
    assert table.select("b", "position").to_bag().compute() == [(b, at) for _, b, _, at in rows]
    run = mr.last_run()
    assert (run.counts["scans"], run.counts["values_read"]) == (1, len(rows))
    ((_, rows_out),) = run.rows_by_rank("Scan")
    assert all(rows_out)
