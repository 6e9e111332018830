"""Measures the time and memory of mrgraph and of other engines, which are called peers here.

The engines take turns on each job, and their order is reversed from one round to the next. The
first round is not timed. It measures memory, and checks that all answers agree. Times are medians
over the other rounds. Ratios are taken within each round, and the table shows their median. An
input is read into the page cache before each run. A peer that takes over 30 seconds is timed once.

The speed-up with start-up aside subtracts the time of the same command on a tiny input, from the
same round and on as many ranks. Bodo is installed on first use, in an environment of its own.

With --baseline, another git revision of mrgraph takes turns too. It runs the same job scripts as
the working tree. A negative change in time means that the working tree is faster.

The job "python" times ordinary Python functions, in tables of their own and with no baseline. Its
parts are "everyday", "science", "lambdas-against-kernels" and "overhead". The jobs "tpch",
"group-bys" and "skewed-group-bys" time suites of queries against DuckDB, with no baseline either.
"""

import argparse
import contextlib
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

import bodo_peer
import duckdb
import hdf5
import inputs
import python_functions
import screen
import tables
from installs import WORKING_TREE, compile_bytecode, install_baseline, verify
from processes import measure, median_ratio, print_table, python_command

SCRIPTS = Path(__file__).resolve().parent / "jobs"
DASK_GRAPH_JOBS = ("small", "array")
RANKS = 2
# A peer that takes longer than this is timed in the first round only.
SLOW_SECONDS = 30
# Each of these jobs has a table of its own, with no baseline.
OWN_TABLES = {"screen": screen.main, "hdf5": hdf5.main}
MRGRAPH, ONE_RANK = WORKING_TREE.name, "mrgraph on 1 rank"


class Benchmark(NamedTuple):
    job: str
    # This returns the input's path. It is Path itself for a job that has no input.
    get_input: Callable[[], Path]
    peers: list[str]
    # The job's time on this input counts as its start-up.
    get_tiny_input: Callable[[], Path] | None = None


class Rounds(NamedTuple):
    """These are each engine's figures."""

    times: dict[str, list[float]]
    # These are the times on the tiny input, of the engines that ran on it.
    startups: dict[str, list[float]]
    # This is the peak in bytes, summed over the engine's processes.
    memory: dict[str, int]


