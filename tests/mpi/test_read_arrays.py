"""Reading Parquet files on several ranks."""

from scanning import parquet

import mrgraph as mr
from harness import on_ranks


@on_ranks(1, 3)
def test_a_filter_reaches_the_parquet_reader(tmp_path):
    columns = {"a": range(100), "b": range(100), "c": range(100)}
    path = parquet(tmp_path, f"{mr.rank()}", columns, row_group_size=10).rename(tmp_path / "in")
    wanted = (mr.col("a") >= 85) | mr.col("a").isin([3])
    result = mr.read_parquet(path).filter(wanted).select("b").compute()
    assert result["b"].to_pylist() == [3, *range(85, 100)]
    counts = mr.last_run().counts
    assert (counts["scans"], counts["row_groups_read"], counts["columns_read"]) == (1, 3, 2)
