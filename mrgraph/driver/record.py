"""`Run`, the public record of a run, which `mr.last_run()` returns."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from mrgraph.driver.record_file import read_history, to_json
from mrgraph.driver.skipped import SkippedFile, SkippedFiles
from mrgraph.report.units import counted, duration, prediction, size
from mrgraph.runtime.execution.function_measures import FunctionMeasure
from mrgraph.runtime.execution.history import History
from mrgraph.runtime.launch.launcher import current_launch


class Run:
    """The measurements of a run, over all ranks.

    The record is the same on every rank, and none of its methods is collective.
    """

    def __init__(self, history: History, writes: bool) -> None:
        self._history = history
        self._writes_files = writes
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
        """The number of exchanges that partitioned rows by key or rebalanced them."""
        return self.counts["shuffles"]

    @property
    def bytes_sent(self) -> int:
        """The total bytes that ranks sent to other ranks."""
        return self._totals.bytes_sent

    @property
    def bytes_spilled(self) -> int:
        return self._totals.bytes_spilled

    @property
    def peak_memory(self) -> int:
        """The highest resident memory of any one rank, in bytes."""
        return self._totals.peak_memory

    @property
    def seconds(self) -> float:
        """The time from when all ranks had made the call until the last rank finished its work."""
        return self._totals.seconds

    @property
    def predicted_seconds(self) -> float:
        """The time that the cost model predicted before the run.

        It takes each call of a Python function to be trivial, and so leaves out their work.
        """
        return self._totals.predicted_seconds

    @property
    def counts(self) -> Counter[str]:
        """Counts of events by name, such as "scans".

        They are meant for diagnosis, and the names follow the planner's internals.
        """
        counts: Counter[str] = Counter()
        for (_, name), count in self._entry.measures.counts.items():
            counts[name] += count
        return counts

    @property
    def functions(self) -> list[FunctionMeasure]:
        """The user's functions in the plan's order, and whether each was compiled.

        An entry has `name`, `file`, `line`, `compiled` (on any rank), `reason` (why not, or None)
        and `fallbacks` (the records that the interpreter redid, on all ranks).
        """
        return list(self._entry.measures.functions)

    @property
    def skipped(self) -> list[SkippedFile]:
        """The absolute paths of the bad files that `on_error="skip"` left out, sorted.

        An entry is a string that also has `path` and `reason`.
        """
        return SkippedFiles(SkippedFile(*file) for file in self._entry.measures.skipped)

    def rows_by_rank(self, kind: str) -> list[tuple[list[int], list[int]]]:
        """Returns (rows in, rows out) by rank, for each operator of a kind such as "Exchange".

        This is meant for diagnosis, and the kinds follow the planner's internals.
        """
        operators = self._entry.measures.operators
        rows_in, rows_out = (operators[name].T.astype(int) for name in ("rows_in", "rows_out"))
        return [
            (rows_in[number].tolist(), rows_out[number].tolist())
            for number, vertex in enumerate(self._entry.outline.vertices)
            if vertex.kind == kind
        ]

    def report(self, file: str | os.PathLike[str], *, detailed: bool = False) -> None:
        """Writes an HTML report of this run and all earlier runs in its context.

        Only rank 0 writes the file. With `detailed`, its pictures show every operator.
        """
        if self._writes_files:
            # The report imports graphviz, which most jobs do not need.
            from mrgraph.report.page import report_page

            Path(file).write_text(report_page(self._history, detailed), encoding="utf-8")

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes all the data that `report` uses, as JSON. Only rank 0 writes the file."""
        if self._writes_files:
            Path(file).write_text(to_json(self._history), encoding="utf-8")

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Run:
        """Reads a file that `save` wrote, in this release or an earlier one."""
        launch = current_launch()
        return cls(read_history(file), writes=not (launch and launch.rank))

    def __repr__(self) -> str:
        spilled = f", {size(self.bytes_spilled)} spilled" if self.bytes_spilled else ""
        predicted = prediction(self.predicted_seconds, self._totals.unknown_work)
        return (
            f"<Run of {self._entry.operation} on {counted(self.ranks, 'rank')}:"
            f" {duration(self.seconds)} ({predicted}),"
            f" {counted(self.supersteps, 'superstep')}, {counted(self.shuffles, 'shuffle')},"
            f" {size(self.bytes_sent)} sent{spilled}, peak memory {size(self.peak_memory)}>"
        )
