"""Runs mrgraph and its peers in alternation, checks that they agree, and reports time and memory.

A first run of each contender warms the page cache, and gives its answer and its memory. A ratio is
the median, over the later rounds, of a peer's time to ours in the same round.
"""

import argparse
import importlib.util
import json
import shutil
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import inputs
from processes import measure, print_table, python

JOBS = inputs.HERE / "jobs"
OURS, ALONE = "mrgraph", "mrgraph, 1 rank"


class Benchmark(NamedTuple):
    job: str
    source: Callable[[], Path]
    # The first peer is the one that the target names: its time over ours should be at least that.
    peers: list[str]
    target: float | None = None


def benchmarks():
    has_spark = shutil.which("java") and importlib.util.find_spec("pyspark")
    both, words = ["duckdb", "polars"], partial(inputs.words, 1_000_000)
    return {
        "words-1m": Benchmark("wordcount", words, both, 2.5),
        "words-10m": Benchmark("wordcount", partial(inputs.words, 10_000_000), ["duckdb"], 2.5),
        "english": Benchmark("wordcount", partial(words, kind="english"), both),
        "octree-text": Benchmark("octree", partial(inputs.points, ".txt"), both, 2),
        "octree-npy": Benchmark("octree", partial(inputs.points, ".npy"), ["duckdb"]),
        "octree-poses": Benchmark("octree", inputs.poses, []),
        "join": Benchmark("join", inputs.tpch, ["duckdb"], 1),
        "tpch-q2": Benchmark("q2", inputs.tpch, ["duckdb"], 0.5),
        "lambdas": Benchmark("lambdas", words, ["dask", "spark"] if has_spark else ["dask"], 4),
        "trivial": Benchmark("trivial", Path, ["imports"], 1 / 1.5),
        "loop-round": Benchmark("loop", Path, ["dask"], 10),
        "dask-small": Benchmark("small", Path, ["distributed"], 3),
        "dask-array": Benchmark("array", Path, ["distributed"], 1),
    }


def command(job, contender, source, out):
    ranks = {OURS: 2, ALONE: 1, "imports": 2}.get(contender)
    if job in ("small", "array"):
        return python(JOBS / "dask_graphs.py", job, OURS if ranks else contender, ranks=ranks)
    if contender not in (OURS, ALONE):
        return python(JOBS / "peers.py", job, contender, source, out, ranks=ranks)
    if job == "wordcount":
        return python("-m", "mrgraph", job, source, "--output", out, ranks=ranks)
    if job == "octree":
        bounds = [] if source.suffix == ".pdbqt" else ["--bounds", -4, 4]
        options = [*bounds, "--density", 0.0001, "--json"]
        return python("-m", "mrgraph", job, source, *options, ranks=ranks)
    return python(JOBS / "ours.py", job, source, out, ranks=ranks)


def answer(printed, out):
    """What was printed; else the number of rows written, and a digest of them in any order."""
    if printed:
        return str(json.loads(printed)["level"]) if printed.startswith("{") else printed.strip()
    rows = f"read_csv('{out}/*.csv', delim='\t', header=false, quote='', all_varchar=true)"
    rows = f"'{out}/*.parquet'" if any(out.glob("*.parquet")) else rows
    return str(duckdb.sql(f"select count(*), sum(hash(r::varchar)) from {rows} r").fetchall())


def compare(benchmark, repeats):
    """Each contender's times, and its peak bytes over all its processes."""
    source, contenders = benchmark.source(), [OURS, *benchmark.peers, ALONE]
    times, memory, answers = {name: [] for name in contenders}, {}, {}
    for is_first in [True] + [False] * repeats:
        for name in contenders:
            with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
                out = Path(folder, "out")
                run = measure(command(benchmark.job, name, source, out), watch_memory=is_first)
                if is_first:
                    memory[name], answers[name] = sum(run.peaks), answer(run.printed, out)
                else:
                    times[name].append(run.seconds)
        if len(set(answers.values())) > 1:
            raise SystemExit(f"the answers to {benchmark.job} differ: {answers}")
    return times, memory


def ratio(times, name):
    return statistics.median(a / b for a, b in zip(times[name], times[OURS], strict=True))


def rows(chosen, repeats, ratios):
    for title, benchmark in chosen.items():
        times, memory = compare(benchmark, repeats)
        shown = {
            name: f"{statistics.median(times[name]):.3g} s, {memory[name] >> 20:,} MB"
            for name in times
        }
        ours = [title, shown[OURS], f"{ratio(times, ALONE):.2f}"]
        if not benchmark.peers:
            yield [*ours, "", "", ""]
        for peer in benchmark.peers:
            target = benchmark.target if peer == benchmark.peers[0] else None
            found = ratios[f"{title}: {peer}"] = ratio(times, peer), target
            verdict = target and f"{target:.3g}, {'met' if found[0] >= target else '**missed**'}"
            yield [*ours, f"{peer} {shown[peer]}", f"{found[0]:.2f}", verdict or ""]
            ours = ["", "", ""]


def draw(ratios, file):
    from matplotlib.figure import Figure

    figure = Figure((7, 0.9 + 0.28 * len(ratios)), layout="constrained")
    axes, (found, targets) = figure.subplots(), zip(*ratios.values(), strict=True)
    bars = axes.barh(list(ratios), [value - 1 for value in found], left=1, color="#7aa6c9")
    axes.bar_label(bars, [f"{value:.2f}" for value in found], padding=4)
    marks = [target or float("nan") for target in targets]
    axes.scatter(marks, list(ratios), s=150, color="black", marker="|", label="target")
    axes.axvline(1, color="grey")
    axes.set(xscale="log", xlabel="the peer's time over mrgraph's", xlim=(0.3, 2 * max(found)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(file)


def main():
    known = benchmarks()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", type=Path, default=inputs.FOLDER.parent / "ratios.svg")
    options = parser.parse_args()
    if unknown := set(options.names) - known.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    chosen, ratios = {name: known[name] for name in options.names or known}, {}
    titles = ["job", "mrgraph", "speed-up, 1 to 2 ranks", "peer", "ratio", "target"]
    print_table(titles, rows(chosen, options.repeats, ratios))
    if ratios:
        draw(ratios, options.chart)
        print(f"\nThe chart is in {options.chart}.")


if __name__ == "__main__":
    main()
