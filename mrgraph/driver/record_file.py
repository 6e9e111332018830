"""Converts a history of runs to and from JSON, for `Run.save` and `Run.load`.

Every release must read the files that earlier releases wrote. The field names of `Vertex`, `Part`,
`Origin`, `GridLink`, `StepCost`, `RunTotals` and the measures are keys in the file.
"""

import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mrgraph.errors import InputError
from mrgraph.ir.node import Origin
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.op import GridLink
from mrgraph.lowering.physical.outline import Outline, Part, Vertex
from mrgraph.runtime.execution.function_measures import FunctionMeasure
from mrgraph.runtime.execution.history import Entry, History, RunTotals
from mrgraph.runtime.execution.measures import (
    OPERATOR_FIELDS,
    PHASES,
    SUPERSTEP_FIELDS,
    FloatArray,
    Measures,
)

_FORMAT, _VERSION = "mrgraph run", 1
# The file format calls an exchange of runtime statistics a "survey".
_STORED_PURPOSES: dict[str | None, str] = {"statistics": "survey"}
_LOADED_PURPOSES = {stored: purpose for purpose, stored in _STORED_PURPOSES.items()}

Json = dict[str, Any]


def to_json(history: History) -> str:
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "ranks": history.entries[-1].outline.ranks,
        "timeline": [_totals_json(totals) for totals in history.timeline],
        "plans": [_entry_json(entry) for entry in history.entries],
    }
    return json.dumps(document, separators=(",", ":")) + "\n"


def _values_json(name: str, values: FloatArray) -> Any:
    """Returns one field's values as a list: times are rounded, and other values are integers."""
    return (values.round(7) if name.startswith("seconds") else values.astype(np.int64)).tolist()


def _column_json(table: Mapping[str, FloatArray], index: int) -> Json:
    """Returns every field of one operator or superstep, each as a list by rank."""
    return {name: _values_json(name, values[:, index]) for name, values in table.items()}


def _totals_json(totals: RunTotals) -> Json:
    fields = totals._asdict()
    phases = zip(PHASES, fields.pop("phases"), strict=True)
    return fields | {"by_rank": {name: _values_json(name, seconds) for name, seconds in phases}}


def _entry_json(entry: Entry) -> Json:
    measures = entry.measures
    operators: list[Json] = [
        vertex._asdict()
        | {"exchange": _STORED_PURPOSES.get(vertex.exchange, vertex.exchange)}
        | {"links": [link._asdict() for link in vertex.links]}
        | {"parts": [part._asdict() for part in vertex.parts]}
        | {"by_rank": _column_json(measures.operators, number), "counts": {}, "notes": {}}
        for number, vertex in enumerate(entry.outline.vertices)
    ]
    for (number, name), count in measures.counts.items():
        operators[number]["counts"][name] = count
    for (number, name, value), ranks in measures.notes.items():
        operators[number]["notes"].setdefault(name, {})[value] = ranks
    return {
        "operation": entry.operation,
        "place": entry.place,
        "runs": entry.runs,
        "first_run": entry.first,
        "last_run": entry.last,
        "seconds": measures.seconds,
        "supersteps": [
            {"predicted": cost._asdict(), "by_rank": _column_json(measures.supersteps, number)}
            for number, cost in enumerate(entry.outline.costs)
        ],
        "operators": operators,
        "calls": [call._asdict() for call in entry.outline.calls],
        "functions": [function._asdict() for function in measures.functions],
        "skipped": [{"path": path, "reason": reason} for path, reason in measures.skipped],
    }


def read_history(file: str | os.PathLike[str]) -> History:
    """Reads a saved history. Raises InputError if it is malformed or has an unknown version."""
    content = Path(file).read_bytes()
    try:
        document = json.loads(content)
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r:.80}")
        if (version := document["version"]) == _VERSION:
            ranks = int(document["ranks"])
            entries = tuple(_parse_entry(plan, ranks) for plan in document["plans"])
            timeline = tuple(_parse_totals(part, ranks) for part in document["timeline"])
            if not (entries and timeline):
                raise ValueError("it contains no runs")
            return History(entries, timeline)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{file}: not a saved run: {cause}") from None
    raise InputError(
        f"{file}: saved in version {version!r:.20} of the format, and this release reads version"
        f" {_VERSION}: upgrade mrgraph"
    )


def _parse_table(parts: list[Json], names: tuple[str, ...], ranks: int) -> dict[str, FloatArray]:
    """Returns an array for each field name, indexed by rank and then by part."""
    table = {name: np.array([p["by_rank"][name] for p in parts], float).T for name in names}
    for name, values in table.items():
        if values.shape != (ranks, len(parts)) or not values.size or not np.isfinite(values).all():
            raise ValueError(f"{name} does not have a number for each of {ranks} ranks")
    return table


