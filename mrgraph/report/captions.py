"""Words what an overview says besides its steps: costs, notes, and the figures of a run.

Before a run, a caption says what may happen. After it, the caption says what did.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from mrgraph.ir.node import Origin
from mrgraph.report.overview import Move, Overview
from mrgraph.report.steps import RESULTS
from mrgraph.report.units import counted, duration, number, prediction, size
from mrgraph.runtime.execution.measures import PHASES, Measures

_TO_GRID = "shuffle to the cells of "
_EXPLANATIONS = {
    "shuffle by range": "each rank gets one range of keys",
    "shuffle by position": "equal shares, in the order of the rows",
    "exchange the groups' aggregates": "the rows stay where they are",
}


# A text, and the notes under it.
Caption = tuple[str, list[str]]


def _is_cell(file: str) -> bool:
    """A notebook makes up a file name for each cell, which means nothing to its user."""
    folder = os.path.basename(os.path.dirname(file))
    return folder.startswith("ipykernel_") or file.startswith("<ipython-input-")


class Captions:
    def __init__(self, overview: Overview, measures: Measures | None) -> None:
        self._outline, self._steps, self._measures = overview.outline, overview.steps, measures
        self._vertices = overview.outline.vertices
        own = (step for step in self._steps if step.part.kind not in RESULTS)
        files = Counter(self._outline.calls[step.call].file for step in own)
        self._main_file = max(files, key=files.__getitem__, default="")
        self._senders = {arrow.source for arrow in overview.arrows}
        self._seconds = self._seconds_by_step(measures, overview.box_of) if measures else {}
        self._kept = self._rows_kept() if measures else {}
        # How each merge was routed at run time, by the vertex that chose it.
        self._routings = {
            self._vertices[route].inputs[-1]: value
            for route, name, value in (measures.notes if measures else ())
            if name == "routing"
        }

    @property
    def may_broadcast(self) -> bool:
        """Whether a merge that is drawn with shuffles has yet to choose how it is routed."""
        labels = (step.part.label for step in self._steps if step.part.kind == "Join")
        return not self._measures and any("if it proves small" in label for label in labels)

    def title(self) -> str:
        ranks = counted(self._outline.ranks or 1, "rank")
        if _is_cell(self._main_file):
            return f"plan on {ranks}"
        folder, name = os.path.split(self._main_file)
        # The name of a package's private module says little by itself.
        package = os.path.basename(folder) if name.startswith("_") else ""
        return f"{os.path.join(package, name)} on {ranks}"

    def place(self, call: Origin) -> str:
        """The file that has most of the steps is named in the title."""
        if call.file == self._main_file:
            return f"line {call.line}"
        if _is_cell(call.file):
            return f"other cell, line {call.line}"
        return f"{os.path.basename(call.file)}:{call.line}"

    def box(self, supersteps: range) -> tuple[str, str]:
        """Returns a box's heading, and its time."""
        first, last = supersteps.start + 1, supersteps.stop
        heading = f"superstep {first}" if first == last else f"supersteps {first}-{last}"
        if self._measures:
            phases = np.array([self._measures.supersteps[phase] for phase in PHASES])
            seconds = phases[:, :, list(supersteps)].sum(axis=0).max(axis=0).sum()
            return heading, f"took {duration(seconds)}"
        if any(map(self._outline.unknown_work, supersteps)):
            functions = (name for n in supersteps for name in self._outline.unknown_work(n))
            return heading, prediction(0, list(dict.fromkeys(functions)))
        return heading, prediction(sum(self._outline.costs[n].seconds for n in supersteps), ())

    def step(self, index: int) -> list[str]:
        """Returns the notes under a step."""
        step, notes = self._steps[index], []
        reason = step.part.label.partition(" join: ")[2] if step.part.kind == "Join" else ""
        if reason.startswith("both sides are already partitioned"):
            notes.append("no shuffle: both sides are partitioned by key")
        if index in self._seconds and step.part.kind not in RESULTS:
            figures = [duration(self._seconds[index])]
            # Every rank has its own copy of the result of an aggregate.
            is_copied = step.part.kind == "Combine" and step.part.label.startswith("aggregate")
            if index in self._senders and not is_copied:
                figures.insert(0, counted(self._total("rows_out", step.vertex), "row"))
            notes.append(", ".join(figures))
            for kept in self._kept.get(step.vertex, ()):
                notes.append(f"{number(kept)} of them may match in a later merge")
        return notes

    def move(self, move: Move) -> Caption | None:
        """Returns a move's text and its notes, or None if the rows stay where they are."""
        first, measures = move.exchanges[0], self._measures
        exchange, text = self._vertices[first], move.text
        notes = [_EXPLANATIONS[text]] if text in _EXPLANATIONS else []
        if text.startswith(_TO_GRID):
            # A shuffle space draws its own grids.
            notes = [] if self._vertices[exchange.inputs[0]].links else [text[len(_TO_GRID) :]]
            text = "shuffle to a grid of ranks"
        elif exchange.kind == "Deliver":
            route = self._vertices[exchange.inputs[0]]
            routing = self._routings.get(route.inputs[-1], "")
            if routing.startswith("broadcast"):
                if not routing.startswith(route.label.replace("route", "broadcast")):
                    return None
                text, notes = "broadcast to all ranks", ["this side proved small"]
            elif exchange.exchange == "broadcast":
                return None  # This side is partitioned already, so at most its hot keys move.
        if not measures:
            notes += ["partial results"] * move.is_partial
            return text, notes + ["skipped if the rows are in place"] * move.is_conditional
        if move.is_conditional and not measures.counts[first, "shuffles"]:
            return None
        if move.is_partial:
            reducers = [self._vertices[n].inputs[0] for n in move.exchanges]
            sources = (source for n in reducers for source in self._vertices[n].inputs)
            statistics = [n for n in sources if self._vertices[n].exchange == "statistics"]
            reduced = self._total("rows_in", *reducers) - self._total("rows_out", *statistics)
            rows = counted(reduced, "row")
            seconds = measures.operators["seconds"][:, reducers].max(axis=0).sum()
            notes.append(f"partial results of {rows}, in {duration(seconds)}")
        rows = counted(self._total("rows_in", *move.exchanges), "row")
        return text, [*notes, f"{rows}, {size(self._total('bytes_in', *move.exchanges))}"]

    def _total(self, measure: str, *vertices: int) -> float:
        assert self._measures
        return float(self._measures.operators[measure][:, list(vertices)].sum())

    def _rows_kept(self) -> dict[int, list[float]]:
        """Returns the rows that pass runtime filters, by the vertex of the step before them."""
        shown = {step.vertex for step in self._steps}
        filters = {n: v.inputs[0] for n, v in enumerate(self._vertices) if v.kind == "KeyFilter"}
        kept: dict[int, list[float]] = defaultdict(list)
        for last in sorted(filters.keys() - filters.values()):
            source = last
            while source not in shown and self._vertices[source].inputs:
                source = self._vertices[source].inputs[0]
            if (rows := self._total("rows_out", last)) < self._total("rows_out", source):
                kept[source].append(rows)
        return kept

    def _seconds_by_step(self, measures: Measures, box_of: Sequence[int]) -> dict[int, float]:
        """Charges each operator to its last step, or else to a step of its call in its box."""
        by_vertex = {step.vertex: index for index, step in enumerate(self._steps)}
        by_call = {(self._steps[i].call, box_of[vertex]): i for vertex, i in by_vertex.items()}
        seconds: dict[int, float] = defaultdict(float)
        for vertex, own in enumerate(measures.operators["seconds"].max(axis=0)):
            key = self._vertices[vertex].parts[-1].call, box_of[vertex]
            if (index := by_vertex.get(vertex, by_call.get(key))) is not None:
                seconds[index] += own
        return seconds
