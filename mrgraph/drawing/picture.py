"""An outline as a Graphviz picture."""

import html
import os
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import graphviz

from mrgraph.drawing.markup import Markup
from mrgraph.drawing.text import cost_text
from mrgraph.drawing.units import counted, printable
from mrgraph.errors import MrgraphError
from mrgraph.lowering.outline import Outline, Vertex, bookkeeping

_FONT = "Helvetica"
_INK, _MUTED, _FAINT = "#1f2933", "#616e7c", "#b0b8c1"
_LINE_WIDTH, _MOST_LINES = 44, 4
_MOST_INLINE_VERTICES = 300


class _Look(NamedTuple):
    fill: str
    line: str


_DATA = _Look("#ffffff", "#52606d")
_MAP = _Look("#dcecfb", "#2f74b5")
_COMBINE = _Look("#dcf3e1", "#2f8a4c")
_REDUCE = _Look("#ebe3fa", "#7352b8")
_MERGE = _Look("#fde3ea", "#bd4468")
_EXCHANGE = _Look("#ffe8c2", "#cf7a0a")
_LOOK_OF_VERB = {
    "map": _MAP,
    "combine": _COMBINE,
    "group": _REDUCE,
    "sort": _REDUCE,
    "space": _REDUCE,
    "merge": _MERGE,
    "general_merge": _MERGE,
}


class Annotations(NamedTuple):
    """What a run adds to its plan."""

    # Further lines, by operator number.
    operators: Mapping[int, Sequence[str]] = {}
    # In place of each superstep's predicted cost.
    supersteps: Sequence[str] = ()


_PLAIN = Annotations()


def draw(outline: Outline, annotations: Annotations = _PLAIN) -> graphviz.Digraph:
    graph = graphviz.Digraph(
        "plan",
        graph_attr={"fontname": _FONT, "fontsize": "11", "nodesep": "0.3", "ranksep": "0.22"},
        node_attr={"fontname": _FONT, "fontsize": "11", "fontcolor": _INK, "shape": "box"},
        edge_attr={"color": _DATA.line, "arrowsize": "0.7", "penwidth": "1.3"},
    )
    minor = bookkeeping(outline)
    boxes = [_superstep_box(outline, step, annotations) for step in range(len(outline.costs))]
    for number, vertex in enumerate(outline.vertices):
        home = graph if vertex.superstep is None else boxes[vertex.superstep]
        if number in minor or vertex.kind == "Buffer":
            _add_small(home, number, vertex)
        else:
            _add_large(home, number, vertex, annotations.operators.get(number, ()))
    for box in boxes:
        graph.subgraph(box)
    levels = _stack_supersteps(graph, outline) if boxes else None
    for number, vertex in enumerate(outline.vertices):
        for source in vertex.inputs:
            if number in minor or source in minor:
                style = {"color": _FAINT, "style": "dashed", "penwidth": "0.9", "arrowsize": "0.5"}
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


def _superstep_box(outline: Outline, step: int, annotations: Annotations) -> graphviz.Digraph:
    """Its title is a node, because edges go around nodes but through labels."""
    cost = annotations.supersteps[step] if annotations.supersteps else None
    lines = (cost or cost_text(outline.costs[step])).split(", ")
    rows = [f"<B>superstep {step + 1}</B>", *(_font(_escape(line), 9, _MUTED) for line in lines)]
    style = {"label": "", "style": "rounded,filled", "color": "#d5dae0", "fillcolor": "#f6f7f9"}
    box = graphviz.Digraph(f"cluster_{step}", graph_attr=style)
    title = "".join(f'{row}<BR ALIGN="LEFT"/>' for row in rows)
    box.node(f"title{step}", f"<{title}>", shape="plain", group="titles")
    return box


