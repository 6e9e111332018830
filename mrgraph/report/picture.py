"""Makes the Graphviz graph of an outline, and renders it as a file or as part of a page."""

import os
import re
import shutil
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import graphviz

from mrgraph.errors import MrgraphError
from mrgraph.ir.node import Node
from mrgraph.lowering.physical.outline import Outline
from mrgraph.report.marks import Mark, marks_before_run
from mrgraph.report.markup import Markup
from mrgraph.report.operator_picture import Annotations, draw_operators
from mrgraph.report.overview import overview_of
from mrgraph.report.overview_picture import draw_overview
from mrgraph.report.palette import DATA, INK
from mrgraph.runtime.execution.measures import Measures

_FONT = "Helvetica"
# A picture with more steps or operators, or with longer arrows, would take too long to lay out for
# a report or a notebook.
_MAX_INLINE_ITEMS, _MAX_INLINE_ARROW_LENGTH = 300, 600
_NO_ANNOTATIONS = Annotations()


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A graph that a notebook can display even if the program `dot` is not installed."""

    _is_large = False

    def _repr_mimebundle_(self, *_: object, **__: object) -> dict[str, str]:
        try:
            return {"image/svg+xml": render(self, "svg").decode()}
        except MrgraphError as error:
            return {"text/plain": str(error)}


def _empty_picture(items: int, arrow_length: int = 0) -> Picture:
    graph = Picture(
        "plan",
        graph_attr={"fontname": _FONT, "fontsize": "11", "nodesep": "0.3", "ranksep": "0.22"},
        node_attr={"fontname": _FONT, "fontsize": "11", "fontcolor": INK, "shape": "box"},
        edge_attr={"color": DATA.line, "arrowsize": "0.7", "penwidth": "1.3"},
    )
    graph._is_large = items > _MAX_INLINE_ITEMS or arrow_length > _MAX_INLINE_ARROW_LENGTH
    return graph


def of_steps(outline: Outline, marks: Sequence[Mark], measures: Measures | None = None) -> Picture:
    """Returns the picture of the user's steps in a plan, with the `measures` of its run, if any."""
    overview = overview_of(outline)
    graph = _empty_picture(len(overview.steps), overview.arrow_length)
    draw_overview(graph, overview, marks, measures)
    return graph


def before_run(
    sinks: Sequence[Node], compile: str, plan: Callable[[Iterable[Hashable]], Outline]
) -> Picture:
    """Returns the picture of a graph's steps. `plan` makes its outline, given its functions."""
    marks = marks_before_run(sinks, compile)
    return of_steps(plan(marks), list(marks.values()))


def of_operators(outline: Outline, annotations: Annotations = _NO_ANNOTATIONS) -> Picture:
    """Returns the picture of every node of a logical graph, or of every operator of a plan."""
    graph = _empty_picture(len(outline.vertices))
    draw_operators(graph, outline, annotations)
    return graph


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


def inline_svg(graph: Picture) -> Markup | None:
    """Returns the picture as SVG to embed in a page.

    Returns None if Graphviz is missing, or if the picture is too large to lay out quickly.
    """
    if graph._is_large:
        return None
    try:
        svg = render(graph, "svg").decode()
    except MrgraphError:
        return None
    # Titles would appear as tooltips, and ids would clash between the pictures on one page.
    return Markup(re.sub(r'<title>[^<]*</title>|(?<=<g) id="\w+"', "", svg[svg.index("<svg") :]))
