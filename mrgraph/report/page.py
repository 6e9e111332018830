"""The HTML report of a context's runs: one page, with no scripts and no external resources."""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from mrgraph.report.marks import marks_after_run
from mrgraph.report.markup import Markup, table, tag
from mrgraph.report.operator_picture import Annotations
from mrgraph.report.picture import inline_svg, of_operators, of_steps
from mrgraph.report.timeline import Column, timeline
from mrgraph.report.units import counted, duration, number, prediction, size
from mrgraph.runtime.execution.history import Entry, History, RunTotals
from mrgraph.runtime.execution.measures import PHASES, FloatArray

# Skew is highlighted if the busiest rank has at least this many times the mean.
_MIN_NOTABLE_SKEW = 1.5
# Skew means nothing, and is not highlighted, if the busiest rank worked for less time than this.
_MIN_NOTABLE_SECONDS = 0.05
_MAX_SKIPPED_ROWS = 1000
_SUPERSTEPS_CAPTION = (
    "Each figure is the maximum over the ranks. Skew is the longest computing time on any rank,"
    " divided by the mean."
)
_OPERATORS_CAPTION = (
    "Time is the maximum over the ranks. Skew is the largest number of rows on any rank, divided"
    " by the mean."
)
_FUNCTIONS_CAPTION = (
    "A function counts as compiled if any rank compiled it. The interpreter redoes each record that"
    " compiled code cannot handle."
)
_NO_PICTURE = (
    "A plan is drawn here if it is not too large, and if Graphviz is installed:"
    " pip install 'mrgraph[draw]'"
)


def report_page(history: History, detailed: bool) -> str:
    """With `detailed`, the pictures show operators instead of the user's steps."""
    total = functools.reduce(RunTotals.merged_with, history.timeline)
    slowest = max(history.entries, key=lambda entry: entry.measures.seconds)
    ranks = counted(total.phases.shape[1], "rank")
    body = [tag("h1", "mrgraph report"), tag("p", f"{counted(total.runs, 'run')} on {ranks}")]
    body.append(_summary_figures(total))
    if skipped := dict(file for entry in history.entries for file in entry.measures.skipped):
        body += _skipped_section(skipped)
    if total.runs > 1:
        body += [tag("h2", "All runs"), timeline(_run_columns(history))]
    body.append(tag("h2", "Plans"))
    if omitted_runs := total.runs - sum(entry.runs for entry in history.entries):
        omitted = counted(omitted_runs, "quicker run")
        body.append(tag("p", f"The totals above include {omitted} not listed below."))
    body += [_plan_section(entry, total, entry is slowest, detailed) for entry in history.entries]
    style = tag("style", Markup((files("mrgraph.report") / "page.css").read_text()))
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><title>mrgraph report</title>'
        f"{style}</head>{tag('body', *body)}</html>\n"
    )


def _summary_figures(total: RunTotals) -> Markup:
    computing, exchanging, waiting = total.phases.sum(axis=1) / (total.phases.sum() or 1)
    figures = {
        "measured": duration(total.seconds),
        "predicted": _predicted(total.predicted_seconds, total.unknown_work),
        "peak memory of a rank": size(total.peak_memory),
        "spilled": size(total.bytes_spilled),
        "computing": f"{computing:.0%}",
        "exchanging": f"{exchanging:.0%}",
        "waiting": f"{waiting:.0%}",
        "sent": size(total.bytes_sent),
    }
    return tag("dl", *(tag("div", tag("dt", k), tag("dd", v)) for k, v in figures.items()))


def _predicted(seconds: float, functions: Sequence[str]) -> str:
    """Formats a prediction for a place whose heading already says that it is one."""
    if functions:
        return tag("span", prediction(seconds, functions), class_="unknown")
    return duration(seconds)


def _skipped_section(reasons: dict[str, str]) -> list[Markup]:
    rows = sorted(reasons.items())[:_MAX_SKIPPED_ROWS]
    shown = f" The first {len(rows):,} are listed." if len(rows) < len(reasons) else ""
    return [
        tag("h2", "Skipped files"),
        tag("p", f"The readers left out {counted(len(reasons), 'bad file')}.{shown}"),
        tag("div", table(["file", "reason"], rows, class_="skipped"), class_="wide"),
    ]


