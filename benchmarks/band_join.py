"""A skewed band join's balance and duplication, for several numbers of buckets.

mpiexec -n 8 python benchmarks/band_join.py
"""

import numpy as np
from processes import print_table

import mrgraph as mr

ROWS, DISTANCE = 200_000, 0.0005


def rows():
    left, right = np.random.default_rng(0).lognormal(0, 1.5, (2, ROWS))
    run = np.sort(right)
    pairs = np.searchsorted(run, left + DISTANCE, "right") - np.searchsorted(run, left - DISTANCE)
    left, right = mr.from_table({"x": left}), mr.from_table({"x": right})
    for buckets in 1, 10, 100, 1000:
        joined = left.merge(right, "x", within=DISTANCE, buckets=buckets)
        assert joined.count().compute() == pairs.sum()
        ((taken, given),) = mr.last_run().rows_by_rank("Join")
        balance = (f"{max(counts) / np.mean(counts):.2f}" for counts in (taken, given))
        yield [buckets, *balance, f"{sum(taken) / (2 * ROWS):.3f}"]


if __name__ == "__main__":
    table = list(rows())
    if mr.rank() == 0:
        titles = ["buckets", "input, busiest / mean", "output, busiest / mean", "copies of a row"]
        print_table(titles, table)
