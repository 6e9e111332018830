"""Measures the time and memory of mrgraph and of other engines, which are called peers here.

The engines take turns on each job, and their order is reversed from one round to the next. The
first round is not timed. It fills the page cache, measures memory, and checks that all answers
agree. Times are medians over the other rounds. Ratios are taken within each round, and the table
shows their median.

With --baseline, another git revision of mrgraph takes turns too. It runs the same job scripts as
the working tree. A negative change in time means that the working tree is faster.

The job "python" times ordinary Python functions, in tables of their own and with no baseline. Its
parts are "everyday", "science", "lambdas-against-kernels" and "overhead". The jobs "tpch",
"group-bys" and "skewed-group-bys" time suites of queries against DuckDB, with no baseline either.
"""

import argparse
import atexit
import importlib.util
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import hdf5
import inputs
import python_functions
import screen
import tables
from installs import WORKING_TREE, compile_bytecode, install_baseline, verify
from processes import measure, print_table, python_command

SCRIPTS = Path(__file__).resolve().parent / "jobs"
DASK_GRAPH_JOBS = ("small", "array")
RANKS = 2
# Each of these jobs has a table of its own, with no baseline.
OWN_TABLES = {"screen": screen.main, "hdf5": hdf5.main}
MRGRAPH, ONE_RANK = WORKING_TREE.name, "mrgraph on 1 rank"


class Benchmark(NamedTuple):
    job: str
    # This returns the input's path. It is Path itself for a job that has no input.
    get_input: Callable[[], Path]
    peers: list[str]


def all_benchmarks():
    has_spark = shutil.which("java") and importlib.util.find_spec("pyspark")
    words = partial(inputs.words, 1_000_000)
    return {
        "words-1m": Benchmark("wordcount", words, ["duckdb", "polars"]),
        "words-10m": Benchmark("wordcount", partial(inputs.words, 10_000_000), ["duckdb"]),
        "english": Benchmark("wordcount", partial(words, kind="english"), ["duckdb", "polars"]),
        "octree-text": Benchmark("octree", partial(inputs.points, ".txt"), ["duckdb", "polars"]),
        "octree-npy": Benchmark("octree", partial(inputs.points, ".npy"), ["duckdb"]),
        "octree-poses": Benchmark("octree", inputs.poses, []),
        "join": Benchmark("join", inputs.tpch, ["duckdb"]),
        "tpch-q2": Benchmark("q2", inputs.tpch, ["duckdb"]),
        "lambdas": Benchmark("lambdas", words, ["dask", "spark"] if has_spark else ["dask"]),
        "lambda-pairs": Benchmark("lambda_pairs", words, []),
        "trivial": Benchmark("trivial", Path, ["imports"]),
        "loop-round": Benchmark("loop", Path, ["dask"]),
        "dask-small": Benchmark("small", Path, ["distributed"]),
        "dask-array": Benchmark("array", Path, ["distributed"]),
    }


def mrgraph_command(install, ranks, job, source, out):
    if job in DASK_GRAPH_JOBS:
        arguments = [SCRIPTS / "dask_graphs.py", job, "mrgraph"]
    elif job == "wordcount":
        arguments = ["-m", "mrgraph", job, source, "--output", out]
    elif job == "octree":
        bounds = [] if source.suffix == ".pdbqt" else ["--bounds", -4, 4]
        arguments = ["-m", "mrgraph", job, source, *bounds, "--density", 0.0001, "--json"]
    else:
        arguments = [SCRIPTS / "mrgraph_jobs.py", job, source, out]
    return python_command(*arguments, ranks=ranks, python=install.python)


def peer_command(peer, job, source, out):
    if job in DASK_GRAPH_JOBS:
        return python_command(SCRIPTS / "dask_graphs.py", job, peer)
    ranks = RANKS if peer == "imports" else None
    return python_command(SCRIPTS / "peer_jobs.py", job, peer, source, out, ranks=ranks)


def read_answer(stdout, out):
    """Returns what a job printed, or else the count and checksum of the rows that it wrote.

    The checksum does not depend on the order of the rows. An octree's answer is its level.
    """
    if stdout:
        return str(json.loads(stdout)["level"]) if stdout.startswith("{") else stdout.strip()
    rows = f"read_csv('{out}/*.csv', delim='\t', header=false, quote='', all_varchar=true)"
    rows = f"'{out}/*.parquet'" if any(out.glob("*.parquet")) else rows
    return str(duckdb.sql(f"select count(*), sum(hash(r::varchar)) from {rows} r").fetchall())


def run_rounds(benchmark, engines, repeats):
    """Returns each engine's times, and its peak memory in bytes summed over its processes.

    `engines` maps each engine's name to a function that builds its command.
    """
    source, order = benchmark.get_input(), list(engines)
    times, memory, answers = {name: [] for name in engines}, {}, {}
    for is_first in [True] + [False] * repeats:
        for name in order:
            with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
                out = Path(folder, "out")
                run = measure(engines[name](benchmark.job, source, out), watch_memory=is_first)
                if is_first:
                    memory[name] = sum(run.peak_resident)
                    answers[name] = read_answer(run.stdout, out)
                else:
                    times[name].append(run.seconds)
        if len(set(answers.values())) > 1:
            sys.exit(f"The answers to the {benchmark.job} job differ: {answers}")
        order.reverse()
    return times, memory


