"""The record of a run, as users see it."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from mrgraph.report.units import counted, duration, size
from mrgraph.runtime.execution.history import History


class Run:
    """What a run did, over all ranks. It is the same on every rank, and no method is collective."""

    def __init__(self, history: History, writes: bool) -> None:
        self._history = history
        self._writes = writes
        self._entry = history.entries[-1]
        self._totals = history.timeline[-1]

    @property
    def ranks(self) -> int:
        return len(self._entry.measures.operators["seconds"])

    @property
    def supersteps(self) -> int:
        return len(self._entry.outline.costs)

    @property
    def shuffles(self) -> int:
        """Exchanges that moved rows to their keys' ranks, or evened them out."""
        return self.counts["shuffles"]

    @property
    def bytes_sent(self) -> int:
        """From any rank to another."""
        return self._totals.bytes_sent

    @property
    def bytes_spilled(self) -> int:
        return self._totals.bytes_spilled

    @property
    def peak_memory(self) -> int:
        """The largest rank's resident bytes."""
        return self._totals.peak_memory

    @property
    def seconds(self) -> float:
        """From when all ranks had made the call until the last had done its work."""
        return self._totals.seconds

    @property
    def predicted_seconds(self) -> float:
        """What the cost model expected before the run."""
        return self._totals.predicted_seconds

    @property
    def counts(self) -> Counter[str]:
        """Events by name, such as "scans". For diagnosis: the names follow the planner's."""
        counts: Counter[str] = Counter()
        for (_, name), count in self._entry.measures.counts.items():
            counts[name] += count
        return counts

    def rows_by_rank(self, kind: str) -> list[tuple[list[int], list[int]]]:
        """Each rank's rows in, and rows out, for every operator of a kind such as "Exchange".

        For diagnosis: the kinds follow the planner's.
        """
        operators = self._entry.measures.operators
        rows_in, rows_out = (operators[name].T.astype(int) for name in ("rows_in", "rows_out"))
        return [
            (rows_in[number].tolist(), rows_out[number].tolist())
            for number, vertex in enumerate(self._entry.outline.vertices)
            if vertex.kind == kind
        ]

    def report(self, file: str | os.PathLike[str]) -> None:
        """Rank 0 writes an HTML page on this run and all before it in its context."""
        if self._writes:
            from mrgraph.report.page import report_page

            Path(file).write_text(report_page(self._history), encoding="utf-8")

    def save(self, file: str | os.PathLike[str]) -> None:
        """Rank 0 writes all that `report` draws on, as JSON."""
        if self._writes:
            from mrgraph.driver.record_file import to_json

            Path(file).write_text(to_json(self._history), encoding="utf-8")

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Run:
        """What `save` wrote, in this release or an earlier one."""
        from mrgraph.driver.record_file import read_history
        from mrgraph.runtime.launch.launcher import current_launch

        launch = current_launch()
        return cls(read_history(file), writes=not (launch and launch.rank))

    def __repr__(self) -> str:
        spilled = f", {size(self.bytes_spilled)} spilled" if self.bytes_spilled else ""
        return (
            f"<Run of {self._entry.operation} on {counted(self.ranks, 'rank')}:"
            f" {duration(self.seconds)} (predicted {duration(self.predicted_seconds)}),"
            f" {counted(self.supersteps, 'superstep')}, {counted(self.shuffles, 'shuffle')},"
            f" {size(self.bytes_sent)} sent{spilled}, peak memory {size(self.peak_memory)}>"
        )
