"""Measures suites of queries on Tables, against DuckDB on as many threads as there are ranks.

The engines take turns on a whole suite. The first round is not timed: it fills the page cache and
measures memory. All answers must agree. Ratios are taken within each round.
"""

import json
import math
import statistics
import sys
from functools import partial
from pathlib import Path

import inputs
from processes import measure, print_table, python_command

SCRIPT = Path(__file__).resolve().parent / "jobs" / "table_queries.py"
RANKS = {"mrgraph": 2, "duckdb": None}
# Each job's suite, and the function that returns its input.
JOBS = {
    "tpch": ("tpch", inputs.tpch),
    "group-bys": ("group-bys", inputs.groups),
    "skewed-group-bys": ("group-bys", partial(inputs.groups, skewed=True)),
}


def are_equal(one, other):
    if isinstance(one, list):
        return len(one) == len(other) and all(map(are_equal, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-9)
    return one == other


def run_rounds(suite, source, repeats):
    """Returns each engine's times by query, and the peak bytes of its largest process."""
    order, times, peaks, answers = list(RANKS), {engine: {} for engine in RANKS}, {}, {}
    for is_first in [True] + [False] * repeats:
        for engine in order:
            command = python_command(SCRIPT, source, suite, engine, ranks=RANKS[engine])
            run = measure(command, watch_memory=is_first)
            peaks.setdefault(engine, max(run.peak_resident, default=0))
            for line in map(json.loads, run.stdout.splitlines()):
                name = line["query"]
                if not are_equal(answers.setdefault(name, line["answer"]), line["answer"]):
                    sys.exit(f"The answers to {name!r} differ: {answers[name]}, {line['answer']}")
                if not is_first:
                    times[engine].setdefault(name, []).append(line["seconds"])
        order.reverse()
    return times, peaks


def table_rows(times, peaks):
    ratios = []
    for name, ours in times["mrgraph"].items():
        theirs = times["duckdb"][name]
        ratios.append(statistics.median(a / b for a, b in zip(ours, theirs, strict=True)))
        medians = (f"{statistics.median(seconds):.2f} s" for seconds in (ours, theirs))
        yield [name, *medians, f"{ratios[-1]:.2f}"]
    yield ["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"]
    yield ["peak of a process", *(f"{peaks[engine] >> 20:,} MB" for engine in RANKS), ""]


def main(jobs, repeats):
    for job in filter(JOBS.__contains__, jobs):
        suite, get_input = JOBS[job]
        rows = table_rows(*run_rounds(suite, get_input(), repeats))
        print()
        print_table([job, "mrgraph", "DuckDB", "mrgraph's time over DuckDB's"], rows)
