"""The history of a context's runs, from which run records and reports are made.

Its memory is bounded: the latest runs are kept individually, and earlier runs are summed.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.outline import Outline
from mrgraph.runtime.execution.measures import PHASES, FloatArray, Measures

MAX_ENTRIES = 24
MAX_TIMELINE_LENGTH = 64
# The limit on ranks times operators, summed over all entries. That many cells take about 20 MB.
MAX_CELLS = 500_000
_MAX_UNKNOWN_NAMES = 32


class Entry(NamedTuple):
    """One run, or the sum of several runs of one plan.

    A sum has the outline of its last run, with the predicted costs of all its runs added up.
    """

    operation: str
    place: str
    outline: Outline
    measures: Measures
    runs: int = 1
    # The numbers of the first and the last run. A context numbers its runs from 1.
    first: int = 0
    last: int = 0

    @property
    def predicted_seconds(self) -> float:
        return sum(cost.seconds for cost in self.outline.costs)

    def plan_key(self) -> Hashable:
        """Returns a key that is equal for the iterations of a loop.

        The key leaves out the labels, because constants in them may differ between iterations.
        """
        return self.place, tuple((v.kind, v.inputs, v.superstep) for v in self.outline.vertices)

    def merged_with(self, later: Entry) -> Entry:
        pairs = zip(self.outline.costs, later.outline.costs, strict=True)
        costs = tuple(StepCost(*map(sum, zip(*pair, strict=True))) for pair in pairs)
        return later._replace(
            outline=later.outline._replace(costs=costs),
            measures=self.measures.merged_with(later.measures),
            runs=self.runs + later.runs,
            first=self.first,
        )


class RunTotals(NamedTuple):
    """The totals of one or more consecutive runs."""

    runs: int
    seconds: float
    predicted_seconds: float
    bytes_sent: int
    bytes_spilled: int
    peak_memory: int
    # Seconds, indexed by phase, then by rank.
    phases: FloatArray
    # The functions whose time `predicted_seconds` leaves out.
    unknown_work: tuple[str, ...]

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
            entry.outline.unknown_work(),
        )

    def merged_with(self, later: RunTotals) -> RunTotals:
        return RunTotals(
            self.runs + later.runs,
            self.seconds + later.seconds,
            self.predicted_seconds + later.predicted_seconds,
            self.bytes_sent + later.bytes_sent,
            self.bytes_spilled + later.bytes_spilled,
            max(self.peak_memory, later.peak_memory),
            self.phases + later.phases,
            tuple(dict.fromkeys(self.unknown_work + later.unknown_work))[:_MAX_UNKNOWN_NAMES],
        )


class History(NamedTuple):
    """All runs of a context. It is immutable, so later runs do not change a user's `Run`."""

    # The entries are in the order of their last runs. If a job runs many different plans, the
    # entries of the quickest are dropped.
    entries: tuple[Entry, ...] = ()
    # Every run is counted in exactly one element, and the elements are in the order of their runs.
    timeline: tuple[RunTotals, ...] = ()

    def with_entry(self, entry: Entry) -> History:
        """Returns a new history that ends with `entry`. Compacts earlier runs if it is full."""
        number = self.entries[-1].last + 1 if self.entries else 1
        entry = entry._replace(first=number, last=number)
        entries, timeline = self.entries, self.timeline
        if len(entries) >= _entry_limit(entry):
            entries = _compact_entries(entries, _entry_limit(entry) * 2 // 3)
        if len(timeline) >= MAX_TIMELINE_LENGTH:
            timeline = _compact_timeline(timeline)
        return History((*entries, entry), (*timeline, RunTotals.of(entry)))


def _entry_limit(entry: Entry) -> int:
    """Returns how many entries of this one's size a history may keep."""
    return min(MAX_ENTRIES, max(3, MAX_CELLS // entry.measures.operators["seconds"].size))


def _compact_entries(entries: tuple[Entry, ...], limit: int) -> tuple[Entry, ...]:
    """Sums the entries of each plan, and keeps the `limit` sums that took the most time."""
    summed: dict[Hashable, Entry] = {}
    for entry in entries:
        key = entry.plan_key()
        summed[key] = summed[key].merged_with(entry) if key in summed else entry
    slowest = sorted(summed.values(), key=lambda entry: -entry.measures.seconds)[:limit]
    return tuple(sorted(slowest, key=lambda entry: entry.last))


def _compact_timeline(timeline: tuple[RunTotals, ...]) -> tuple[RunTotals, ...]:
    """Merges neighbours, which leaves about 2/3 of the maximum length or less.

    A long run is never merged.
    """
    max_seconds = 3 * sum(totals.seconds for totals in timeline) / MAX_TIMELINE_LENGTH
    merged = [timeline[0]]
    for totals in timeline[1:]:
        if merged[-1].seconds + totals.seconds <= max_seconds:
            merged[-1] = merged[-1].merged_with(totals)
        else:
            merged.append(totals)
    return tuple(merged)
