"""Predicted against measured time, on inputs that calibration has not seen.

    mrgraph calibrate -n 2
    mpiexec -n 2 python predictions.py --words words.txt --points points.txt --tpch tpch/

generate.py writes words and points, and `tpchgen-cli parquet` a TPC-H folder. Each option takes
several inputs. A time is the median of the repeats, and sums all runs of a job. The exit status is
1 if a prediction is off by more than 30%.
"""

import argparse
import functools
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import mrgraph as mr
from mrgraph.apps.octree import cluster

TOLERANCE = 0.3


def word_count(source: Path, out: Path) -> None:
    counts = mr.read_text(source).flat_map(str.split).frequencies().to_table("word", "count")
    counts.to_csv(out, delimiter="\t", header=False, quote=False, overwrite=True)


def octree(source: Path, out: Path) -> None:
    read = mr.read_npy if source.suffix == ".npy" else mr.read_numbers
    cluster(read(source, columns=["x", "y", "z"]), density=0.0001, bounds=(-4, 4))


def join(source: Path, out: Path) -> None:
    items, orders = (mr.read_parquet(source / f"{name}.parquet") for name in ("lineitem", "orders"))
    joined = items.merge(orders, left_on="l_orderkey", right_on="o_orderkey")
    totals = joined.combine("o_custkey", items=mr.count(), last_part=mr.max("l_partkey"))
    totals.to_parquet(out, overwrite=True)


JOBS = {"words": word_count, "points": octree, "tpch": join}


def timed(job: Callable[[Path], None], scratch: Path) -> tuple[float, float]:
    """Collective. Measured and predicted seconds."""
    with mr.Context(progress=False):
        job(scratch / "out")
        mr.last_run().save(scratch / "run.json")
    runs = json.loads((scratch / "run.json").read_text())["timeline"] if mr.rank() == 0 else []
    totals = tuple(sum(run[name] for run in runs) for name in ("seconds", "predicted_seconds"))
    return mr.broadcast(totals).value


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in JOBS:
        parser.add_argument(f"--{name}", nargs="+", type=Path, default=[], metavar="PATH")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    lines = ["| job | input | predicted | measured | error |", "|---|---|---:|---:|---:|"]
    worst = 0.0
    with tempfile.TemporaryDirectory(dir=".") as own:
        scratch = Path(mr.broadcast(own).value)
        for name, job in JOBS.items():
            for source in getattr(args, name):
                run = functools.partial(job, source)
                times = sorted(timed(run, scratch) for _ in range(args.repeats))
                measured, predicted = times[len(times) // 2]
                error = predicted / measured - 1
                worst = max(worst, abs(error))
                cells = f"{predicted:.2f} s | {measured:.2f} s | {error:+.0%}"
                lines.append(f"| {job.__name__.replace('_', ' ')} | {source.name} | {cells} |")
    if mr.rank() == 0:
        print("\n".join(lines))
    return int(worst > TOLERANCE and mr.rank() == 0)


if __name__ == "__main__":
    sys.exit(main())
