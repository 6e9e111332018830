"""Measures the time and peak memory of jobs whose input exceeds the memory budget.

    python benchmarks/spill.py [JOB...] [--ranks 2] [--memory 64] [--times 1 10] [--rounds 3]

`--times` gives the input sizes as multiples of the total budget of all ranks. Each job runs in new
processes and checks its answer. A round runs a job once at each size, so that a slow spell of the
machine affects both sides of a ratio. Times and ratios are medians over the rounds. The peak is the
most memory that any round took above idle, which is the peak of the same job on a few rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import mrgraph as mr

MEGABYTE = 1 << 20
ROW_BYTES = 16
TEXT_BYTES = 128
ROWS_PER_GROUP = 1024
# This is a prime, so multiplying by it modulo the number of rows permutes the rows.
STRIDE = 2654435761


def write_rows(path: Path, rows: int) -> None:
    """Writes two columns. Column v is the row number, and column k is a permutation of v."""
    data = np.lib.format.open_memmap(path, "w+", np.int64, (rows, 2))
    for start in range(0, rows, MEGABYTE):
        values = np.arange(start, min(start + MEGABYTE, rows))
        data[start : start + MEGABYTE] = np.stack([values * STRIDE % rows, values], axis=1)


def column_sum(table: mr.Table, column: str) -> int:
    sums = table.map_batches(lambda batch: {"sum": batch[column].sum()}).compute()
    return sum(sums["sum"].to_pylist())


def sort(table: mr.Table, rows: int) -> None:
    def key_range(batch: dict[str, Any]) -> dict[str, Any]:
        assert (np.diff(batch["k"]) == 1).all() and (batch["v"] * STRIDE % rows == batch["k"]).all()
        return {"start": batch["k"][0], "stop": batch["k"][-1] + 1}

    ranges = table.sort("k").map_batches(key_range).compute().to_pydict()
    assert [*ranges["start"], rows] == [0, *ranges["stop"]]


def reduce(table: mr.Table, rows: int) -> None:
    def sum_group(group: dict[str, Any]) -> dict[str, Any]:
        assert len(group["v"]) == ROWS_PER_GROUP
        return {"v": group["v"].sum()}

    sums = table.assign(k=mr.col("k") // ROWS_PER_GROUP).reduce("k", sum_group)
    assert column_sum(sums, "v") == rows * (rows - 1) // 2


def combine(table: mr.Table, rows: int) -> None:
    pairs = table.assign(k=mr.col("k") // 2).combine("k", n=mr.count(), v=mr.sum("v"))
    assert column_sum(pairs.filter(mr.col("n") == 2), "v") == rows * (rows - 1) // 2


def merge(table: mr.Table, rows: int) -> None:
    joined = table.merge(table, left_on="k", right_on="v")
    assert column_sum(joined, "k_right") == rows * (rows - 1) // 2


def text_records(table: mr.Table) -> mr.Bag[tuple[int, str]]:
    """Returns a bag of the same size in bytes as the table, with fewer and longer records."""
    sample = table.filter(mr.col("k") % (TEXT_BYTES // ROW_BYTES) == 0)
    return sample.to_bag().map(lambda row: (row.k, str(row.k).zfill(TEXT_BYTES - 8)))


def bag_sort(table: mr.Table, rows: int) -> None:
    def key_range(pairs: Iterator[tuple[int, str]]) -> Iterator[tuple[int, int]]:
        step = TEXT_BYTES // ROW_BYTES
        start = last = next(pairs)[0]
        for key, _ in pairs:
            assert key == last + step
            last = key
        yield start, last + step

    starts, stops = zip(
        *text_records(table).sort().map_partitions(key_range).compute(), strict=True
    )
    assert [*starts, rows] == [0, *stops]


def bag_reduce(table: mr.Table, rows: int) -> None:
    groups = text_records(table).map(lambda pair: (pair[0] // ROWS_PER_GROUP, [pair[1]]))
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
    """Writes the inputs. Returns the command-line arguments that follow `--rank JOB`."""
    blocks = max(1, round(times * ranks * memory / ROW_BYTES / ROWS_PER_GROUP))
    sizes = [ranks * ROWS_PER_GROUP, blocks * ROWS_PER_GROUP]
    for rows in sizes:
        write_rows(folder / f"{rows}.npy", rows)
    return [str(memory), str(folder), *map(str, sizes)]


def measure(job: str, ranks: int, arguments: list[str]) -> dict[str, float]:
    launch = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(ranks)]
    command = [*launch, sys.executable, __file__, "--rank", job, *arguments]
    return dict(json.loads(subprocess.check_output(command)))


def headings(times: list[float]) -> list[str]:
    first, *others = (f"{multiple:g} budget{'s' * (multiple != 1)}" for multiple in times)
    cells = ["job", f"time for an input of {first}"]
    for size in others:
        cells += [f"time for {size}", "ratio of times"]
    last = [first, *others][-1]
    return [*cells, f"peak for {last}", f"spilled for {last}"]


def figures(rounds: list[list[dict[str, float]]]) -> list[str]:
    """Each round has one run for each size. A ratio compares a size with the first one."""
    cells = []
    for size in range(len(rounds[0])):
        cells.append(f"{median(runs[size]['seconds'] for runs in rounds):.2f} s")
        if size:
            ratio = median(runs[size]["seconds"] / runs[0]["seconds"] for runs in rounds)
            cells.append(f"{ratio:.1f}")
    peak = max(runs[-1]["peak"] for runs in rounds)
    spilled = median(runs[-1]["spilled"] for runs in rounds)
    return [*cells, f"{peak:.2f}", f"{spilled / MEGABYTE:,.0f} MB"]


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"run only these jobs, out of {', '.join(JOBS)}"
    )
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--memory", type=int, default=64, help="set the budget per rank, in MB")
    parser.add_argument(
        "--times", type=float, nargs="+", default=[1, 10], help="set the input sizes, in budgets"
    )
    parser.add_argument("--rounds", type=int, default=3, help="set how often each job is timed")
    options = parser.parse_args()
    if unknown := [job for job in options.jobs if job not in JOBS]:
        parser.error(f"there is no job {unknown[0]!r}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    print_row(cells := headings(options.times))
    print("|---" * len(cells) + "|")
    with tempfile.TemporaryDirectory() as folder:
        inputs = [
            prepare(Path(folder), options.ranks, options.memory * MEGABYTE, times)
            for times in options.times
        ]
        for job in options.jobs or JOBS:
            rounds = [
                [measure(job, options.ranks, arguments) for arguments in inputs]
                for _ in range(options.rounds)
            ]
            print_row([job, *figures(rounds)])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        name, budget, input_folder, *counts = sys.argv[2:]
        run_on_rank(name, int(budget), Path(input_folder), *map(int, counts))
    else:
        main()
