"""Measures a band join on skewed keys, for several numbers of buckets.

    mpiexec -n 8 python benchmarks/band_join.py

The table shows how evenly the ranks share the rows, and how many ranks each input row goes to.
"""

import numpy as np
from processes import print_table

import mrgraph as mr

ROWS, DISTANCE = 200_000, 0.0005


def table_rows():
    left, right = np.random.default_rng(0).lognormal(0, 1.5, (2, ROWS))
    ordered = np.sort(right)
    matches = ordered.searchsorted(left + DISTANCE, "right") - ordered.searchsorted(left - DISTANCE)
    left, right = mr.from_table({"x": left}), mr.from_table({"x": right})
    for buckets in 1, 10, 100, 1000:
        joined = left.merge(right, "x", within=DISTANCE, buckets=buckets)
        assert joined.count().compute() == matches.sum()
        ((rows_in, rows_out),) = mr.last_run().rows_by_rank("Join")
        imbalance = (f"{max(counts) / np.mean(counts):.2f}" for counts in (rows_in, rows_out))
        yield [buckets, *imbalance, f"{sum(rows_in) / (2 * ROWS):.3f}"]


if __name__ == "__main__":
    table = list(table_rows())
    if mr.rank() == 0:
        titles = ["buckets", "input rows, max / mean", "output rows, max / mean", "copies per row"]
        print_table(titles, table)
