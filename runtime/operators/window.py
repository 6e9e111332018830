"""Runs the operators of the windows that depend on the order of the rows.

`lowering/rules/window.py` describes how they work together.
"""

from collections.abc import Iterable, Iterator

from mrgraph.data.batch import Batch
from mrgraph.lowering.rules import window as physical
from mrgraph.runtime.algorithms.windowing.computing import WindowComputation, boundaries
from mrgraph.runtime.algorithms.windowing.sorted_rows import SortedRows, find_spans
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.statistics_reader import StatisticsReader


class FindGroups(Operator[physical.FindGroups]):
    """Leaves its rows in `env.shared`, so that the later operators read one copy of them."""

    def __init__(self, op: physical.FindGroups, env: Environment) -> None:
        super().__init__(op, env)
        env.shared[op] = SortedRows(op.by, env.budget)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        self.env.shared[self.op].add(batch)
        return ()

    def finish(self) -> Iterable[Batch]:
        return [Batch.of_records([self.env.shared[self.op].summary])]


class SendBoundaries(StatisticsReader[physical.SendBoundaries]):
    """Yields the rows and the sums that other ranks need."""

    def finish(self) -> Iterable[Batch]:
        rows, spans = self.env.shared[self.op.held], find_spans(self.statistics[0])
        return boundaries(self.op.step, rows, spans, self.env.rank)


class Window(StatisticsReader[physical.Window]):
    """Yields the held rows with their new columns, and then frees them."""

    def __init__(self, op: physical.Window, env: Environment) -> None:
        super().__init__(op, env)
        self._rows: SortedRows = env.shared[op.held]
        self._computation = WindowComputation(op.step, env.budget)

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        if port == 0:
            return super().push(port, batch)
        self._computation.add_boundary(batch)
        return ()

    def finish(self) -> Iterator[Batch]:
        span = find_spans(self.statistics[0]).get(self.env.rank)
        return self._computation.results(self._rows, span)

    def close(self) -> None:
        self._rows.clear()
        self._computation.clear()