def _stack_supersteps(graph: graphviz.Digraph, outline: Outline) -> list[int]:
    """Puts each box below the last. Returns each vertex's row, which edges must then keep to."""
    vertices, levels, top = outline.vertices, list[int](), 0
    for step, group in groupby(range(len(vertices)), lambda number: vertices[number].superstep):
        members = list(group)
        for number in members:
            levels.append(max([top, *(levels[source] + 1 for source in vertices[number].inputs)]))
        graph.edge(f"title{step}", f"n{members[0]}", style="invis", minlen="0")
        height = max(levels) + 1 - top
        if members[-1] + 1 < len(vertices):
            below = f"title{vertices[members[-1] + 1].superstep}"
            graph.edge(f"title{step}", below, style="invis", minlen=str(height), weight="50")
        top += height
    return levels


def _add_large(graph: graphviz.Digraph, number: int, vertex: Vertex, notes: Sequence[str]) -> None:
    look = _EXCHANGE if vertex.exchange else _LOOK_OF_VERB.get(vertex.verb, _DATA)
    first, *rest = vertex.label.split("\n")
    if vertex.verb == "map" and rest:
        rows = [_font("fused", 8, look.line), *map(_wrapped, (first, *rest))]
    else:
        rows = [_wrapped(first), *(_font(_wrapped(line), 9, _MUTED) for line in rest)]
    rows += [_font(_wrapped(note), 9, look.line) for note in notes]
    graph.node(
        f"n{number}",
        f"<{'<BR/>'.join(rows)}>",
        style="filled,bold" if vertex.exchange else "filled,rounded",
        fillcolor=look.fill,
        color=look.line,
        height="0.34",
        margin="0.14,0.06",
    )


def _add_small(graph: graphviz.Digraph, number: int, vertex: Vertex) -> None:
    graph.node(
        f"n{number}",
        "<" + _wrapped(vertex.label.partition("\n")[0]) + ">",
        style="rounded" if vertex.kind == "Buffer" else "rounded,dashed",
        color=_FAINT,
        fontcolor=_MUTED,
        fontsize="8",
        height="0.2",
        width="0.4",
        margin="0.06,0.02",
    )


def _font(markup: str, points: int, color: str) -> str:
    return f'<FONT POINT-SIZE="{points}" COLOR="{color}">{markup}</FONT>'


def _wrapped(text: str) -> str:
    lines = textwrap.wrap(printable(text), _LINE_WIDTH, max_lines=_MOST_LINES, placeholder=" ...")
    # Graphviz refuses an element with no text.
    return "<BR/>".join(map(_escape, lines)) or " "


def _escape(text: str) -> str:
    r"""Graphviz expands `\N` and the like even in an HTML label."""
    return html.escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")


def render(graph: graphviz.Digraph, format: str) -> bytes:
    """Raises MrgraphError if there is no Graphviz."""
    image: bytes
    if shutil.which("dot"):
        image = graph.pipe(format=format, quiet=True)
        return image
    try:
        import pygraphviz
    except ImportError:
        raise MrgraphError(
            f"drawing a plan as {format} needs Graphviz: run `pip install 'mrgraph[draw]'`,"
            " or install the program `dot`. A file name that ends in .dot needs neither."
        ) from None
    image = pygraphviz.AGraph(string=graph.source).draw(format=format, prog="dot")
    return image


def save(graph: graphviz.Digraph, file: str | os.PathLike[str]) -> None:
    """The format follows the file's suffix."""
    path = Path(file)
    format = path.suffix[1:].lower()
    if format not in graphviz.FORMATS:
        raise ValueError(
            f"cannot tell a picture format from {str(path)!r}: end it in .svg, .png, .pdf or .dot"
        )
    path.write_bytes(graph.source.encode() if format in ("dot", "gv") else render(graph, format))


def inline_svg(outline: Outline, annotations: Annotations = _PLAIN) -> Markup | None:
    """The picture for a page. None without Graphviz, or if laying it out would take too long."""
    if len(outline.vertices) > _MOST_INLINE_VERTICES:
        return None
    try:
        svg = render(draw(outline, annotations), "svg").decode()
    except MrgraphError:
        return None
    # Titles would show as tooltips, and ids clash between the pictures of a page.
    return Markup(re.sub(r'<title>[^<]*</title>|(?<=<g) id="\w+"', "", svg[svg.index("<svg") :]))