def _parse_totals(part: Json, ranks: int) -> RunTotals:
    return RunTotals(
        int(part["runs"]),
        float(part["seconds"]),
        float(part["predicted_seconds"]),
        int(part["bytes_sent"]),
        int(part["bytes_spilled"]),
        int(part["peak_memory"]),
        np.hstack(list(_parse_table([part], PHASES, ranks).values())).T,
        _parse_unknown_work(part),
    )


def _parse_unknown_work(part: Json) -> tuple[str, ...]:
    """The files of release 0.1.0 do not have this key."""
    return tuple(map(str, part.get("unknown_work", [])))


def _parse_vertex(number: int, operator: Json, superstep_count: int) -> Vertex:
    inputs, superstep = tuple(map(int, operator["inputs"])), int(operator["superstep"])
    if not all(0 <= source < number for source in inputs) or not 0 <= superstep < superstep_count:
        raise ValueError(f"operator {number} refers to an input or a superstep that does not exist")
    label, kind, verb, place = (str(operator[name]) for name in ("label", "kind", "verb", "place"))
    links = tuple(_parse_link(link, len(inputs)) for link in operator["links"])
    purpose = _LOADED_PURPOSES.get(operator["exchange"], operator["exchange"])
    unknown, parts = _parse_unknown_work(operator), map(_parse_part, operator.get("parts", []))
    return Vertex(
        label, kind, verb, inputs, place, superstep, purpose, links, unknown, tuple(parts)
    )


def _parse_part(part: Json) -> Part:
    label, kind, functions = str(part["label"]), str(part["kind"]), map(int, part["functions"])
    return Part(label, kind, int(part["call"]), bool(part["calls_python"]), tuple(functions))


def _parse_call(call: Json) -> Origin:
    return Origin(str(call["verb"]), str(call["file"]), int(call["line"]), str(call["arguments"]))


def _check_parts(outline: Outline, function_count: int) -> None:
    """Raises ValueError unless each operator has valid parts, or the plan has no calls."""
    for number, vertex in enumerate(outline.vertices if outline.calls else ()):
        if not vertex.parts or not all(
            0 <= part.call < len(outline.calls)
            and all(0 <= function < function_count for function in part.functions)
            for part in vertex.parts
        ):
            raise ValueError(
                f"operator {number} refers to a call or a function that does not exist"
            )


def _parse_link(link: Json, input_count: int) -> GridLink:
    maps, axes = (tuple(map(str, link[name])) for name in ("maps", "axes"))
    ports, shape = (tuple(map(int, link[name])) for name in ("ports", "shape"))
    ports_exist = len(maps) == len(ports) and all(0 <= port < input_count for port in ports)
    if not ports_exist or len(axes) != len(shape) or min(shape) < 1:
        raise ValueError(f"the grid of {link['name']!r:.80} is invalid")
    return GridLink(str(link["name"]), maps, ports, axes, shape)


def _parse_function(function: Json) -> FunctionMeasure:
    name, file = str(function["name"]), str(function["file"])
    line, fallbacks = int(function["line"]), int(function["fallbacks"])
    compiled, reason = function["compiled"], function["reason"]
    if not isinstance(compiled, bool) or not isinstance(reason, str | None) or fallbacks < 0:
        raise ValueError(f"the status of the function {name!r:.80} is invalid")
    return FunctionMeasure(name, file, line, compiled, reason, fallbacks)


def _parse_entry(plan: Json, ranks: int) -> Entry:
    supersteps, operators = plan["supersteps"], plan["operators"]
    outline = Outline(
        tuple(_parse_vertex(number, op, len(supersteps)) for number, op in enumerate(operators)),
        ranks,
        tuple(StepCost(*(float(s["predicted"][n]) for n in StepCost._fields)) for s in supersteps),
        # The files of release 0.1.0 have no calls, and their operators have no parts.
        tuple(map(_parse_call, plan.get("calls", []))),
    )
    counts: Counter[tuple[int, str]] = Counter()
    notes: Counter[tuple[int, str, str]] = Counter()
    for number, operator in enumerate(operators):
        counts.update({(number, name): int(n) for name, n in operator["counts"].items()})
        for name, choices in operator["notes"].items():
            notes.update({(number, name, value): int(n) for value, n in choices.items()})
    measures = Measures(
        float(plan["seconds"]),
        _parse_table(supersteps, SUPERSTEP_FIELDS, ranks),
        _parse_table(operators, OPERATOR_FIELDS, ranks),
        counts,
        notes,
        # The files of release 0.1.0 do not have these keys.
        tuple(map(_parse_function, plan.get("functions", []))),
        tuple((str(file["path"]), str(file["reason"])) for file in plan.get("skipped", [])),
    )
    _check_parts(outline, len(measures.functions))
    runs, first, last = (int(plan[name]) for name in ("runs", "first_run", "last_run"))
    return Entry(str(plan["operation"]), str(plan["place"]), outline, measures, runs, first, last)
