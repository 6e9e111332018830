"""Picks the parts of a plan that stand for the user's calls, and words them as the user did.

A call is lowered to several operators, of which one or two do what the call says. The others
gather statistics, route rows or change their form.
"""

import functools
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.outline import Outline, Part, Vertex
from mrgraph.report.marks import KERNEL_SUFFIX

RESULTS = frozenset(["Gather", "CollectLocal"])
MERGES = frozenset(["Join", "AsofJoin", "GeneralMerge"])
_DASK = frozenset(["DistributeTasks", "RunTasks"])
# Each part of these kinds is a step, as is each step of a map that calls a function.
_ALWAYS = frozenset(
    [
        *(*RESULTS, *MERGES, *_DASK),
        *("SplitWords", "PickOutcomes", "ToTable", "ToBag", "Explode", "Window", "Select"),
        *("Group", "ReduceTable", "CopyToCells", "ReduceCell", "WriteJournal", "Store"),
        "Persisted",
    ]
)
# These are steps for these verbs. The planner also adds them to other calls.
_VERBS = {
    "Project": ("select", "assign"),
    "Filter": ("filter",),
    "Sort": ("sort",),
    "Concat": ("concat",),
}
# A call may have several of these, for partial results. The last one is its step.
_FINISHING = frozenset(
    [
        *("Combine", "SelectQuantiles", "Describe", "TopK", "TopKPerGroup", "Head"),
        *("WritePart", "WriteSortedPartitions", "WriteFiles"),
    ]
)
# A call on columns that has its arguments in its origin is shown by them, at the last of these.
_COLUMN_WORK = frozenset(["Project", "Filter", "Drop", "Rename", "WindowAggregate"])
# These have the origin of the operator before them, or of one side of a merge.
_BORROWING = frozenset(["Buffer", "CollectKeys", "BuildKeySet", "KeyFilter"])
# The labels of these begin with the operator's word, such as "top" for `topk`.
_OWN_FIRST_WORD = frozenset(["Combine", "Group", "TopK", "TopKPerGroup", "Head", "Exchange"])
# These verbs take no function, whatever their operators call.
_BARE_VERBS = frozenset(["frequencies", "distinct", "count", "sum", "min", "max"])
# The origins of these verbs have a line of arguments for each aggregate.
_AGGREGATING_VERBS = frozenset(["combine", "aggregate"])
_WINDOWS = frozenset(["Window", "WindowAggregate"])
# The labels of these have one line, so a line break in one is part of a column's name.
_ONE_LINE = frozenset(["Sort", "TopK", "TopKPerGroup", "Exchange", "ReduceTable", "AsofJoin"])
# This matches a temporary column of a window, such as `__row_number_2`.
_TEMPORARY = re.compile(r"(?<!\w)__(\w.*?)_\d+\b")

# A vertex, and the position of one of its parts.
_Place = tuple[int, int]


class Step(NamedTuple):
    """What a picture shows for a call. A call has several if its work is done in several places."""

    # The first line has the verb, and any others give details.
    lines: tuple[str, ...]
    # The index of its call in `Outline.calls`.
    call: int
    vertex: int
    part: Part


def find_steps(outline: Outline) -> list[Step]:
    """Returns the steps of a plan, in the order of its operators."""
    parts_by_call: dict[int, list[_Place]] = defaultdict(list)
    for number, vertex in enumerate(outline.vertices):
        for position, part in enumerate(vertex.parts):
            if part.kind not in _BORROWING and vertex.exchange != "statistics":
                parts_by_call[part.call].append((number, position))
    upstream, outline = _upstream(outline.vertices), _without_unused_windows(outline)
    chosen = sorted(
        place
        for call, places in parts_by_call.items()
        for place in _chosen(outline.calls[call], places, outline.vertices, upstream)
    )
    return [_step(outline, *place) for place in chosen]


def _without_unused_windows(outline: Outline) -> Outline:
    """Drops the arguments of each call whose windows are pruned, since they are not computed."""
    # A call may read the temporary column of an equal window of another call.
    parts = (part for vertex in outline.vertices for part in vertex.parts)
    used = {part.call for part in parts if part.kind in _WINDOWS or _TEMPORARY.search(part.label)}
    calls = (
        call._replace(arguments="") if call.verb in _VERBS["Project"] and n not in used else call
        for n, call in enumerate(outline.calls)
    )
    return outline._replace(calls=tuple(calls))


def _upstream(vertices: Sequence[Vertex]) -> list[int]:
    """Returns a bit mask for each vertex, of those that lead to it, runtime filters aside."""
    masks: list[int] = []
    for vertex in vertices:
        sources = () if vertex.kind == "CollectKeys" else vertex.inputs
        masks.append(functools.reduce(operator.or_, (masks[n] | 1 << n for n in sources), 0))
    return masks


