"""Times three jobs on one input, both separately and through the job queue.

    mpiexec -n 2 python benchmarks/shared_scan.py [--rows N] [--repeats N] [--json]

The job queue reads the input only once. The input is a CSV file of decimal numbers, so reading it
takes most of the time.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import page_cache
import pyarrow as pa
import pyarrow.csv

import mrgraph as mr


def write_input(path, rows):
    rng = np.random.default_rng(0)
    table = pa.table({"x": rng.normal(size=rows), "y": rng.normal(size=rows)})
    pyarrow.csv.write_csv(table, path)


def build_queries(path):
    """Each query reads both columns, so none of them reads less when it runs alone."""
    x, y = mr.col("x"), mr.col("y")
    return [
        mr.read_csv(path).aggregate(x=mr.mean("x"), y=mr.mean("y")),
        mr.read_csv(path).filter(x * x + y * y < 1).count(),
        mr.read_csv(path).select(xy=x * y).aggregate(low=mr.min("xy"), high=mr.max("xy")),
    ]


def run_separately(queries):
    return [query.compute() for query in queries]


def run_queued(queries):
    queue = mr.JobQueue()
    jobs = [queue.submit(query) for query in queries]
    queue.run()
    return [job.result() for job in jobs]


def flatten(results):
    means, inside, extremes = results
    return [*means.values(), inside, *extremes.values()]


def measure(path, repeats):
    queries, seconds = build_queries(path), {run_separately: [], run_queued: []}
    for a, b in zip(flatten(run_separately(queries)), flatten(run_queued(queries)), strict=True):
        assert math.isclose(a, b), "The separate and queued results differ."
    for _ in range(repeats):
        for run, times in seconds.items():
            page_cache.fill(path)
            mr.broadcast(None)
            start = time.perf_counter()
            run(queries)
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
        text = "separate {separate:.3f} s, queued {shared:.3f} s, ratio {ratio:.2f}"
        print(json.dumps(figures) if options.json else text.format(**figures))


if __name__ == "__main__":
    main()
