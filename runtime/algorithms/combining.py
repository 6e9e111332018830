"""The hash table for aggregation, which both sides of an aggregation use.

It takes input rows or *states*, which are partial aggregates from another table, and it yields
either states or final results.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import count, takewhile
from typing import Any

import numpy as np

from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer, column_overhead
from mrgraph.data.columns import Column
from mrgraph.data.keys import KeyIndex, split_found
from mrgraph.functions.accumulators.base import Accumulator, RowGroups
from mrgraph.ir.aggregates import Aggregation, Builtin, FoldFrom
from mrgraph.ir.combine import Aggregates

# New keys are concatenated into batches of about this size.
_KEY_CHUNK_BYTES = 1 << 19
# The assumed size of a new group, before any group has been measured.
BYTES_PER_GROUP = 64
# However small the budget is, a piece of input may add this much to the states.
_MIN_GROWTH_BYTES = 1 << 18


def _state_name(aggregate: str, part: int) -> str:
    """Returns the name of the column that holds one part of an aggregate's state.

    No user's column has such a name, so a batch's column names show whether it holds states.
    """
    return f"\0{part} {aggregate}"


class AggregationTable:
    """Groups in memory: an index of their keys, the key values, and each aggregate's states.

    `groups` and `rows` count the groups and the rows that were added since it was last drained.
    """

    def __init__(
        self,
        keys: tuple[str, ...] | None,
        aggregates: Aggregates,
        new_accumulator: Callable[[Aggregation], Accumulator],
    ) -> None:
        """Creates an empty table. If `keys` is None, all columns are keys."""
        self._keys, self._aggregates, self._new_accumulator = keys, aggregates, new_accumulator
        self._index = KeyIndex()
        # An empty batch with the types of the key columns.
        self._empty_keys: Batch | None = None
        self._has_user_states = any(
            not isinstance(aggregate, Builtin) and not getattr(aggregate, "kernel", None)
            for _, aggregate in aggregates
        )
        # The number of rows that a user's function can take without overfilling the table.
        self._safe_rows = 8
        # The memory limit while a piece is being added, or else 0, and how many of the last rows of
        # that piece were left out to keep the limit.
        self._piece_limit = self._rows_left = 0
        self._reset()

    def _reset(self) -> None:
        self.groups = self.rows = self._key_bytes = 0
        self._key_chunks: deque[Batch] = deque()
        self._new_keys = Coalescer(_KEY_CHUNK_BYTES)
        self._accumulators = {n: self._new_accumulator(a) for n, a in self._aggregates}
        is_fold_from = [isinstance(a, FoldFrom) for _, a in self._aggregates] == [True]
        # The only accumulator, if it can stop in the middle of a batch.
        self._lone_fold: Any = next(iter(self._accumulators.values())) if is_fold_from else None

    @property
    def batch_overhead(self) -> int:
        """The overhead of a batch of keys and states. See `Batch.overhead`."""
        key_count = len(self._empty_keys.columns) if self._empty_keys else 0
        return column_overhead(key_count + len(self._aggregates))

    def pieces(self, batch: Batch, memory_limit: int) -> Iterator[Batch]:
        """Slices a batch so that no piece can overfill the table by much, even if every key is new.

        The caller adds each piece before it asks for the next. A user's function may make large
        states from small rows, so its pieces are sized by how much the earlier ones added. If
        a fold's states turn large within a piece, the rest of that piece begins the next one.
        """
        max_bytes = max(memory_limit // 8, 1 << 10)
        max_rows = max(16, min(BATCH_ROWS, memory_limit // (4 * BYTES_PER_GROUP)))
        for piece in batch.pieces(max_bytes, max_rows):
            start = 0
            while self._has_user_states and start < piece.rows:
                rows, bytes_before = min(self._safe_rows, piece.rows - start), self._data_bytes()
                self._piece_limit, self._rows_left = memory_limit, 0
                yield piece if rows == piece.rows else piece.slice(start, start + rows)
                self._piece_limit, rows = 0, rows - self._rows_left
                start += rows
                growth = max(self._data_bytes() - bytes_before, 1)
                allowed = max(2 * max_bytes, _MIN_GROWTH_BYTES) * rows // growth
                self._safe_rows = max(1, min(allowed, 8 * self._safe_rows, BATCH_ROWS))
            if not start:
                yield piece

    def key_names(self, batch: Batch) -> Collection[str]:
        return batch.columns if self._keys is None else self._keys

    def peak_nbytes_after(self, new_groups: int) -> int:
        """Estimates the peak memory if `new_groups` groups of average size are added."""
        data_bytes = self._data_bytes()
        return (
            self._index.peak_nbytes_after(new_groups)
            + data_bytes
            + data_bytes * min(new_groups, self.groups) // (self.groups or 1)
        )

    def _data_bytes(self) -> int:
        """Returns the bytes of the keys and the states, without the index."""
        return self._key_bytes + sum(a.nbytes for a in self._accumulators.values())

    def add(self, batch: Batch, aggregate_names: Collection[str]) -> None:
        """Adds a batch of states, or a batch of input rows for the named aggregates."""
        self._accumulate(self._group(batch), batch, aggregate_names)

    def add_existing(self, batch: Batch) -> Batch:
        """Adds the input rows whose keys are already in the table, and returns the other rows."""
        groups, hit_rows, missed_rows = split_found(
            self._index.find([batch[n] for n in self.key_names(batch)])
        )
        value_columns = {a.column for _, a in self._aggregates if a.column is not None}
        rows = RowGroups(groups, self.groups, self.groups)
        self._accumulate(rows, batch.select(value_columns).take(hit_rows), self._accumulators)
        if self._rows_left:
            stop = int(hit_rows[-self._rows_left])
            self._rows_left, missed_rows = batch.rows - stop, missed_rows[missed_rows < stop]
        return batch.take(missed_rows)

    def _accumulate(self, rows: RowGroups, batch: Batch, aggregate_names: Collection[str]) -> None:
        """Merges the batch's states into the accumulators or, if it has none, adds its rows."""
        self.rows += batch.rows
        aggregate_names = set(aggregate_names)
        with_states = [name for name in self._accumulators if _state_name(name, 0) in batch.columns]
        for name in with_states:
            parts = takewhile(batch.columns.__contains__, (_state_name(name, n) for n in count()))
            self._accumulators[name].merge(rows, [batch[part] for part in parts])
        for name, aggregate in () if with_states else self._aggregates:
            if name in aggregate_names:
                values = None if aggregate.column is None else batch[aggregate.column]
                if self._lone_fold and self._piece_limit and self.groups > 1:
                    added = self._lone_fold.add_until(self._is_full, rows, values)
                    self._rows_left = batch.rows - added
                else:
                    self._accumulators[name].add(rows, values)

    def _is_full(self) -> bool:
        return self._data_bytes() > self._piece_limit

    def _group(self, batch: Batch) -> RowGroups:
        """Returns each row's group number, and creates a group for each new key."""
        keys, groups_before = batch.select(self.key_names(batch)), self.groups
        if keys.columns and batch.rows:
            groups, first_rows = self._index.insert(list(keys.columns.values()))
        else:
            # Either the batch is empty, or there are no keys and all rows belong to group 0.
            groups = np.zeros(batch.rows, np.uint32)
            first_rows = groups[: 1 - groups_before] if groups_before < 2 else groups
        if self._empty_keys is None:
            self._empty_keys = keys.take(first_rows[:0])
        if len(first_rows):
            new_keys = keys.take(first_rows)
            self.groups += new_keys.rows
            self._key_bytes += new_keys.nbytes
            self._key_chunks += self._new_keys.add(new_keys)
        return RowGroups(groups, groups_before, self.groups)

    def drain(
        self, max_bytes: int, *, final: bool = False, will_refill: bool = True
    ) -> Iterator[Batch]:
        """Empties the table, and yields its keys with results if `final` and otherwise states.

        A table without groups yields one empty batch with the column types, if it has seen any
        batch. If `will_refill` is true, the index keeps its memory for reuse.
        """
        max_bytes = max(max_bytes, self.batch_overhead)
        max_rows = max(1, min(BATCH_ROWS, self.groups * max_bytes // max(self._data_bytes(), 1)))
        chunks, accumulators = self._key_chunks, self._accumulators
        chunks += self._new_keys.flush()
        if not chunks and self._empty_keys:
            chunks.append(self._empty_keys)
        # The last groups have no state if their rows were left out of a piece.
        group_count = self._lone_fold.group_count if self._lone_fold else self.groups
        self._reset()
        if will_refill:
            self._index.clear()
        else:
            self._index = KeyIndex()
        start = 0
        while chunks:
            chunk = chunks.popleft()
            if start + chunk.rows > group_count:
                chunk = chunk.slice(0, group_count - start)
                chunks.clear()
            for keys in chunk.pieces(max_bytes, max_rows):
                output: dict[str, Column] = dict(keys.columns)
                stop = start + keys.rows
                for name, accumulator in accumulators.items():
                    if final:
                        output[name] = accumulator.results(start, stop)
                    else:
                        states = enumerate(accumulator.states(start, stop))
                        output |= {_state_name(name, part): state for part, state in states}
                yield Batch(output, keys.rows)
                start = stop
