"""Three jobs on one input: through the job queue, which shares the scan, and one by one.

    mpiexec -n 2 python benchmarks/shared_scan.py [--rows N] [--repeats N] [--json]

The input is a CSV file of decimal numbers, so reading dominates. The target is a ratio of 0.6.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import mrgraph as mr


def write_input(path, rows):
    rng = np.random.default_rng(0)
    table = pa.table({"x": rng.normal(size=rows), "y": rng.normal(size=rows)})
    pyarrow.csv.write_csv(table, path)


def analyses(path):
    """Each reads both columns, so none is quicker for running alone."""
    x, y = mr.col("x"), mr.col("y")
    return [
        mr.read_csv(path).aggregate(x=mr.mean("x"), y=mr.mean("y")),
        mr.read_csv(path).filter(x * x + y * y < 1).count(),
        mr.read_csv(path).select(xy=x * y).aggregate(low=mr.min("xy"), high=mr.max("xy")),
    ]


def one_by_one(items):
    return [item.compute() for item in items]


def queued(items):
    queue = mr.JobQueue()
    jobs = [queue.submit(item) for item in items]
    queue.run()
    return [job.result() for job in jobs]


def numbers(results):
    means, inside, extremes = results
    return [*means.values(), inside, *extremes.values()]


def measure(path, repeats):
    items, seconds = analyses(path), {one_by_one: [], queued: []}
    for a, b in zip(numbers(one_by_one(items)), numbers(queued(items)), strict=True):
        assert math.isclose(a, b), "the two ways disagree"
    for _ in range(repeats):
        for way, times in seconds.items():
            start = time.perf_counter()
            way(items)
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in seconds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.csv")
        if mr.rank() == 0:
            write_input(path, options.rows)
        separate, shared = measure(mr.broadcast(path).value, options.repeats)
    if mr.rank() == 0:
        figures = {"separate": separate, "shared": shared, "ratio": shared / separate}
        text = "one by one {separate:.3f} s, queued {shared:.3f} s, ratio {ratio:.2f}"
        print(json.dumps(figures) if options.json else text.format(**figures))


if __name__ == "__main__":
    main()
