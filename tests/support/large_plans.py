"""Lets small test inputs take the paths that only large ones take."""

import contextlib
from unittest import mock

import pyarrow.parquet as pq

import mrgraph as mr

_THRESHOLDS = {
    "mrgraph.runtime.operators.sampling.MIN_SOURCE_ROWS": 0,
    "mrgraph.lowering.rewrites.add_runtime_filters.MIN_FILTERED_ROWS": 0,
    "mrgraph.lowering.rewrites.combine_before_joins.MIN_SIDE_ROWS": 0,
    "mrgraph.runtime.io.sources.parquet_encodings.MIN_ROWS_TO_REWRITE": 0,
    "mrgraph.runtime.algorithms.group_cache._MIN_BATCH_ROWS": 1,
    "mrgraph.runtime.operators.combine._MIN_SORTED_ROWS": 2,
    "mrgraph.runtime.io.sources.parquet_skipping._MIN_TELLING_ROWS": 1,
}


@contextlib.contextmanager
def as_if_large():
    with contextlib.ExitStack() as stack:
        for name, value in _THRESHOLDS.items():
            stack.enter_context(mock.patch(name, value))
        yield


def stored(table, path, **options):
    """Collective. Writes a Parquet file on rank 0, and returns a Table that reads it."""
    if mr.rank() == 0:
        path.parent.mkdir(exist_ok=True)
        pq.write_table(table, path, **options)
    mr.broadcast(None)
    return mr.read_parquet(path)
