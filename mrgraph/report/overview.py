"""Reduces a plan to an *overview*: the user's steps, and the ways that rows take between them.

An arrow passes through all the operators between two steps, and notes the exchanges among them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from mrgraph.ir.merge import SIDE_NAMES
from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.outline import Outline, Vertex
from mrgraph.report.steps import MERGES, RESULTS, Step, calls_without_steps, find_steps

# The ports whose rows these operators pass on. What the other ports get has either been drawn on
# its way into the step before, or serves only to build a runtime filter.
_PASSED_PORTS = {"AttachColumns": (1,), "EmitUnmatched": (), "CollectKeys": ()}
# These reduce a rank's rows before an exchange, for a step that comes after it.
_PARTIAL = frozenset(
    [
        *("Combiner", "Combine", "Summarize", "KeepBuckets", "SelectQuantiles"),
        *("TopK", "Head", "PruneGroups"),
    ]
)


class Move(NamedTuple):
    """Rows that go to other ranks."""

    text: str
    # The vertices of the exchanges that carry them, in order.
    exchanges: tuple[int, ...]
    # Whether each rank first reduces its rows to partial results.
    is_partial: bool = False
    # Whether the rows move only if a merge has broken their partitioning.
    is_conditional: bool = False


class Arrow(NamedTuple):
    # The indexes of two steps.
    source: int
    target: int
    moves: tuple[Move, ...]
    # What the target calls this input, if it matters which one it is.
    side: str


class Overview(NamedTuple):
    outline: Outline
    # Each step comes after the sources of its arrows.
    steps: list[Step]
    arrows: list[Arrow]
    # The supersteps of each box. Every superstep is in one box, and every box has a step.
    boxes: list[range]
    left_out: list[Origin]
    # The box of each vertex.
    box_of: list[int]

    @property
    def arrow_length(self) -> int:
        """The total length of the arrows, in boxes. The time for a layout depends on it."""
        boxes = [self.box_of[step.vertex] for step in self.steps]
        return sum(boxes[arrow.target] - boxes[arrow.source] for arrow in self.arrows)


class _Feed(NamedTuple):
    """A step whose rows reach an operator."""

    source: int
    moves: tuple[Move, ...] = ()
    # Whether only statistics about the rows have come this far.
    is_statistics: bool = False


def overview_of(outline: Outline) -> Overview:
    """Returns the overview of a plan that has its calls."""
    steps = find_steps(outline)
    arrows = _arrows(outline.vertices, steps)
    boxes = _boxes(outline, steps, arrows)
    by_superstep = [box for box, supersteps in enumerate(boxes) for _ in supersteps]
    box_of = [by_superstep[vertex.superstep or 0] for vertex in outline.vertices]
    return Overview(outline, steps, arrows, boxes, calls_without_steps(outline, steps), box_of)


def _arrows(vertices: Sequence[Vertex], steps: Sequence[Step]) -> list[Arrow]:
    steps_at: dict[int, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        steps_at[step.vertex].append(index)
    arrows: list[Arrow] = []
    outputs: list[list[_Feed]] = []
    for number, vertex in enumerate(vertices):
        inputs = _inputs(number, vertices, outputs)
        feeds = [feed for _, feed in inputs]
        if own := steps_at.get(number):
            sides = {(port, feed.source) for port, feed in inputs}
            has_one_source = len({source for _, source in sides}) < len(sides)
            arrows += [
                Arrow(feed.source, own[0], feed.moves, _side(vertex, port, has_one_source))
                for port, feed in inputs
            ]
            arrows += [Arrow(*pair, (), "") for pair in pairwise(own)]
            feeds = [_Feed(own[-1])]
        if vertex.exchange and vertex.kind not in RESULTS:
            producer = vertex.inputs[0]
            is_partial = vertices[producer].kind in _PARTIAL and producer not in steps_at
            move = _move(number, vertex, is_partial)
            feeds = [
                feed._replace(moves=(*feed.moves, move))
                if move
                else feed._replace(is_statistics=True)
                for feed in feeds
            ]
        outputs.append(list(dict.fromkeys(feeds)))
    return _distinct(arrows)


def _inputs(
    number: int, vertices: Sequence[Vertex], outputs: Sequence[list[_Feed]]
) -> list[tuple[int, _Feed]]:
    """Returns the feeds of a vertex, each with its port."""
    vertex = vertices[number]
    if vertex.kind == "WindowAggregate":
        # Its rows wait in the operator that measures the groups, and only the groups move.
        holder = vertices[vertex.inputs[0]].inputs[0]
        call = vertex.parts[0].call
        own = (n for n in range(number) if vertices[n].parts[0].call == call)
        exchanges = tuple(n for n in own if vertices[n].exchange in ("shuffle", "broadcast"))
        move = Move("exchange the groups' aggregates", exchanges)
        feeds = outputs[vertices[holder].inputs[0]]
        return [(0, feed._replace(moves=(*feed.moves, move))) for feed in feeds]
    ports: Iterable[int] = _PASSED_PORTS.get(vertex.kind, range(len(vertex.inputs)))
    inputs = [(port, feed) for port in ports for feed in outputs[vertex.inputs[port]]]
    # An operator that gets nothing but statistics reads rows that an earlier one has held for it.
    return [(port, feed) for port, feed in inputs if not feed.is_statistics] or inputs


def _move(number: int, exchange: Vertex, is_partial: bool) -> Move | None:
    """Returns None for an exchange that carries only statistics."""
    if exchange.exchange in ("statistics", "result"):
        return (
            Move(f"gather {exchange.label.partition(' ')[2]}", (number,), is_partial=True)
            if is_partial
            else None
        )
    text, is_conditional, _ = exchange.label.partition(", if a join")
    return Move(text, (number,), is_partial, bool(is_conditional))


def _side(vertex: Vertex, port: int, has_one_source: bool) -> str:
    """An inner merge names its sides only if one step feeds both, since each has its own route."""
    if vertex.links:
        pairs = (pair for link in vertex.links for pair in zip(link.maps, link.ports, strict=True))
        return ", ".join(dict.fromkeys(name for name, own_port in pairs if own_port == port))
    is_inner = vertex.kind == "Join" and vertex.label.startswith("merge")
    if vertex.kind not in MERGES or (is_inner and not has_one_source):
        return ""
    # An as-of merge has statistics between its sides, and a general one has further inputs after.
    return SIDE_NAMES[port > 0] if vertex.kind != "GeneralMerge" or port < 2 else ""


def _distinct(arrows: Iterable[Arrow]) -> list[Arrow]:
    """Makes one arrow of those that would look alike, as the branches of one aggregation do."""
    merged: dict[tuple[object, ...], Arrow] = {}
    for arrow in arrows:
        key = (arrow.source, arrow.target, arrow.side, *(move.text for move in arrow.moves))
        pairs = zip(merged.get(key, arrow).moves, arrow.moves, strict=True)
        moves = (
            a._replace(exchanges=tuple(sorted({*a.exchanges, *b.exchanges}))) for a, b in pairs
        )
        merged[key] = arrow._replace(moves=tuple(moves))
    return list(merged.values())


def _boxes(outline: Outline, steps: Sequence[Step], arrows: Sequence[Arrow]) -> list[range]:
    """Joins each superstep that has no step to a neighbour that has.

    It joins the box before it as long as rows have yet to be sent, so that they move between boxes.
    """
    supersteps = [vertex.superstep or 0 for vertex in outline.vertices]
    sending = {supersteps[n] for arrow in arrows for move in arrow.moves for n in move.exchanges}
    starts = [0]
    for before, after in pairwise(sorted({supersteps[step.vertex] for step in steps})):
        starts.append(max(sending.intersection(range(before, after)), default=before) + 1)
    return [range(*pair) for pair in pairwise([*starts, len(outline.costs)])]
