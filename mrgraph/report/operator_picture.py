"""Draws every vertex of an outline: the nodes of a logical graph, or the operators of a plan."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import graphviz

from mrgraph.lowering.physical.outline import Outline, Vertex
from mrgraph.report.grids import links_and_grids
from mrgraph.report.labels import cell, font, stacked, table, wrapped
from mrgraph.report.palette import EXCHANGE, FAINT, MUTED, REDUCE, SUPERSTEP_STYLE, colors_of
from mrgraph.report.text import cost_terms
from mrgraph.report.units import counted


class Annotations(NamedTuple):
    """The measurements of a run, to be printed in the picture of its plan."""

    # Extra lines of text, by operator number.
    operators: Mapping[int, Sequence[str]] = {}
    # For each superstep, the lines that replace its predicted cost.
    supersteps: Sequence[Sequence[str]] = ()


def draw_operators(graph: graphviz.Digraph, outline: Outline, annotations: Annotations) -> None:
    """Adds the outline to the graph. A physical plan gets a box for each superstep."""
    statistics_vertices, names = _statistics_operators(outline), _map_names(outline)
    boxes = [_superstep_box(outline, step, annotations) for step in range(len(outline.costs))]
    for number, vertex in enumerate(outline.vertices):
        parent = graph if vertex.superstep is None else boxes[vertex.superstep]
        if number in statistics_vertices or vertex.kind == "Buffer":
            _add_minor_node(parent, number, vertex)
        else:
            notes = annotations.operators.get(number, ())
            _add_main_node(parent, number, vertex, notes, names.get(number))
    for box in boxes:
        graph.subgraph(box)
    levels = _stack_supersteps(graph, outline) if boxes else None
    for number, vertex in enumerate(outline.vertices):
        for source in vertex.inputs:
            if number in statistics_vertices or source in statistics_vertices:
                style = {"color": FAINT, "style": "dashed", "penwidth": "0.9", "arrowsize": "0.5"}
            elif outline.vertices[source].exchange:
                style = {"color": EXCHANGE.line, "penwidth": "2.2", "weight": "4"}
            else:
                style = {"weight": "8"}
            if levels:
                style["minlen"] = str(levels[number] - levels[source])
            graph.edge(f"n{source}", f"n{number}", **style)
    if outline.ranks:
        graph.attr(label=counted(outline.ranks, "rank"), labelloc="t", newrank="true")


def _statistics_operators(outline: Outline) -> set[int]:
    """Returns the indexes of the vertices that handle only runtime statistics, and no data.

    These are the statistics exchanges, and the operators that exist only to feed or to read them.
    """
    vertices = outline.vertices
    consumers: list[list[int]] = [[] for _ in vertices]
    for number, vertex in enumerate(vertices):
        for source in vertex.inputs:
            consumers[source].append(number)
    exchanges = {
        number for number, vertex in enumerate(vertices) if vertex.exchange == "statistics"
    }

    def is_statistics_only(number: int) -> bool:
        vertex = vertices[number]
        data_inputs = [source for source in vertex.inputs if source not in exchanges]
        if not consumers[number]:
            return bool(vertex.inputs) and not data_inputs
        # An operator that stores or sums rows may output only statistics. It is still on the data
        # path, because the rows end there.
        is_sole_reader = any(len(consumers[source]) == 1 for source in data_inputs)
        return (
            exchanges.issuperset(consumers[number])
            and not is_sole_reader
            and vertex.kind != "Store"
        )

    return exchanges | set(filter(is_statistics_only, range(len(vertices))))


def _map_names(outline: Outline) -> dict[int, str]:
    """Returns the names that shuffle spaces give to their inputs, by the input's vertex number."""
    names: dict[int, dict[str, None]] = {}
    for vertex in outline.vertices:
        for link in vertex.links:
            for name, port in zip(link.maps, link.ports, strict=True):
                names.setdefault(vertex.inputs[port], {})[name] = None
    return {number: ", ".join(map_names) for number, map_names in names.items()}


def _superstep_box(outline: Outline, step: int, annotations: Annotations) -> graphviz.Digraph:
    """Returns the cluster of one superstep, containing only its title.

    The title is a node, because Graphviz routes edges around nodes but through labels.
    """
    lines = annotations.supersteps[step] if annotations.supersteps else cost_terms(outline, step)
    rows = [f"<B>superstep {step + 1}</B>", *(font(wrapped(line), 9, MUTED) for line in lines)]
    box = graphviz.Digraph(f"cluster_{step}", graph_attr=SUPERSTEP_STYLE)
    title = table(([cell(row, 'ALIGN="LEFT"')] for row in rows), padding=0, spacing=2)
    box.node(f"title{step}", f"<{title}>", shape="plain", group="titles")
    return box


def _stack_supersteps(graph: graphviz.Digraph, outline: Outline) -> list[int]:
    """Places each superstep's box below the previous one, and returns the row of each vertex.

    The caller must give the edges minimum lengths that agree with these rows.
    """
    vertices, levels, top = outline.vertices, list[int](), 0
    for step, group in groupby(range(len(vertices)), lambda number: vertices[number].superstep):
        members = list(group)
        for number in members:
            levels.append(max([top, *(levels[source] + 1 for source in vertices[number].inputs)]))
        graph.edge(f"title{step}", f"n{members[0]}", style="invis", minlen="0")
        height = max(levels) + 1 - top
        if members[-1] + 1 < len(vertices):
            next_title = f"title{vertices[members[-1] + 1].superstep}"
            graph.edge(f"title{step}", next_title, style="invis", minlen=str(height), weight="50")
        top += height
    return levels


def _add_main_node(
    graph: graphviz.Digraph, number: int, vertex: Vertex, notes: Sequence[str], name: str | None
) -> None:
    """Adds a colored node. `name` is what a shuffle space calls this vertex, if one reads it."""
    colors = EXCHANGE if vertex.exchange else colors_of(vertex.verb)
    first, *rest = vertex.label.split("\n")
    if vertex.links:
        rows = [wrapped(first), links_and_grids(vertex.links, colors.line)]
    elif vertex.verb == "map" and rest:
        rows = [font("fused", 8, colors.line), *map(wrapped, (first, *rest))]
    else:
        rows = [wrapped(first), *(font(wrapped(line), 9, MUTED) for line in rest)]
    rows += [font(wrapped(note), 9, colors.line) for note in notes]
    if name is not None:
        rows.append(font(f"<B>{wrapped(name)}</B>", 11, REDUCE.line))
    graph.node(
        f"n{number}",
        f"<{stacked(rows)}>",
        style="filled,bold" if vertex.exchange else "filled,rounded",
        fillcolor=colors.fill,
        color=colors.line,
        height="0.34",
        margin="0.12,0.04",
    )


def _add_minor_node(graph: graphviz.Digraph, number: int, vertex: Vertex) -> None:
    """Adds a small, faint node for a buffer or for an operator that only handles statistics."""
    graph.node(
        f"n{number}",
        "<" + wrapped(vertex.label.partition("\n")[0]) + ">",
        style="rounded" if vertex.kind == "Buffer" else "rounded,dashed",
        color=FAINT,
        fontcolor=MUTED,
        fontsize="8",
        height="0.2",
        width="0.4",
        margin="0.06,0.02",
    )
