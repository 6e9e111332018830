"""All of a context's runs in bounded memory: the latest one by one, and earlier ones summed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.outline import Outline
from mrgraph.runtime.execution.measures import PHASES, Measures, Numbers

MAX_ENTRIES = 24
MAX_TIMELINE_LENGTH = 64
# Of ranks times operators, in all entries: some 20 MB.
MAX_CELLS = 500_000


class Entry(NamedTuple):
    """A run, or the sum of several of one plan. The outline is the last's, with summed costs."""

    operation: str
    place: str
    outline: Outline
    measures: Measures
    runs: int = 1
    # The context's runs count from 1.
    first: int = 0
    last: int = 0

    @property
    def predicted_seconds(self) -> float:
        return sum(cost.seconds for cost in self.outline.costs)

    def shape(self) -> Hashable:
        """Equal for the rounds of a loop, although constants in their labels may differ."""
        return self.place, tuple((v.kind, v.inputs, v.superstep) for v in self.outline.vertices)

    def then(self, later: Entry) -> Entry:
        pairs = zip(self.outline.costs, later.outline.costs, strict=True)
        costs = tuple(StepCost(*map(sum, zip(*pair, strict=True))) for pair in pairs)
        return later._replace(
            outline=later.outline._replace(costs=costs),
            measures=self.measures.then(later.measures),
            runs=self.runs + later.runs,
            first=self.first,
        )


class RunTotals(NamedTuple):
    """The totals of runs in a row."""

    runs: int
    seconds: float
    predicted_seconds: float
    bytes_sent: int
    bytes_spilled: int
    peak_memory: int
    # Seconds, indexed by phase, then by rank.
    phases: Numbers

    @classmethod
    def of(cls, entry: Entry) -> RunTotals:
        steps = entry.measures.supersteps
        return cls(
            entry.runs,
            entry.measures.seconds,
            entry.predicted_seconds,
            int(steps["bytes_sent"].sum()),
            int(steps["bytes_spilled"].sum()),
            int(steps["peak_memory"].max()),
            np.array([steps[phase] for phase in PHASES]).sum(axis=2),
        )

    def then(self, later: RunTotals) -> RunTotals:
        return RunTotals(
            self.runs + later.runs,
            self.seconds + later.seconds,
            self.predicted_seconds + later.predicted_seconds,
            self.bytes_sent + later.bytes_sent,
            self.bytes_spilled + later.bytes_spilled,
            max(self.peak_memory, later.peak_memory),
            self.phases + later.phases,
        )


class History(NamedTuple):
    """Immutable, so a record that the script holds stays as it was."""

    # In order of their last runs. A job of many different plans loses the quickest of them.
    entries: tuple[Entry, ...] = ()
    # Every run is in exactly one, in order.
    timeline: tuple[RunTotals, ...] = ()

    def added(self, entry: Entry) -> History:
        number = self.entries[-1].last + 1 if self.entries else 1
        entry = entry._replace(first=number, last=number)
        entries, timeline = self.entries, self.timeline
        if len(entries) >= _room(entry):
            entries = _thinned(entries, _room(entry) * 2 // 3)
        if len(timeline) >= MAX_TIMELINE_LENGTH:
            timeline = _coarsened(timeline)
        return History((*entries, entry), (*timeline, RunTotals.of(entry)))


def _room(entry: Entry) -> int:
    return min(MAX_ENTRIES, max(3, MAX_CELLS // entry.measures.operators["seconds"].size))


def _thinned(entries: tuple[Entry, ...], most: int) -> tuple[Entry, ...]:
    summed: dict[Hashable, Entry] = {}
    for entry in entries:
        shape = entry.shape()
        summed[shape] = summed[shape].then(entry) if shape in summed else entry
    slowest = sorted(summed.values(), key=lambda entry: -entry.measures.seconds)[:most]
    return tuple(sorted(slowest, key=lambda entry: entry.last))


def _coarsened(timeline: tuple[RunTotals, ...]) -> tuple[RunTotals, ...]:
    """Joins neighbours until under 2/3 are left. A long run stays by itself."""
    longest = 3 * sum(stretch.seconds for stretch in timeline) / MAX_TIMELINE_LENGTH
    joined = [timeline[0]]
    for stretch in timeline[1:]:
        if joined[-1].seconds + stretch.seconds <= longest:
            joined[-1] = joined[-1].then(stretch)
        else:
            joined.append(stretch)
    return tuple(joined)