def all_benchmarks():
    has_spark = shutil.which("java") and importlib.util.find_spec("pyspark")
    words, tiny_words = partial(inputs.words, 1_000_000), partial(inputs.words, 100, 10_000)
    english = partial(words, kind="english")

    def word_count(get_input, *peers):
        return Benchmark("wordcount", get_input, list(peers), tiny_words)

    def octree(suffix, *peers):
        points = partial(inputs.points, suffix)
        return Benchmark("octree", points, list(peers), partial(points, 10_000))

    return {
        "words-1m": word_count(words, "duckdb", "polars", "bodo"),
        "words-10m": word_count(partial(inputs.words, 10_000_000), "duckdb", "bodo"),
        "english": word_count(english, "duckdb", "polars"),
        "octree-text": octree(".txt", "duckdb", "polars", "bodo"),
        "octree-npy": octree(".npy", "duckdb"),
        "octree-poses": Benchmark("octree", inputs.poses, [], partial(inputs.poses, 1000)),
        "join": Benchmark("join", inputs.tpch, ["duckdb", "bodo"], inputs.tiny_tpch),
        "tpch-q2": Benchmark("q2", inputs.tpch, ["duckdb"]),
        "lambdas": Benchmark("lambdas", words, ["dask", *["spark"] * bool(has_spark)], tiny_words),
        "lambda-pairs": Benchmark("lambda_pairs", words, [], tiny_words),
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
    if peer == "bodo":
        return bodo_peer.command(job, source, out, RANKS)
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
    """`engines` maps each engine's name to a function that builds its command."""
    source, order = benchmark.get_input(), list(engines)
    tiny = ONE_RANK in engines and benchmark.get_tiny_input and benchmark.get_tiny_input()
    startups = {MRGRAPH: [], ONE_RANK: []} if tiny else {}
    times, memory, answers = {name: [] for name in engines}, {}, {}

    def run(name, source, is_first=False):
        if name == "bodo":
            source = bodo_peer.readable_input(benchmark.job, source)
        with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
            out, reads = Path(folder, "out"), None if source == Path() else source
            result = measure(engines[name](benchmark.job, source, out), is_first, reads)
            if is_first:
                memory[name] = sum(result.peak_resident)
                answers[name] = read_answer(result.stdout, out)
        return result.seconds

    if "bodo" in engines:
        # This fills Bodo's cache of compiled code, so that compiling does not count as its memory.
        run("bodo", benchmark.get_tiny_input())
    is_slow = {name: run(name, source, is_first=True) > SLOW_SECONDS for name in order}
    if len(set(answers.values())) > 1:
        sys.exit(f"The answers to the {benchmark.job} job differ: {answers}")
    for _ in range(repeats):
        order.reverse()
        for name in order:
            if is_slow[name] and times[name] and name in benchmark.peers:
                continue
            times[name].append(run(name, source))
            if name in startups:
                startups[name].append(run(name, tiny))
    return Rounds(times, startups, memory)


@contextlib.contextmanager
def one_core_busy():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def peer_ratio(times, peer):
    """A slow peer has a time for the first round only."""
    return median_ratio(times[peer], times[MRGRAPH][: len(times[peer])])


def speed_up_without_startup(times, startups):
    """Returns the table's cell. It is empty if the job has no tiny input."""
    if not startups:
        return ""
    one, several = (
        [whole - startup for whole, startup in zip(times[name], startups[name], strict=True)]
        for name in (ONE_RANK, MRGRAPH)
    )
    return f"{median_ratio(one, several):.2f}" if min(one + several) > 0 else "too short"


def column_titles(baseline, options):
    titles = ["job", MRGRAPH]
    if baseline:
        titles += [baseline.name, "change in time"]
    if not options.no_peers:
        titles += [f"speed-up, 1 to {RANKS} ranks", "start-up aside", "peer", "ratio"]
        titles += ["ratio when idle", "share kept"] * options.busy
    return titles


def choose_peers(benchmarks, options):
    """Returns the benchmarks with only those peers that are wanted and can run here."""
    peers = {peer for benchmark in benchmarks.values() for peer in benchmark.peers}
    peers &= set() if options.no_peers else set(options.peers or peers)
    if "bodo" in peers and (obstacle := bodo_peer.install()):
        print(f"Bodo is left out: {obstacle}\n")
        peers.remove("bodo")
    return {
        title: benchmark._replace(peers=[peer for peer in benchmark.peers if peer in peers])
        for title, benchmark in benchmarks.items()
    }


def table_rows(benchmarks, baseline, options, peer_ratios):
    """Yields each job's rows as soon as it has run. Adds the chart's figures to `peer_ratios`."""
    for title, benchmark in benchmarks.items():
        rivals = {MRGRAPH: partial(mrgraph_command, WORKING_TREE, RANKS)}
        rivals |= {peer: partial(peer_command, peer) for peer in benchmark.peers}
        engines = dict(rivals)
        if baseline:
            engines[baseline.name] = partial(mrgraph_command, baseline, RANKS)
        if not options.no_peers:
            engines[ONE_RANK] = partial(mrgraph_command, WORKING_TREE, 1)
        with one_core_busy() if options.busy else contextlib.nullcontext():
            times, startups, memory = run_rounds(benchmark, engines, options.repeats)
        figures = {
            name: f"{statistics.median(times[name]):.3g} s, {memory[name] >> 20:,} MB"
            for name in engines
        }
        row = [title, figures[MRGRAPH]]
        if baseline:
            change = median_ratio(times[MRGRAPH], times[baseline.name]) - 1
            row += [figures[baseline.name], f"{change:+.1%}"]
        if not options.no_peers:
            row.append(f"{median_ratio(times[ONE_RANK], times[MRGRAPH]):.2f}")
            row.append(speed_up_without_startup(times, startups))
        if not benchmark.peers:
            yield row + [""] * (len(column_titles(baseline, options)) - len(row))
            continue
        idle = run_rounds(benchmark, rivals, options.repeats).times if options.busy else None
        for peer in benchmark.peers:
            ratio = peer_ratios[f"{title}: {peer}"] = peer_ratio(times, peer)
            cells = [f"{peer} {figures[peer]}", f"{ratio:.2f}"]
            if idle:
                idle_ratio = peer_ratio(idle, peer)
                cells += [f"{idle_ratio:.2f}", f"{ratio / idle_ratio:.0%}"]
            yield row + cells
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


def parse_options(known, peers):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"run only these jobs, out of {', '.join(known)}")
    add("--baseline", metavar="REVISION", help="compare the working tree with this git revision")
    add("--no-peers", action="store_true", help="leave out the peers and the run on 1 rank")
    add(
        "--peers",
        type=lambda names: names.split(","),
        metavar="A,B",
        help=f"run only these peers, out of {', '.join(peers)}",
    )
    add(
        "--busy",
        action="store_true",
        help="run beside a process that keeps one core busy, and compare the peers' ratios with"
        " those on the idle machine",
    )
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
    if unknown := set(options.peers or []) - set(peers):
        parser.error(f"there is no peer called {unknown.pop()}")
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
    peers = sorted({peer for benchmark in known.values() for peer in benchmark.peers})
    options = parse_options([*known, *OWN_TABLES, *tables.JOBS, *functions], peers)
    baseline = install_baseline(options.baseline) if options.baseline else None
    installs = [WORKING_TREE, baseline] if baseline else [WORKING_TREE]
    for install in installs:
        compile_bytecode(install)
    verify(installs)

    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    chosen = {name: known[name] for name in options.jobs or known if name in known}
    peer_ratios = {}
    if chosen:
        rows = table_rows(choose_peers(chosen, options), baseline, options, peer_ratios)
        print_table(column_titles(baseline, options), rows)
    with one_core_busy() if options.busy else contextlib.nullcontext():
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
