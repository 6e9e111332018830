"""Draws an overview: a box for each superstep, with the user's steps inside and shuffles between.

Steps that simply follow one another share a *card*, with a row for each. Every node is given its
level from the top, since Graphviz would otherwise put boxes side by side.
"""

from collections import Counter
from collections.abc import Sequence

import graphviz

from mrgraph.report.captions import Caption, Captions
from mrgraph.report.grids import links_and_grids
from mrgraph.report.labels import LEFT_ALIGNED, cell, font, stacked, table, wrapped
from mrgraph.report.legend import badge, legend
from mrgraph.report.marks import Mark, mark_of
from mrgraph.report.overview import Arrow, Move, Overview
from mrgraph.report.palette import DATA, EXCHANGE, FAINT, INK, MUTED, SUPERSTEP_STYLE, colors_of
from mrgraph.report.steps import RESULTS
from mrgraph.runtime.execution.measures import Measures

_MAX_DETAILS = 5
_STEP_WIDTH, _NOTE_WIDTH = 38, 46
_MAX_CARDS_PER_LEVEL = 4
# With longer arrows, a tidy layout would take too long.
_MAX_TIDY_ARROW_LENGTH = 150
# Graphviz keeps a cluster narrow with a weight of 128. Straight arrows matter more than that.
_STAYING = {"color": DATA.line, "penwidth": "1.3", "weight": "400"}
_MOVING = _STAYING | {"color": EXCHANGE.line, "penwidth": "2.2"}
_TITLE_WEIGHT = "1000"


def draw_overview(
    graph: graphviz.Digraph, overview: Overview, marks: Sequence[Mark], measures: Measures | None
) -> None:
    """Adds the overview to the graph. `marks` are those of the functions that its parts number."""
    _Drawing(graph, overview, marks, measures).draw()


