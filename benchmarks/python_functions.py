"""Measures jobs that are written as ordinary Python functions, which mrgraph compiles.

The contenders take turns, and all their answers must agree. The first round is not timed, and
measures memory. Slow contenders skip it, and join only the middle rounds of the rest, so that a
drift in the machine's speed favours nobody.
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import inputs
from processes import measure, median_ratio, print_table, python_command

RANKS = 2
SCRIPTS = Path(__file__).resolve().parent / "jobs"
TITLES = {"mrgraph": "mrgraph", "loop": "plain loop", "off": '`compile="off"`', "dask": "Dask Bag"}
CONTENDERS = tuple(TITLES)
EVERYDAY = ("words", "logs", "cells", "kmers", "listings", "kmeans")
SCIENCE = ("stars", "leptons", "weather", "trades", "formulas", "photons")
OVERHEAD = {
    "short": "too short to compile",
    "regex": "a regular expression, which is not compiled",
    "big-integers": "integers past 64 bits, which fall back",
}
WORD_COUNT = "lambdas-against-kernels"
JOBS = (*EVERYDAY, *SCIENCE, WORD_COUNT, *OVERHEAD)
GROUPS = {"python": JOBS, "everyday": EVERYDAY, "science": SCIENCE, "overhead": OVERHEAD}


class Contender(NamedTuple):
    command: list[str]
    source: Path
    compile: str = "auto"
    # A slow contender runs only this many rounds, and its memory is not measured.
    slow_repeats: int | None = None


class Result(NamedTuple):
    times: list[float]
    # This is the peak memory of the largest process, in bytes.
    peak: int | None

    @property
    def seconds(self):
        return statistics.median(self.times)

    def __str__(self):
        return f"{self.seconds:.3g} s" + (f", {self.peak >> 20:,} MB" if self.peak else "")


def contender(name, job, slow_repeats=None):
    engine = "mrgraph" if name == "off" else name
    source = inputs.python_jobs()
    arguments = SCRIPTS / "python_jobs.py", engine, job, source
    command = python_command(*arguments, ranks=RANKS if engine == "mrgraph" else None)
    if name == "mrgraph":
        return Contender(command, source)
    return Contender(command, source, "off", slow_repeats)


def run_rounds(job, contenders, repeats):
    """Returns each contender's result. Exits if their answers differ."""
    times, peaks, answers = {name: [] for name in contenders}, {}, {}

    def run(name, watch_memory=False):
        each = contenders[name]
        measured = measure(each.command, watch_memory, each.source, compile=each.compile)
        answers.setdefault(measured.stdout.strip(), name)
        if len(answers) > 1:
            sys.exit(f"The answers to the {job} job differ: {answers}")
        return measured

    for name, each in contenders.items():
        if each.slow_repeats is None:
            peaks[name] = max(run(name, watch_memory=True).peak_resident, default=0)
    counts = {name: each.slow_repeats or repeats for name, each in contenders.items()}
    rounds, order = max(counts.values()), list(contenders)
    for number in range(rounds):
        for name in order:
            if 0 <= number - (rounds - counts[name]) // 2 < counts[name]:
                times[name].append(run(name).seconds)
        order.reverse()
    return {name: Result(times[name], peaks.get(name)) for name in contenders}


def speed_rows(jobs, names, repeats, slow_repeats):
    """Yields a row for each job, and then the geometric means of the ratios."""
    ratios = {name: [] for name in names if name != "mrgraph" and "mrgraph" in names}
    for job in jobs:
        results = run_rounds(job, {n: contender(n, job, slow_repeats) for n in names}, repeats)
        row = [job]
        for name in names:
            row.append(results[name])
            if name in ratios:
                ratios[name].append(results[name].seconds / results["mrgraph"].seconds)
                row.append(f"{ratios[name][-1]:.2f}")
        yield row
    if ratios and len(jobs) > 1:
        means = (f"{statistics.geometric_mean(each):.2f}" for each in ratios.values())
        yield ["geometric mean", "", *(cell for mean in means for cell in ("", mean))]


def speed_titles(group, names):
    titles = [f"{group} job"]
    for name in names:
        titles.append(TITLES[name])
        if name != "mrgraph" and "mrgraph" in names:
            titles.append("ratio")
    return titles


def word_count_rows(repeats):
    source = inputs.words(1_000_000)
    jobs = {
        "word_kernels": "`str.split` and `frequencies`, in kernels",
        "lambda_pairs": "three lambdas, through `combine`",
        "lambdas": "four lambdas, through `foldby`",
    }
    contenders = {
        job: Contender(
            python_command(SCRIPTS / "mrgraph_jobs.py", job, source, "", ranks=RANKS), source
        )
        for job in jobs
    }
    results = run_rounds(WORD_COUNT, contenders, repeats)
    for job, result in results.items():
        yield jobs[job], result, f"{median_ratio(result.times, results['word_kernels'].times):.2f}"


def overhead_rows(jobs, repeats):
    """A difference of a few percent needs every round, so neither contender counts as slow."""
    for job in jobs:
        contenders = {name: contender(name, job) for name in ("mrgraph", "off")}
        auto, off = run_rounds(job, contenders, repeats).values()
        yield OVERHEAD[job], auto, off, f"{median_ratio(auto.times, off.times) - 1:+.1%}"


def main(chosen, contenders, repeats, slow_repeats):
    """`chosen` has names of jobs and of groups. Other names are ignored."""
    chosen = {job for name in chosen for job in GROUPS.get(name, [name])}
    names = [name for name in CONTENDERS if name in contenders]
    for group in "everyday", "science":
        if jobs := [job for job in GROUPS[group] if job in chosen]:
            print("\nA ratio is the time to its left divided by mrgraph's. Memory is one rank's.\n")
            print_table(speed_titles(group, names), speed_rows(jobs, names, repeats, slow_repeats))
    if WORD_COUNT in chosen:
        print()
        titles = ["word count", "time, largest rank", "ratio to the kernels' time"]
        print_table(titles, word_count_rows(repeats))
    if jobs := [job for job in OVERHEAD if job in chosen]:
        print()
        titles = ["job", '`compile="auto"`', '`compile="off"`', "change in time"]
        print_table(titles, overhead_rows(jobs, repeats))
