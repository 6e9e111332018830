"""Draws the outline of a logical graph or a physical plan with Graphviz."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import graphviz

from mrgraph.errors import MrgraphError
from mrgraph.lowering.physical.outline import Outline, Vertex, statistics_operators
from mrgraph.report.grids import links_and_grids
from mrgraph.report.labels import FAINT, INK, MUTED, cell, font, stacked, table, wrapped
from mrgraph.report.markup import Markup
from mrgraph.report.text import cost_terms
from mrgraph.report.units import counted

_FONT = "Helvetica"
# A larger outline would take too long to lay out for a report or a notebook.
MAX_INLINE_VERTICES = 300


class _Colors(NamedTuple):
    fill: str
    line: str


_DATA = _Colors("#ffffff", "#52606d")
_MAP = _Colors("#dcecfb", "#2f74b5")
_COMBINE = _Colors("#dcf3e1", "#2f8a4c")
_REDUCE = _Colors("#ebe3fa", "#7352b8")
_MERGE = _Colors("#fde3ea", "#bd4468")
_EXCHANGE = _Colors("#ffe8c2", "#cf7a0a")
_COLORS_BY_VERB = {
    "map": _MAP,
    "combine": _COMBINE,
    "group": _REDUCE,
    "sort": _REDUCE,
    "space": _REDUCE,
    "window": _REDUCE,
    "window_aggregate": _REDUCE,
    "merge": _MERGE,
    "asof": _MERGE,
    "general_merge": _MERGE,
}


class Annotations(NamedTuple):
    """The measurements of a run, to be printed in the picture of its plan."""

    # Extra lines of text, by operator number.
    operators: Mapping[int, Sequence[str]] = {}
    # For each superstep, the lines that replace its predicted cost.
    supersteps: Sequence[Sequence[str]] = ()


_NO_ANNOTATIONS = Annotations()


class _Picture(graphviz.Digraph):  # type: ignore[misc]
    """A graph that a notebook can display even if the program `dot` is not installed."""

    def _repr_mimebundle_(self, *_: object, **__: object) -> dict[str, str]:
        try:
            return {"image/svg+xml": render(self, "svg").decode()}
        except MrgraphError as error:
            return {"text/plain": str(error)}


def draw(outline: Outline, annotations: Annotations = _NO_ANNOTATIONS) -> graphviz.Digraph:
    """Returns the outline as a Graphviz graph. A physical plan gets a box for each superstep."""
    graph = _Picture(
        "plan",
        graph_attr={"fontname": _FONT, "fontsize": "11", "nodesep": "0.3", "ranksep": "0.22"},
        node_attr={"fontname": _FONT, "fontsize": "11", "fontcolor": INK, "shape": "box"},
        edge_attr={"color": _DATA.line, "arrowsize": "0.7", "penwidth": "1.3"},
    )
    statistics_vertices, names = statistics_operators(outline), _map_names(outline)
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
                style = {"color": _EXCHANGE.line, "penwidth": "2.2", "weight": "4"}
            else:
                style = {"weight": "8"}
            if levels:
                style["minlen"] = str(levels[number] - levels[source])
            graph.edge(f"n{source}", f"n{number}", **style)
    if outline.ranks:
        graph.attr(label=counted(outline.ranks, "rank"), labelloc="t", newrank="true")
    return graph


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
    style = {"label": "", "style": "rounded,filled", "color": "#d5dae0", "fillcolor": "#f6f7f9"}
    box = graphviz.Digraph(f"cluster_{step}", graph_attr=style)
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
    colors = _EXCHANGE if vertex.exchange else _COLORS_BY_VERB.get(vertex.verb, _DATA)
    first, *rest = vertex.label.split("\n")
    if vertex.links:
        rows = [wrapped(first), links_and_grids(vertex.links, colors.line)]
    elif vertex.verb == "map" and rest:
        rows = [font("fused", 8, colors.line), *map(wrapped, (first, *rest))]
    else:
        rows = [wrapped(first), *(font(wrapped(line), 9, MUTED) for line in rest)]
    rows += [font(wrapped(note), 9, colors.line) for note in notes]
    if name is not None:
        rows.append(font(f"<B>{wrapped(name)}</B>", 11, _REDUCE.line))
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


def render(graph: graphviz.Digraph, format: str) -> bytes:
    """Renders with `dot`, or else with pygraphviz. Raises MrgraphError if both are missing."""
    image: bytes
    if shutil.which("dot"):
        image = graph.pipe(format=format, quiet=True)
        return image
    try:
        import pygraphviz  # It is optional, and slow to import.
    except ImportError:
        raise MrgraphError(
            f"drawing a plan as {format} needs Graphviz: run `pip install 'mrgraph[draw]'`,"
            " or install the program `dot`. A file name that ends in .dot needs neither."
        ) from None
    image = pygraphviz.AGraph(string=graph.source).draw(format=format, prog="dot")
    return image


def save(graph: graphviz.Digraph, file: str | os.PathLike[str]) -> None:
    """Writes the picture in the format that the file's suffix names."""
    path = Path(file)
    format = path.suffix[1:].lower()
    if format not in graphviz.FORMATS:
        raise ValueError(
            f"cannot tell a picture format from {str(path)!r}: use a file name that ends in .svg,"
            " .png, .pdf or .dot"
        )
    path.write_bytes(graph.source.encode() if format in ("dot", "gv") else render(graph, format))


def inline_svg(outline: Outline, annotations: Annotations = _NO_ANNOTATIONS) -> Markup | None:
    """Returns the picture as SVG to embed in a page.

    Returns None if Graphviz is missing, or if the outline is too large to lay out quickly.
    """
    if len(outline.vertices) > MAX_INLINE_VERTICES:
        return None
    try:
        svg = render(draw(outline, annotations), "svg").decode()
    except MrgraphError:
        return None
    # Titles would appear as tooltips, and ids would clash between the pictures on one page.
    return Markup(re.sub(r'<title>[^<]*</title>|(?<=<g) id="\w+"', "", svg[svg.index("<svg") :]))
