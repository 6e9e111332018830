"""Measures summing an HDF5 dataset, against a loop of mpi4py and h5py, and against Dask Array.

The engines take turns. The first round is not timed, and measures memory and the bytes read.
"""

import statistics
import sys
from pathlib import Path

import inputs
from processes import measure, print_table, python_command

RANKS = 2
SCRIPT = Path(__file__).resolve().parent / "jobs" / "hdf5_sum.py"
ENGINES = {"mrgraph": RANKS, "loop": RANKS, "dask": None}
BYTES = 2 << 30


def rows(repeats):
    for compression, size in ("gzip", BYTES), ("lzf", BYTES), ("gzip", BYTES // 8):
        path, order = inputs.hdf5(compression, size // 8), list(ENGINES)
        commands = {n: python_command(SCRIPT, n, path, ranks=ENGINES[n]) for n in ENGINES}
        first = {name: measure(commands[name], watch_memory=True) for name in order}
        printed = {name: run.stdout.split() for name, run in first.items()}
        if len({total for words in printed.values() for total in words[::2]}) > 1:
            sys.exit(f"The sums differ: {printed}")
        times = {name: [] for name in order}
        for _ in range(repeats):
            order.reverse()
            for name in order:
                times[name].append(measure(commands[name]).seconds)
        title = f"{int(size * inputs.SCALE) >> 20:,} MB, {compression}"
        for name, run in first.items():
            ratios = (a / b for a, b in zip(times["mrgraph"], times[name], strict=True))
            shares = (int(count) / path.stat().st_size for count in printed[name][1::2])
            yield (
                title if name == "mrgraph" else "",
                name,
                f"{statistics.median(times[name]):.3g} s",
                f"{statistics.median(ratios):.2f}",
                f"{max(run.peak_resident) >> 20:,} MB",
                " + ".join(f"{share:.0%}" for share in shares),
            )


def main(repeats):
    titles = ["dataset", "engine", "time", "mrgraph's over it", "largest process", "file read"]
    print_table(titles, rows(repeats))