class _Drawing:
    def __init__(
        self,
        graph: graphviz.Digraph,
        overview: Overview,
        marks: Sequence[Mark],
        measures: Measures | None,
    ) -> None:
        self._graph, self._overview, self._steps = graph, overview, overview.steps
        self._vertices = overview.outline.vertices
        self._captions = Captions(overview, measures)
        self._marks = [mark_of(step.part, marks, measures is not None) for step in self._steps]
        # The steps of each card by its first step, and each card's incoming arrows.
        self._cards: dict[int, list[int]] = {}
        self._arrows: dict[int, list[Arrow]] = {}
        self._card_of: list[int] = []
        self._find_cards()
        self._is_small = overview.arrow_length <= _MAX_TIDY_ARROW_LENGTH
        self._levels: dict[str, int] = {}
        # Each box's cluster, and the levels inside it.
        self._clusters: list[tuple[graphviz.Digraph, range]] = []

    def _find_cards(self) -> None:
        incoming: list[list[Arrow]] = [[] for _ in self._steps]
        for arrow in self._overview.arrows:
            incoming[arrow.target].append(arrow)
        uses = Counter(arrow.source for arrow in self._overview.arrows)
        for index, arrows in enumerate(incoming):
            match arrows:
                case [Arrow(source, _, (), "")] if uses[source] == 1 and self._box(
                    source
                ) == self._box(index):
                    card = self._card_of[source]
                case _:
                    card, self._arrows[index] = index, arrows
            self._card_of.append(card)
            self._cards.setdefault(card, []).append(index)

    def _box(self, step: int) -> int:
        return self._overview.box_of[self._steps[step].vertex]

    def draw(self) -> None:
        graph, captions = self._graph, self._captions
        graph.attr(label=f"<<B>{wrapped(captions.title())}</B>>", labelloc="t", newrank="true")
        graph.attr(ranksep="0.26", mclimit="4" if self._is_small else "0.2")
        top = 0
        for box in range(len(self._overview.boxes)):
            top = self._add_box(box, top) + 1
        badges = {mark.badge for mark in self._marks if mark}
        graph.node("legend", f"<{legend(self._overview, captions, badges)}>", shape="plain")
        self._levels["legend"] = top - 1
        lowest = max((f"step{card}" for card in self._cards), key=self._levels.__getitem__)
        self._edge(lowest, "legend", style="invis")
        for box in range(1, len(self._overview.boxes)):
            self._edge(f"title{box - 1}", f"title{box}", style="invis", weight=_TITLE_WEIGHT)
        for card, arrows in self._arrows.items():
            for arrow in arrows:
                self._add_arrow(arrow, self._sides(card))
        for cluster, _ in self._clusters:
            graph.subgraph(cluster)

    def _add_box(self, box: int, top: int) -> int:
        """Adds a box from the level `top` down. Returns the level below it, which is for moves."""
        cluster = graphviz.Digraph(f"cluster_{box}", graph_attr=SUPERSTEP_STYLE)
        heading, time = self._captions.box(self._overview.boxes[box])
        # The title is a node, because Graphviz routes edges around nodes but through labels.
        lines = f"<B>{heading}</B>", font(wrapped(time, 4, 24), 9, MUTED)
        title = table([cell(line, LEFT_ALIGNED)] for line in lines)
        cluster.node(f"title{box}", f"<{title}>", shape="plain", group="titles")
        self._levels[f"title{box}"] = bottom = top
        cards = [card for card in self._cards if self._box(card) == box]
        widths: Counter[int] = Counter()
        for card in cards:
            sources = (self._card_of[arrow.source] for arrow in self._arrows[card])
            level = max([top, *(self._levels[f"step{source}"] + 1 for source in sources)])
            while widths[level] == _MAX_CARDS_PER_LEVEL:
                level += 1
            widths[level] += 1
            self._levels[f"step{card}"], bottom = level, max(bottom, level)
            cluster.node(f"step{card}", f"<{self._card(card)}>", shape="plain")
        self._clusters.append((cluster, range(top, bottom + 1)))
        # Graphviz would not keep titles on the left in every box, but it does on the right.
        for card in cards:
            if self._levels[f"step{card}"] == top:
                self._edge(f"step{card}", f"title{box}", style="invis")
            elif not self._arrows[card]:
                self._edge(f"title{box}", f"step{card}", style="invis", weight="0")
        return bottom + 1

    def _edge(self, tail: str, head: str, **style: str) -> None:
        length = self._levels[head] - self._levels[tail]
        self._graph.edge(tail, head, minlen=str(length), **style)

    def _add_arrow(self, arrow: Arrow, sides: Sequence[str]) -> None:
        tail, style = f"step{self._card_of[arrow.source]}", _STAYING
        by_box: dict[int, list[tuple[Move, Caption]]] = {}
        for move in arrow.moves:
            if caption := self._captions.move(move):
                box = self._overview.box_of[move.exchanges[-1]]
                by_box.setdefault(box, []).append((move, caption))
        for box, moves in by_box.items():
            # Steps that share a shuffle share its label.
            numbers = [arrow.source, *(n for move, _ in moves for n in move.exchanges)]
            label, style = f"move{'_'.join(map(str, numbers))}", _MOVING
            if label not in self._levels:
                self._levels[label] = self._clusters[box][1].stop
                self._add_label(label, [caption for _, caption in moves])
                self._path(tail, label, style, arrowhead="none")
            tail = label
        end = {"headport": f"side{sides.index(arrow.side)}:n"} if arrow.side else {}
        self._path(tail, f"step{arrow.target}", style, **end)

    def _path(self, tail: str, head: str, style: dict[str, str], **end: str) -> None:
        """Adds an edge by way of points in the boxes that it crosses.

        Without them, Graphviz would lead the edge out at the side of a box, and around the others.
        """
        start, stop = self._levels[tail], self._levels[head]
        for cluster, levels in self._clusters if self._is_small else ():
            if start in levels and stop in levels:
                break
            for level in (n for n in sorted({levels[0], levels[-1]}) if start < n < stop):
                point = f"point{len(self._levels)}"
                self._levels[point] = level
                # The point fills the gap that Graphviz leaves between two edges.
                cluster.node(
                    point,
                    "",
                    shape="point",
                    width="0.01",
                    color=style["color"],
                    penwidth=style["penwidth"],
                )
                self._edge(tail, point, arrowhead="none", **style)
                tail = point
        self._edge(tail, head, **style, **end)

    def _add_label(self, name: str, moves: Sequence[Caption]) -> None:
        rows = []
        for position, (text, notes) in enumerate(moves):
            rows.append(font(wrapped("then " * bool(position) + text, 3, _STEP_WIDTH), 10, INK))
            rows += [font(wrapped(note), 9, MUTED) for note in notes]
        self._graph.node(
            name,
            f"<{stacked(rows)}>",
            style="filled,rounded",
            fillcolor=EXCHANGE.fill,
            color=EXCHANGE.line,
            height="0.25",
            margin="0.1,0.02",
        )

    def _sides(self, card: int) -> list[str]:
        return list(dict.fromkeys(arrow.side for arrow in self._arrows[card] if arrow.side))

    def _card(self, card: int) -> str:
        rows = [[cell(self._row(index), self._fill(index))] for index in self._cards[card]]
        if sides := self._sides(card):
            names = (font(wrapped(side), 9, INK) for side in sides)
            ports = [cell(name, f'PORT="side{n}"') for n, name in enumerate(names)]
            rows.insert(0, [cell(table([ports]), self._fill(card))])
        body = "<HR/>".join(f"<TR>{''.join(cells)}</TR>" for cells in rows)
        frame = f'BORDER="1" CELLBORDER="0" CELLSPACING="0" CELLPADDING="0" COLOR="{FAINT}"'
        return f"<TABLE {frame}>{body}</TABLE>"

    def _fill(self, index: int) -> str:
        step = self._steps[index]
        colors = DATA if step.part.kind in RESULTS else colors_of(self._vertices[step.vertex].verb)
        return f'BGCOLOR="{colors.fill}"'

    def _row(self, index: int) -> str:
        step, mark = self._steps[index], self._marks[index]
        first, *details = step.lines
        if len(details) > _MAX_DETAILS:
            details[_MAX_DETAILS - 1 :] = [f"and {len(details) - _MAX_DETAILS + 1:,} more"]
        notes = [
            *details,
            *([mark.note] if mark and mark.note else []),
            *self._captions.step(index),
        ]
        # The names of columns that are merely kept say little.
        is_plain = first.startswith("select ") and "=" not in first
        heading = [cell(wrapped(first, 1 if is_plain else 4, _STEP_WIDTH), LEFT_ALIGNED)]
        if mark:
            heading.append(cell(badge(mark.badge), 'ALIGN="RIGHT"'))
        if step.part.kind not in RESULTS:
            place = self._captions.place(self._overview.outline.calls[step.call])
            heading.append(
                cell(font("  " + wrapped(place), 9, MUTED), 'ALIGN="RIGHT" VALIGN="TOP"')
            )
        wide = f'COLSPAN="{len(heading)}" {LEFT_ALIGNED}'
        rows = [heading, *([cell(font(wrapped(n, 2, _NOTE_WIDTH), 9, MUTED), wide)] for n in notes)]
        if links := (vertex := self._vertices[step.vertex]).links:
            rows.append([cell(links_and_grids(links, colors_of(vertex.verb).line), wide)])
        return table(rows, spacing=2, padding=1)
