"""Jobs on more data than the memory budget: their peak memory, and how their time grows.

    python benchmarks/spill.py [JOB...] [--ranks 2] [--memory 64] [--times 1 10]

Each job runs in fresh processes, on as many times the budget of all ranks as `--times` says, and
checks its answer. Idle memory is the peak of the same job on a few rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mrgraph as mr

MEGABYTE = 1 << 20
ROW_BYTES = 16
TEXT_BYTES = 128
ROWS_PER_GROUP = 1024
# A prime, so that multiplying by it modulo the number of rows shuffles them.
STRIDE = 2654435761


def write_rows(path: Path, rows: int) -> None:
    """Columns k and v: v counts the rows, and k is a permutation of v."""
    data = np.lib.format.open_memmap(path, "w+", np.int64, (rows, 2))
    for start in range(0, rows, MEGABYTE):
        values = np.arange(start, min(start + MEGABYTE, rows))
        data[start : start + MEGABYTE] = np.stack([values * STRIDE % rows, values], axis=1)


def total(table: mr.Table, column: str) -> int:
    sums = table.map_batches(lambda batch: {"sum": batch[column].sum()}).compute()
    return sum(sums["sum"].to_pylist())


def sort(table: mr.Table, rows: int) -> None:
    def extent(batch: dict[str, Any]) -> dict[str, Any]:
        assert (np.diff(batch["k"]) == 1).all() and (batch["v"] * STRIDE % rows == batch["k"]).all()
        return {"start": batch["k"][0], "stop": batch["k"][-1] + 1}

    extents = table.sort("k").map_batches(extent).compute().to_pydict()
    assert [*extents["start"], rows] == [0, *extents["stop"]]


def reduce(table: mr.Table, rows: int) -> None:
    def whole(group: dict[str, Any]) -> dict[str, Any]:
        assert len(group["v"]) == ROWS_PER_GROUP
        return {"v": group["v"].sum()}

    sums = table.assign(k=mr.col("k") // ROWS_PER_GROUP).reduce("k", whole)
    assert total(sums, "v") == rows * (rows - 1) // 2


def combine(table: mr.Table, rows: int) -> None:
    pairs = table.assign(k=mr.col("k") // 2).combine("k", n=mr.count(), v=mr.sum("v"))
    assert total(pairs.filter(mr.col("n") == 2), "v") == rows * (rows - 1) // 2


def merge(table: mr.Table, rows: int) -> None:
    joined = table.merge(table, left_on="k", right_on="v")
    assert total(joined, "k_right") == rows * (rows - 1) // 2


def _texts(table: mr.Table) -> mr.Bag[tuple[int, str]]:
    """As many bytes as the table has, in fewer and longer records."""
    some = table.filter(mr.col("k") % (TEXT_BYTES // ROW_BYTES) == 0)
    return some.to_bag().map(lambda row: (row.k, str(row.k).zfill(TEXT_BYTES - 8)))


def bag_sort(table: mr.Table, rows: int) -> None:
    def extent(pairs: Iterator[tuple[int, str]]) -> Iterator[tuple[int, int]]:
        step = TEXT_BYTES // ROW_BYTES
        start = last = next(pairs)[0]
        for key, _ in pairs:
            assert key == last + step
            last = key
        yield start, last + step

    starts, stops = zip(*_texts(table).sort().map_partitions(extent).compute(), strict=True)
    assert [*starts, rows] == [0, *stops]


def bag_reduce(table: mr.Table, rows: int) -> None:
    groups = _texts(table).map(lambda pair: (pair[0] // ROWS_PER_GROUP, [pair[1]]))
    sizes = groups.reduce(lambda _, values: len(values)).map(lambda pair: pair[1])
    assert sizes.compute() == [ROWS_PER_GROUP * ROW_BYTES // TEXT_BYTES] * (rows // ROWS_PER_GROUP)


JOBS: dict[str, Callable[[mr.Table, int], None]] = {
    job.__name__: job for job in (combine, sort, merge, reduce, bag_sort, bag_reduce)
}


def run_on_rank(job: str, memory: int, folder: Path, *sizes: int) -> None:
    runs = []
    with mr.Context(memory=memory, spill_dir=str(folder)):
        for rows in sizes:
            JOBS[job](mr.read_npy(folder / f"{rows}.npy", columns=["k", "v"]), rows)
            runs.append(mr.last_run())
        idle, run = runs
        if mr.rank() == 0:
            peak = (run.peak_memory - idle.peak_memory) / memory
            print(json.dumps({"seconds": run.seconds, "peak": peak, "spilled": run.bytes_spilled}))


def prepare(folder: Path, ranks: int, memory: int, times: float) -> list[str]:
    """Writes the inputs, and returns the arguments that follow `--rank JOB`."""
    blocks = max(1, round(times * ranks * memory / ROW_BYTES / ROWS_PER_GROUP))
    sizes = [ranks * ROWS_PER_GROUP, blocks * ROWS_PER_GROUP]
    for rows in sizes:
        write_rows(folder / f"{rows}.npy", rows)
    return [str(memory), str(folder), *map(str, sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--memory", type=int, default=64, help="megabytes a rank")
    parser.add_argument("--times", type=float, nargs="+", default=[1, 10])
    options = parser.parse_args()
    launch = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(options.ranks)]
    print("| job | input / budget | seconds | peak above idle / budget | MB spilled |")
    print("|---|---|---|---|---|")
    for times in options.times:
        with tempfile.TemporaryDirectory() as folder:
            arguments = prepare(Path(folder), options.ranks, options.memory * MEGABYTE, times)
            for job in options.jobs or JOBS:
                command = [*launch, sys.executable, __file__, "--rank", job, *arguments]
                run = json.loads(subprocess.check_output(command))
                figures = f"{run['seconds']:.2f} | {run['peak']:.2f} | {run['spilled'] >> 20}"
                print(f"| {job} | {times:g} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        name, budget, place, *counts = sys.argv[2:]
        run_on_rank(name, int(budget), Path(place), *map(int, counts))
    else:
        main()