def _last(places: Sequence[_Place], upstream: Sequence[int]) -> list[_Place]:
    """Returns the parts that lead to no other. There are several if a source is read repeatedly."""
    earlier = functools.reduce(operator.or_, (upstream[vertex] for vertex, _ in places), 0)
    return [place for place in dict(places).items() if not earlier >> place[0] & 1]


def _chosen(
    call: Origin, places: Sequence[_Place], vertices: Sequence[Vertex], upstream: Sequence[int]
) -> list[_Place]:
    """Returns those of a call's parts that are steps."""
    shows_columns = bool(call.arguments) and call.verb not in _AGGREGATING_VERBS
    always, scans, finishing, operators = [], [], [], []
    for place in places:
        vertex = vertices[place[0]]
        part, is_map = vertex.parts[place[1]], vertex.kind == "Map"
        if part.kind in _FINISHING or (shows_columns and part.kind in _COLUMN_WORK):
            finishing.append(place)
        elif part.kind in _ALWAYS or (is_map and part.calls_python) or _does_verb(part, call.verb):
            always.append(place)
        elif vertex.verb == "scan":
            scans.append(place)
        elif not is_map:
            operators.append(place)
    # A call with no operator of a listed kind is shown by its last operator.
    return always + _last(scans, upstream) + _last(finishing, upstream) or _last(
        operators, upstream
    )


def _does_verb(part: Part, verb: str) -> bool:
    """An `assign` may be followed by a selection, and column pruning may leave it empty."""
    is_own = part.label.split(" ")[0] == verb and part.label != "assign "
    return verb in _VERBS.get(part.kind, ()) and is_own


def _step(outline: Outline, number: int, position: int) -> Step:
    vertex = outline.vertices[number]
    part = vertex.parts[position]
    call = part.call
    if vertex.links and vertex.inputs:
        # The shuffle has the origin of a reducer, and its inputs have that of the space.
        call = outline.vertices[vertex.inputs[0]].parts[-1].call
    lines = _lines(part, vertex, outline.calls[call])
    if part.kind == "Filter" and _TEMPORARY.search(lines[0]):
        lines[0] = _with_names_of_windows(lines[0], outline.vertices)
    return Step(tuple(lines), call, number, part)


def _with_names_of_windows(text: str, vertices: Sequence[Vertex]) -> str:
    """A filter that the planner has moved above an `assign` reads its windows' own columns."""
    outputs = "\n".join(v.label.partition("\n")[2] for v in vertices if v.kind in _WINDOWS)
    names = {match[0]: match[1] for match in _TEMPORARY.finditer(outputs)}
    return _TEMPORARY.sub(lambda match: names.get(match[0], match[0]), text)


def _lines(part: Part, vertex: Vertex, call: Origin) -> list[str]:
    verb, kind = call.verb, part.kind
    if kind == "CollectLocal":
        return ["result on each rank"]
    if call.arguments and kind != "Window":
        text = f"{verb} {call.arguments}"
        return [line.strip() for line in text.split("\n")] if verb in _AGGREGATING_VERBS else [text]
    if kind == "SplitWords":
        return [f"{verb} str.split"]
    if kind in RESULTS or kind in _DASK:
        return part.label.split("\n")
    if kind == "CopyToCells":
        return ["shuffle space"]
    if kind == "Combine" and verb in _BARE_VERBS:
        return [f"{verb} by {name}" for name in vertex.unknown_work] or [verb]
    if kind == "Exchange" and vertex.label.endswith("by position") and verb == "repartition":
        return ["repartition evenly"]
    if kind == "Join":
        return re.split(r"\n\w+ join: ", part.label)[:1]
    is_one_line = vertex.kind == "Map" or kind in _ONE_LINE
    first, *rest = [part.label] if is_one_line else part.label.split("\n")
    if kind == "Window" and _TEMPORARY.search(first):
        first = "window on computed keys"
    if kind in _OWN_FIRST_WORD:
        first = " ".join([verb, *first.removesuffix(KERNEL_SUFFIX).split(" ")[1:]])
        first = first.partition(", if a join")[0]
    elif verb not in first and kind not in MERGES:
        first = f"{verb}: {first}"
    return [first, *(rest if kind in ("Persisted", "WriteJournal") else ())]


def calls_without_steps(outline: Outline, steps: Sequence[Step]) -> list[Origin]:
    """Returns the calls that the planner has folded into other steps, or has found needless."""
    # A reordered merge may have taken the origin of another one, so equal origins are counted.
    merges = [step.call for step in steps if step.part.kind == "Join"]
    others = {step.call for step in steps}.difference(merges)
    shown = Counter(outline.calls[call] for call in (*merges, *others))
    return list((Counter(outline.calls) - shown).elements())
