"""Measures suites of queries on Tables, against DuckDB on as many threads as there are ranks.

The engines take turns on a whole suite. The first round is not timed, and measures memory.
All answers must agree. A ratio is mrgraph's time over DuckDB's, within each round.
"""

import json
import math
import statistics
import sys
from itertools import chain, zip_longest
from pathlib import Path

import inputs
from processes import measure, median_ratio, print_table, python_command

SCRIPT = Path(__file__).resolve().parent / "jobs" / "table_queries.py"
RANKS = {"mrgraph": 2, "duckdb": None}
GROUP_BYS = {"group-bys": "uniform", "skewed-group-bys": "skewed"}
JOBS = ("tpch", *GROUP_BYS)


def are_equal(one, other):
    if isinstance(one, list):
        return len(one) == len(other) and all(map(are_equal, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-9) or (math.isnan(one) and math.isnan(other))
    return one == other


def run_rounds(suite, source, repeats):
    """Returns each engine's times by query, and the peak bytes of its largest process."""
    order, times, peaks, answers = list(RANKS), {engine: {} for engine in RANKS}, {}, {}
    for is_first in [True] + [False] * repeats:
        for engine in order:
            command = python_command(SCRIPT, source, suite, engine, ranks=RANKS[engine])
            run = measure(command, watch_memory=is_first, reads=source)
            peaks.setdefault(engine, max(run.peak_resident, default=0))
            for line in map(json.loads, run.stdout.splitlines()):
                name = line["query"]
                if not are_equal(answers.setdefault(name, line["answer"]), line["answer"]):
                    sys.exit(f"The answers to {name!r} differ: {answers[name]}, {line['answer']}")
                if not is_first:
                    times[engine].setdefault(name, []).append(line["seconds"])
        order.reverse()
    return times, peaks


def compare(times):
    """Returns each query's cells, and the geometric mean of the ratios."""
    cells, ratios = {}, []
    for name, ours in times["mrgraph"].items():
        theirs = times["duckdb"][name]
        ratios.append(median_ratio(ours, theirs))
        medians = (f"{statistics.median(seconds):.2f} s" for seconds in (ours, theirs))
        cells[name] = [*medians, f"{ratios[-1]:.2f}"]
    return cells, f"{statistics.geometric_mean(ratios):.2f}"


def print_tpch(repeats):
    times, peaks = run_rounds("tpch", inputs.tpch(), repeats)
    cells, mean = compare(times)
    rows = [[name.removeprefix("q"), *figures] for name, figures in cells.items()]
    half = math.ceil(len(rows) / 2)
    pairs = zip_longest(rows[:half], rows[half:], fillvalue=[""] * 4)
    print()
    print_table(["query", "mrgraph", "DuckDB", "ratio"] * 2, (a + b for a, b in pairs))
    print(
        f"\nThe geometric mean of the ratios is {mean}. The largest rank peaks at"
        f" {peaks['mrgraph'] >> 20:,} MB, and DuckDB at {peaks['duckdb'] >> 20:,} MB."
    )


def print_group_bys(kinds, repeats):
    """The kinds of input stand side by side."""
    titles, blocks = ["group-by"], []
    for kind in kinds:
        times, peaks = run_rounds("group-bys", inputs.groups(skewed=kind == "skewed"), repeats)
        cells, mean = compare(times)
        cells["geometric mean"] = ["", "", mean]
        cells["peak of a process"] = [*(f"{peaks[engine] >> 20:,} MB" for engine in RANKS), ""]
        titles += [f"{kind}: mrgraph", "DuckDB", "ratio"]
        blocks.append(cells)
    print()
    print_table(titles, ([name, *chain(*(each[name] for each in blocks))] for name in blocks[0]))


def main(jobs, repeats):
    if "tpch" in jobs:
        print_tpch(repeats)
    if kinds := [kind for job, kind in GROUP_BYS.items() if job in jobs]:
        print_group_bys(kinds, repeats)
