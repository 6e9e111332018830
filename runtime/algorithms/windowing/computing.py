"""Computes window functions on one rank's sorted rows, with the boundaries that other ranks send.

`shift` and `rolling_mean` read a column at a *lag*: a number of rows before each row, or after it
if that is negative. A rank therefore needs at most as many rows from other ranks as it has itself,
however long the lag. The rows in between matter only to sums, and come as one sum from each rank.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns
from mrgraph.data.batch import ITEM, Batch
from mrgraph.ir.window import WindowFunction, WindowStep
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.row_cursor import RowCursor
from mrgraph.runtime.algorithms.windowing.running_sums import RunningSum, running_sum
from mrgraph.runtime.algorithms.windowing.sorted_rows import INDEX, SortedRows, Span
from mrgraph.runtime.memory.budget import Budget, Spool


class _Lag(NamedTuple):
    column: str
    rows: int

    @property
    def tag(self) -> str:
        """The column's name in a batch of boundary rows."""
        return f"{self.rows} {self.column}"

    @property
    def names(self) -> tuple[str, ...]:
        """Only a later row needs its own index to show whether it is in the same group."""
        return (self.column, INDEX) if self.rows < 0 else (self.column,)

    def boundary(self, span: Span) -> tuple[int, int]:
        """Returns the offsets of the rows that the rank with this span needs from other ranks."""
        start, stop = span.start - self.rows, span.stop - self.rows
        if self.rows < 0:
            return max(start, span.stop), min(stop, span.group_stop)
        return max(start, span.group_start), min(stop, span.start)

    def renamed(self, batch: Batch, old: str, new: str) -> Batch:
        return Batch({new if name == old else name: c for name, c in batch.columns.items()})


def _lags(step: WindowStep) -> list[_Lag]:
    return list(
        dict.fromkeys(_Lag(f.column, f.rows) for _, f in step.outputs if f.rows is not None)
    )


def _result_types(step: WindowStep, empty: Batch) -> dict[str, pa.DataType]:
    """Raises KeyError or TypeError for a column that is missing or has the wrong type."""
    return {name: f.result_type(empty.select(f.columns).schema) for name, f in step.outputs}


def _running_sums(step: WindowStep, empty: Batch) -> dict[str, RunningSum]:
    types = _result_types(step, empty)
    return {name: s for name, f in step.outputs if (s := running_sum(f, types[name]))}


def boundaries(
    step: WindowStep, rows: SortedRows, spans: Mapping[int, Span], rank: int
) -> Iterator[Batch]:
    """Yields addressed batches of all that the other ranks need from this one."""
    if rank not in spans:
        return
    assert rows.empty
    own, sums = spans[rank], _running_sums(step, rows.empty)
    for lag in _lags(step):
        for to, span in spans.items():
            for batch in rows.read(own, *lag.boundary(span), lag.names):
                yield lag.renamed(batch, lag.column, lag.tag).addressed((to,))
    # A later rank's window starts no earlier than another's, so one backward pass gives all sums.
    later = [(to, span) for to, span in sorted(spans.items(), reverse=True) if to > rank]
    for name, total in sums.items():
        function, added_from = dict(step.outputs)[name], own.stop
        for to, span in later:
            start = max(span.group_start, span.start - (function.rows or span.start))
            if start < own.stop:
                for batch in rows.read(own, start, added_from, function.columns):
                    total.add(batch[function.column])
                added_from = start
                yield Batch.of_records([(name, total.state())]).addressed((to,))


class WindowComputation:
    """Takes the boundaries that this rank receives, and then computes its results."""

    def __init__(self, step: WindowStep, budget: Budget) -> None:
        self._step, self._budget = step, budget
        self._boundary_rows: dict[str, Spool] = defaultdict(lambda: Spool(budget))
        self._boundary_sums: list[tuple[str, Any]] = []

    def add_boundary(self, batch: Batch) -> None:
        """Takes a batch of `boundaries`. They must come in the order of the ranks."""
        if ITEM in batch.columns:
            self._boundary_sums += batch.records()
        elif batch.rows:
            self._boundary_rows[next(iter(batch.columns))].add(batch)

    def results(self, rows: SortedRows, span: Span | None) -> Iterator[Batch]:
        """Yields the rows with the step's columns. `span` is None if this rank has no rows."""
        if rows.empty is None:
            return
        types, sums = _result_types(self._step, rows.empty), _running_sums(self._step, rows.empty)
        if span is None:
            yield Batch(rows.empty.columns | {name: pa.nulls(0, t) for name, t in types.items()})
            return
        for name, state in self._boundary_sums:
            sums[name].merge(state)
        cursors = {lag: RowCursor(self._lagged(lag, rows, span)) for lag in _lags(self._step)}
        max_bytes = partitions.batch_bytes(self._budget)
        for rest in rows.read(span, span.start, span.stop):
            while rest.rows:
                counts = (cursor.available(rest.rows, max_bytes) for cursor in cursors.values())
                count = min(counts, default=rest.rows)
                batch, rest = rest.slice(0, count), rest.slice(count, rest.rows)
                lagged = {lag: cursor.read(count) for lag, cursor in cursors.items()}
                computed = {
                    name: _compute(function, batch, lagged, sums.get(name))
                    for name, function in self._step.outputs
                }
                yield Batch(batch.without(INDEX).columns | computed)

    def _lagged(self, lag: _Lag, rows: SortedRows, span: Span) -> Iterator[Batch]:
        """Yields the row at a lag from each of this rank's rows, or padding if none can match."""
        assert rows.empty
        type, count = dict(rows.empty.column_types)[lag.column], span.stop - span.start
        spool = self._boundary_rows[lag.tag]
        received = (lag.renamed(batch, lag.tag, lag.column) for batch in spool.drain())
        own = rows.read(span, span.start - lag.rows, span.stop - lag.rows, lag.names)
        if lag.rows < 0:
            yield from own
            yield from received
            yield from self._padding(lag, type, count)
        else:
            yield from self._padding(lag, type, min(lag.rows, count) - spool.rows)
            yield from received
            yield from own

    def _padding(self, lag: _Lag, type: pa.DataType, count: int) -> Iterable[Batch]:
        row_bytes = columns.size_of(pa.nulls(1, type)) + 8
        step = max(partitions.batch_bytes(self._budget) // row_bytes, 1)
        for start in range(0, count, step):
            rows = min(step, count - start)
            indices = columns.from_numbers(np.zeros(rows, np.int64))
            yield Batch({lag.column: pa.nulls(rows, type), INDEX: indices}).select(lag.names)

    def clear(self) -> None:
        self._boundary_rows.clear()


def _compute(
    function: WindowFunction, batch: Batch, lagged: Mapping[_Lag, Batch], total: RunningSum | None
) -> pa.Array:
    indices: NDArray[np.int64] = columns.numpy_view(batch[INDEX])
    if function.name == "row_number":
        return columns.from_numbers(indices + 1)
    lag = function.rows or 0
    other = lagged.get(_Lag(function.column, lag), batch)
    if function.name != "shift":
        column = batch[function.column]
        return (
            total.advance(column, indices, other[function.column])
            if total
            else pa.nulls(len(column))
        )
    # Two rows are in one group if the later one has enough rows before it.
    in_group = (columns.numpy_view(other[INDEX]) if lag < 0 else indices) >= abs(lag)
    if in_group.all():
        return other[function.column]
    chosen = np.arange(batch.rows, dtype=np.uint32)
    chosen[~in_group] = columns.NO_ROW
    return columns.take(other[function.column], chosen)