def median_ratio(numerators, denominators):
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def column_titles(baseline, with_peers):
    titles = ["job", MRGRAPH]
    if baseline:
        titles += [baseline.name, "change in time"]
    if with_peers:
        titles += [f"speed-up, 1 to {RANKS} ranks", "peer", "ratio"]
    return titles


def table_rows(benchmarks, baseline, with_peers, repeats, peer_ratios):
    """Yields each job's rows as soon as it has run. Adds the chart's figures to `peer_ratios`."""
    for title, benchmark in benchmarks.items():
        engines = {MRGRAPH: partial(mrgraph_command, WORKING_TREE, RANKS)}
        if baseline:
            engines[baseline.name] = partial(mrgraph_command, baseline, RANKS)
        if with_peers:
            engines |= {peer: partial(peer_command, peer) for peer in benchmark.peers}
            engines[ONE_RANK] = partial(mrgraph_command, WORKING_TREE, 1)
        times, memory = run_rounds(benchmark, engines, repeats)
        figures = {
            name: f"{statistics.median(times[name]):.3g} s, {memory[name] >> 20:,} MB"
            for name in engines
        }
        row = [title, figures[MRGRAPH]]
        if baseline:
            change = median_ratio(times[MRGRAPH], times[baseline.name]) - 1
            row += [figures[baseline.name], f"{change:+.1%}"]
        if not with_peers:
            yield row
            continue
        row.append(f"{median_ratio(times[ONE_RANK], times[MRGRAPH]):.2f}")
        if not benchmark.peers:
            yield [*row, "", ""]
        for peer in benchmark.peers:
            ratio = peer_ratios[f"{title}: {peer}"] = median_ratio(times[peer], times[MRGRAPH])
            yield [*row, f"{peer} {figures[peer]}", f"{ratio:.2f}"]
            row = [""] * len(row)


def draw_chart(peer_ratios, file):
    from matplotlib.figure import Figure

    figure = Figure((7, 0.9 + 0.28 * len(peer_ratios)), layout="constrained")
    axes, ratios = figure.subplots(), list(peer_ratios.values())
    bars = axes.barh(list(peer_ratios), [ratio - 1 for ratio in ratios], left=1, color="#7aa6c9")
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=4)
    axes.axvline(1, color="grey")
    limits = min(1, *ratios) / 2, max(1, *ratios) * 2
    axes.set(xscale="log", xlabel="the peer's time divided by mrgraph's", xlim=limits)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.invert_yaxis()
    figure.savefig(file)


def parse_options(known):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"run only these jobs, out of {', '.join(known)}")
    add("--baseline", metavar="REVISION", help="compare the working tree with this git revision")
    add("--no-peers", action="store_true", help="leave out the peers and the run on 1 rank")
    add("--busy", action="store_true", help="run beside a process that keeps one core busy")
    add("--repeats", type=int, default=5, metavar="N", help="time N rounds (default: 5)")
    add(
        "--contenders",
        type=lambda names: names.split(","),
        metavar="A,B",
        help="run the everyday and science jobs only on these, out of"
        f" {', '.join(python_functions.CONTENDERS)}",
    )
    add(
        "--slow-repeats",
        type=int,
        default=1,
        metavar="N",
        help="time N rounds of those contenders other than mrgraph (default: 1)",
    )
    chart = inputs.FOLDER.parent / "ratios.svg"
    add("--chart", type=Path, default=chart, metavar="FILE", help="draw the peers' ratios in FILE")
    options = parser.parse_intermixed_args()
    if unknown := set(options.jobs) - set(known):
        parser.error(f"there is no job called {unknown.pop()}")
    if min(options.repeats, options.slow_repeats) < 1:
        parser.error("--repeats and --slow-repeats must be at least 1")
    if options.contenders is None:
        options.contenders = ["mrgraph"] if options.no_peers else python_functions.CONTENDERS
    if unknown := set(options.contenders) - set(python_functions.CONTENDERS):
        parser.error(f"there is no contender called {unknown.pop()}")
    return options


def main():
    known = all_benchmarks()
    functions = [*python_functions.GROUPS, *python_functions.JOBS]
    options = parse_options([*known, *OWN_TABLES, *tables.JOBS, *functions])
    baseline = install_baseline(options.baseline) if options.baseline else None
    installs = [WORKING_TREE, baseline] if baseline else [WORKING_TREE]
    for install in installs:
        compile_bytecode(install)
    verify(installs)

    if options.busy:
        atexit.register(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    chosen = {name: known[name] for name in options.jobs or known if name in known}
    with_peers, peer_ratios = not options.no_peers, {}
    rows = table_rows(chosen, baseline, with_peers, options.repeats, peer_ratios)
    if chosen:
        print_table(column_titles(baseline, with_peers), rows)
    for name, print_own_table in OWN_TABLES.items():
        if name in options.jobs or not options.jobs:
            print()
            print_own_table(options.repeats)
    tables.main(options.jobs or tables.JOBS, options.repeats)
    python_functions.main(
        options.jobs or ["python"], options.contenders, options.repeats, options.slow_repeats
    )
    if peer_ratios:
        draw_chart(peer_ratios, options.chart)
        print(f"\nThe chart is in {options.chart}.")


if __name__ == "__main__":
    main()
