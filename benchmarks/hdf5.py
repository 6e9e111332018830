"""Measures summing an HDF5 dataset, against a loop of mpi4py and h5py, and against Dask Array.

The engines take turns. The first round is not timed, and measures memory and the bytes read.
"""

import statistics
import sys
from pathlib import Path

import inputs
from processes import measure, median_ratio, print_table, python_command

RANKS = 2
SCRIPT = Path(__file__).resolve().parent / "jobs" / "hdf5_sum.py"
ENGINES = {"mrgraph": RANKS, "loop": RANKS, "dask": None}
COMPRESSIONS = {"gzip": "gzip", "lzf": "LZF"}
BYTES = 2 << 30


def rows(repeats, shares):
    """Adds to `shares` how much of each file the ranks of mrgraph read together."""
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
                times[name].append(measure(commands[name], reads=path).seconds)
        megabytes = int(size * inputs.SCALE) >> 20
        amount = f"{megabytes / 1024:g} GB" if megabytes >= 1024 else f"{megabytes} MB"
        row = [f"{amount}, {COMPRESSIONS[compression]}"]
        for name, run in first.items():
            peak = max(run.peak_resident) >> 20
            row.append(f"{statistics.median(times[name]):#.3g} s, {peak:,} MB")
            if name != "mrgraph":
                row.append(f"{median_ratio(times['mrgraph'], times[name]):.2f}")
        shares.append(sum(map(int, printed["mrgraph"][1::2])) / path.stat().st_size)
        yield row


def main(repeats):
    shares = []
    titles = ["dataset", "mrgraph", "loop", "ratio", "Dask Array", "ratio"]
    print_table(titles, rows(repeats, shares))
    listed = ", ".join(f"{share:.0%}" for share in shares)
    print(f"\nTogether, the ranks read these shares of the files' bytes: {listed}.")
