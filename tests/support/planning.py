"""Inputs for the planner, and the counts that a run leaves."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrgraph as mr

PAIRS = [(n % 10, n) for n in range(100)]


@pytest.fixture
def wide(tmp_path):
    """Ten row groups, in the order of `a`."""
    path, numbers = tmp_path / "wide.parquet", np.arange(1000)
    table = pa.table({"a": numbers, "b": numbers % 7, "c": numbers * 2, "d": numbers * 3})
    pq.write_table(table, path, row_group_size=100)
    return path


def counted(*names):
    return tuple(mr.last_run().counts[name] for name in names)
