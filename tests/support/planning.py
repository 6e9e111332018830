"""Inputs for the planner tests, and access to the last run's counters."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrgraph as mr

PAIRS = [(n % 10, n) for n in range(100)]


@pytest.fixture
def wide(tmp_path):
    """Writes a Parquet file of ten row groups, sorted by `a`, and returns its path."""
    path, numbers = tmp_path / "wide.parquet", np.arange(1000)
    table = pa.table({"a": numbers, "b": numbers % 7, "c": numbers * 2, "d": numbers * 3})
    pq.write_table(table, path, row_group_size=100)
    return path


def counted(*names):
    return tuple(mr.last_run().counts[name] for name in names)
