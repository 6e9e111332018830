"""Compares predicted and measured times on inputs that were not used for calibration.

    mrgraph calibrate -n 2
    mpiexec -n 2 python predictions.py [--words words.txt] [--points points.txt] [--tpch tpch/]

Each option takes one or more inputs. With none of them, the inputs are those of run.py. A job may
execute several plans, and its time is their sum. The table shows the median of the repeats.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import inputs
import page_cache
from processes import print_table

import mrgraph as mr
from mrgraph.apps.octree import cluster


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


def standard_jobs() -> list[tuple[str, str, Path]]:
    """Returns each job's title, kind and input. Every rank must call this."""
    jobs = None
    if mr.rank() == 0:
        jobs = [
            ("words-1m", "words", inputs.words(1_000_000)),
            ("words-10m", "words", inputs.words(10_000_000)),
            ("english", "words", inputs.words(1_000_000, kind="english")),
            ("octree-text", "points", inputs.points(".txt")),
            ("octree-npy", "points", inputs.points(".npy")),
            ("join", "tpch", inputs.tpch()),
        ]
    return mr.broadcast(jobs).value


def time_job(job: Callable[[Path, Path], None], source: Path, scratch: Path) -> tuple[float, float]:
    """Returns the job's measured and predicted seconds. Every rank must call this."""
    page_cache.fill(source)
    mr.broadcast(None)
    with mr.Context(progress=False):
        job(source, scratch / "out")
        mr.last_run().save(scratch / "run.json")
    runs = json.loads((scratch / "run.json").read_text())["timeline"] if mr.rank() == 0 else []
    totals = tuple(sum(run[name] for run in runs) for name in ("seconds", "predicted_seconds"))
    return mr.broadcast(totals).value


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in JOBS:
        parser.add_argument(f"--{name}", nargs="+", type=Path, default=[], metavar="PATH")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    given = [(path.name, kind, path) for kind in JOBS for path in getattr(args, kind)]
    rows = []
    with tempfile.TemporaryDirectory(dir=".") as local_folder:
        scratch = Path(mr.broadcast(local_folder).value)
        for title, kind, source in given or standard_jobs():
            times = sorted(time_job(JOBS[kind], source, scratch) for _ in range(args.repeats))
            measured, predicted = times[len(times) // 2]
            error = predicted / measured - 1
            rows.append([title, f"{predicted:.2f} s", f"{measured:.2f} s", f"{error:+.0%}"])
    if mr.rank() == 0:
        print_table(["job", "predicted", "measured", "error"], rows)


if __name__ == "__main__":
    main()