def _run_columns(history: History) -> list[Column]:
    """Returns a timeline column for each run, or for each range of runs that was merged."""
    columns, runs_before = [], 0
    for totals in history.timeline:
        label = _runs_label(runs_before + 1, runs_before + totals.runs)
        columns.append(Column(label, totals.seconds, totals.phases))
        runs_before += totals.runs
    return columns


def _runs_label(first: int, last: int) -> str:
    return f"run {first}" if first == last else f"runs {first}-{last}"


def _plan_section(entry: Entry, total: RunTotals, is_open: bool, detailed: bool) -> Markup:
    """Returns the collapsible section of one plan: its timeline, its tables and its picture."""
    seconds = entry.measures.seconds
    summed = f", the sum of {counted(entry.runs, 'run')}" if entry.runs > 1 else ""
    summary = tag(
        "summary",
        tag("b", _runs_label(entry.first, entry.last)),
        f": {entry.operation} at {os.path.basename(entry.place)}{summed}",
        tag(
            "span",
            tag(
                "small",
                f"{prediction(entry.predicted_seconds, entry.outline.unknown_work())}, measured ",
            ),
            _duration_with_bar(seconds, total.seconds),
        ),
    )
    phases = np.array([entry.measures.supersteps[phase] for phase in PHASES])
    columns = [
        Column(f"superstep {step + 1}", step_seconds, phases[:, :, step])
        for step, step_seconds in enumerate(phases.sum(axis=0).max(axis=0))
    ]
    remarks = _remarks(entry)
    parts = [
        timeline(columns),
        tag("h3", "Supersteps"),
        tag("p", _SUPERSTEPS_CAPTION),
        tag("div", _superstep_table(entry, columns), class_="wide"),
        tag("h3", "Operators"),
        tag("p", _OPERATORS_CAPTION),
        tag("div", _operator_table(entry, remarks), class_="wide"),
    ]
    if entry.measures.functions:
        parts += [
            tag("h3", "Functions"),
            tag("p", _FUNCTIONS_CAPTION),
            tag("div", _function_table(entry), class_="wide"),
        ]
    # A record of release 0.1.0 does not say which operators are the user's steps.
    if detailed or not entry.outline.calls:
        graph = of_operators(entry.outline, _annotations(entry, columns, remarks))
    else:
        graph = of_steps(entry.outline, marks_after_run(entry.measures.functions), entry.measures)
    if picture := inline_svg(graph):
        parts += [tag("h3", "Plan"), tag("div", picture, class_="plan")]
    else:
        parts.append(tag("p", _NO_PICTURE))
    return tag("details", summary, *parts, **({"open": ""} if is_open else {}))


def _superstep_table(entry: Entry, columns: list[Column]) -> Markup:
    steps = entry.measures.supersteps
    maxima = {name: values.max(axis=0) for name, values in steps.items()}
    header = ["superstep", "time", "predicted", "computing (w)", "predicted", "moved (h)"]
    header += ["predicted", "rounds", "skew", "spilled", "peak memory"]
    rows = (
        [
            step + 1,
            _duration_with_bar(columns[step].seconds, entry.measures.seconds),
            tag("small", _predicted(cost.seconds, entry.outline.unknown_work(step))),
            duration(maxima["seconds_computing"][step]),
            tag("small", "unknown" if entry.outline.unknown_work(step) else duration(cost.work)),
            size(max(maxima["bytes_sent"][step], maxima["bytes_received"][step])),
            tag("small", size(cost.bytes)),
            number(maxima["rounds"][step]),
            _skew(steps["seconds_computing"][:, step], maxima["seconds_computing"][step]),
            size(maxima["bytes_spilled"][step]),
            size(maxima["peak_memory"][step]),
        ]
        for step, cost in enumerate(entry.outline.costs)
    )
    return table(header, rows)


