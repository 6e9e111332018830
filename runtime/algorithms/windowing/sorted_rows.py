"""One rank's part of the rows of a window, and where its groups lie among those of all ranks.

An *offset* counts the rows of all ranks, in rank order. A row's *index* counts those of its group.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch
from mrgraph.runtime.memory.budget import Budget, Spool

# The column of indices. The NUL keeps its name apart from users' columns.
INDEX = "\0index"


class Summary(NamedTuple):
    """What one rank tells the others about its rows. The keys are encoded."""

    rows: int = 0
    first_key: bytes = b""
    last_key: bytes = b""
    first_group_rows: int = 0
    last_group_rows: int = 0


class Span(NamedTuple):
    """The offsets of a rank's rows, and those at which its first group starts and its last ends."""

    start: int
    stop: int
    group_start: int
    group_stop: int


def find_spans(summaries: Sequence[Summary]) -> dict[int, Span]:
    """Returns the span of each rank that has rows, given the summaries of all ranks."""
    offsets = [0, *accumulate(summary.rows for summary in summaries)]
    ranks = [rank for rank, summary in enumerate(summaries) if summary.rows]
    starts, stops = offsets[:-1], offsets[1:]
    joined = [(a, b) for a, b in pairwise(ranks) if summaries[a].last_key == summaries[b].first_key]
    for a, b in joined:
        rows = summaries[a].last_group_rows
        starts[b] = starts[a] if rows == summaries[a].rows else offsets[b] - rows
    for a, b in reversed(joined):
        rows = summaries[b].first_group_rows
        stops[a] = stops[b] if rows == summaries[b].rows else offsets[b] + rows
    return {r: Span(offsets[r], offsets[r + 1], starts[r], stops[r]) for r in ranks}


class SortedRows:
    """Spools rows in which each group is contiguous, and reads any range of them by offset."""

    def __init__(self, by: Sequence[str], budget: Budget) -> None:
        self.summary = Summary()
        # An empty batch with the column types, once any batch has been added.
        self.empty: Batch | None = None
        self._by, self._spool = by, Spool(budget)
        self._batch_starts: list[int] = []

    def add(self, batch: Batch) -> None:
        old = self.summary
        if not old.rows:
            self.empty = batch.take(np.empty(0, np.uint32))
        if not batch.rows:
            return
        first_key, last_key = self._key(batch, 0), self._key(batch, batch.rows - 1)
        starts = np.zeros(1, np.int64)
        if first_key != last_key:
            starts = keys.KeyIndex().insert([batch[name] for name in self._by])[1].astype(np.int64)
        lengths = np.diff(starts, append=batch.rows)
        continued = old.last_group_rows if first_key == old.last_key else 0
        starts[0] = -continued
        indices = np.arange(batch.rows) - starts.repeat(lengths)
        self._batch_starts.append(old.rows)
        self._spool.add(Batch(batch.columns | {INDEX: columns.from_numbers(indices)}))
        self.summary = Summary(
            old.rows + batch.rows,
            old.first_key if old.rows else first_key,
            last_key,
            continued + int(lengths[0]) if continued == old.rows else old.first_group_rows,
            int(indices[-1]) + 1,
        )

    def _key(self, batch: Batch, row: int) -> bytes:
        values = [batch[name][row : row + 1] for name in self._by]
        return columns.to_list(keys.encode(values))[0] if values else b""

    def read(
        self, span: Span, start: int, stop: int, names: Sequence[str] | None = None
    ) -> Iterator[Batch]:
        """Yields the named columns, or all, of this rank's rows between two offsets.

        `span` is this rank's. The column INDEX counts the rows on other ranks too.
        """
        row, stop = max(start, span.start) - span.start, min(stop, span.stop) - span.start
        while row < stop:
            number = bisect_right(self._batch_starts, row) - 1
            batch, first = self._spool[number], self._batch_starts[number]
            batch = batch if names is None else batch.select(names)
            batch = batch.slice(row - first, stop - first)
            in_first_group = self.summary.first_group_rows - row
            if INDEX in batch.columns and in_first_group > 0 and span.group_start < span.start:
                indices = columns.numpy_view(batch[INDEX]).copy()
                indices[:in_first_group] += span.start - span.group_start
                batch = Batch(batch.columns | {INDEX: columns.from_numbers(indices)})
            row += batch.rows
            yield batch

    def clear(self) -> None:
        self._spool.clear()