def _operator_table(entry: Entry, remarks: dict[int, list[str]]) -> Markup:
    operators = entry.measures.operators
    sums = {name: values.sum(axis=0) for name, values in operators.items()}
    seconds = operators["seconds"].max(axis=0)
    rows = []
    for index, vertex in enumerate(entry.outline.vertices):
        lines = [tag("div", line) for line in vertex.label.split("\n")]
        lines += [tag("div", tag("small", remark)) for remark in remarks[index]]
        rows_by_rank = np.maximum(operators["rows_in"][:, index], operators["rows_out"][:, index])
        rows.append(
            [
                (vertex.superstep or 0) + 1,
                f"#{index}",
                tag("div", *lines, title=vertex.place),
                tag("small", " ".join(f"#{source}" for source in vertex.inputs)),
                number(sums["rows_in"][index]),
                number(sums["rows_out"][index]),
                size(sums["bytes_out"][index]),
                _duration_with_bar(seconds[index], entry.measures.seconds),
                _skew(rows_by_rank, seconds[index]),
            ]
        )
    header = ["step", "", "operator", "inputs", "rows in", "rows out", "bytes out", "time", "skew"]
    return table(header, rows, class_="operators")


def _function_table(entry: Entry) -> Markup:
    rows = []
    for function in entry.measures.functions:
        # A built-in function has no file.
        place = f"{os.path.basename(function.file)}:{function.line}" if function.file else ""
        why_not = f"no: {function.reason}" if function.reason else "no"
        rows.append(
            [
                function.name,
                tag("span", place, title=function.file),
                "yes" if function.compiled else why_not,
                number(function.fallbacks),
            ]
        )
    return table(["function", "place", "compiled", "records redone"], rows, class_="functions")


def _remarks(entry: Entry) -> dict[int, list[str]]:
    """Returns remarks by operator number: the combine ratio, and choices made at run time."""
    remarks: dict[int, list[str]] = defaultdict(list)
    operators, ranks = entry.measures.operators, entry.outline.ranks
    rows_in, rows_out = operators["rows_in"].sum(axis=0), operators["rows_out"].sum(axis=0)
    for index, vertex in enumerate(entry.outline.vertices):
        if vertex.verb == "combine" and rows_in[index] >= rows_out[index] > 0:
            ratio = rows_in[index] / rows_out[index]
            ratio_text = f"{ratio:.1f}" if ratio < 100 else number(ratio)
            remarks[index].append(f"combine ratio {ratio_text} : 1")
    choices: dict[tuple[int, str], list[tuple[int, str]]] = defaultdict(list)
    for (index, name, value), count in entry.measures.notes.items():
        choices[index, name].append((count, value))
    for (index, name), choice_counts in choices.items():
        count, value = max(choice_counts, key=lambda choice: choice[0])
        where = "" if count == ranks else f" (on {counted(count, 'rank')})"
        other_count = len(choice_counts) - 1
        others = f", and {counted(other_count, 'other choice')}" if other_count else ""
        remarks[index].append(f"{name}: {value}{where}{others}")
    return remarks


def _annotations(entry: Entry, columns: list[Column], remarks: dict[int, list[str]]) -> Annotations:
    """Returns the measurements to print in the picture of the operators."""
    operators = entry.measures.operators
    rows, byte_counts = operators["rows_out"].sum(axis=0), operators["bytes_out"].sum(axis=0)
    lines = {}
    for index, seconds in enumerate(operators["seconds"].max(axis=0)):
        output = (
            f"{counted(rows[index], 'row')}, {size(byte_counts[index])}, " if rows[index] else ""
        )
        lines[index] = [output + duration(seconds), *remarks[index]]
    supersteps = [
        [
            f"measured {duration(columns[step].seconds)}",
            prediction(cost.seconds, entry.outline.unknown_work(step)),
        ]
        for step, cost in enumerate(entry.outline.costs)
    ]
    return Annotations(lines, supersteps)


def _duration_with_bar(seconds: float, total_seconds: float) -> Markup:
    """Returns a duration, with a bar that shows its fraction of `total_seconds`."""
    bar = tag("i", style=f"width:{min(1, seconds / (total_seconds or 1)):.0%}")
    return tag("data", duration(seconds), tag("b", bar, class_="meter"), value=f"{seconds:.6f}")


def _skew(by_rank: FloatArray, seconds: float) -> str:
    """Formats the maximum divided by the mean. A notable skew is highlighted and names the rank."""
    if not by_rank.max() > 0:
        return ""
    skew = by_rank.max() / by_rank.mean()
    if skew < _MIN_NOTABLE_SKEW or seconds < _MIN_NOTABLE_SECONDS:
        return f"{skew:,.2f}"
    return tag("mark", f"{skew:,.2f} on rank {by_rank.argmax()}")
