"""The hash table for aggregation, which both sides of an aggregation use.

It takes input rows or *states*, which are partial aggregates from another table, and it yields
either states or final results.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph._kernels.sorted_runs import number_runs
from mrgraph.data import encoded
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer, column_overhead, concat
from mrgraph.data.columns import Column, Rows, numpy_view
from mrgraph.data.keys import KeyIndex, split_found
from mrgraph.data.narrow import NarrowDecimals
from mrgraph.functions.accumulators.base import Accumulator, RowGroups
from mrgraph.ir.aggregates import Aggregation, Builtin, FoldFrom
from mrgraph.ir.combine import Aggregates
from mrgraph.runtime.algorithms.group_cache import GroupCache

# New keys are concatenated into batches of about this size.
_KEY_CHUNK_BYTES = 1 << 19
# The assumed size of a new group, before any group has been measured.
BYTES_PER_GROUP = 64
# However small the budget is, a piece of input may add this much to the states.
_MIN_GROWTH_BYTES = 1 << 18
# The types of key whose runs can be found, and how many rows show most other orders at once.
_SORTED_TYPES = (pa.int64(), pa.int32(), pa.date32())
_PREVIEW_ROWS = 64


def _state_name(aggregate: str, part: int) -> str:
    """Returns the name of the column that holds one part of an aggregate's state.

    No user's column has such a name, so a batch's column names show whether it holds states.
    """
    return f"\0{part} {aggregate}"


def _values(aggregate: Aggregation, batch: Batch) -> Any:
    """Returns what an aggregate reads, decoded unless the aggregate takes it as it is."""
    values = aggregate.values(batch)
    if len(aggregate.arguments) > 1:
        return list(map(encoded.plain, values))
    is_total = isinstance(aggregate, Builtin) and aggregate.function in ("sum", "mean")
    return values if is_total and isinstance(values, NarrowDecimals) else encoded.plain(values)


def sorted_runs(key_columns: Sequence[Any]) -> tuple[Rows, Rows] | None:
    """Returns each row's group and each group's first row, if the key is one ascending integer."""
    column, *others = key_columns
    if others or getattr(column, "type", None) not in _SORTED_TYPES or column.null_count:
        return None
    values = numpy_view(column)
    first = values[:_PREVIEW_ROWS]
    return number_runs(values) if (first[:-1] <= first[1:]).all() else None


def aggregate_batch(
    batch: Batch,
    keys: Sequence[str],
    aggregates: Aggregates,
    accumulators: Sequence[Accumulator],
    groups: Rows,
    first_rows: Rows,
    *,
    final: bool,
) -> Batch:
    """Returns the results or states of one batch whose rows have been given group numbers."""
    output, count = dict(batch.select(keys).take(first_rows).columns), len(first_rows)
    for (name, aggregate), accumulator in zip(aggregates, accumulators, strict=True):
        accumulator.add(RowGroups(groups, 0, count), _values(aggregate, batch))
        output |= _output_columns(name, accumulator, 0, count, final)
    return Batch(output, count)


def _output_columns(
    name: str, accumulator: Accumulator, start: int, stop: int, final: bool
) -> dict[str, Column]:
    if final:
        return {name: accumulator.results(start, stop)}
    states = enumerate(accumulator.states(start, stop))
    return {_state_name(name, part): state for part, state in states}


def _all_keys(chunks: deque[Batch], latest: Coalescer) -> list[Column]:
    chunks += latest.flush()
    return list(concat(list(chunks)).columns.values())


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
        self._max_cache_bytes = 0
        self._reset()

    def _reset(self) -> None:
        self.groups = self.rows = self._key_bytes = 0
        self._key_chunks: deque[Batch] = deque()
        self._new_keys = Coalescer(_KEY_CHUNK_BYTES)
        # A bound method would make a cycle, which keeps the table until a garbage collection.
        self._cache = GroupCache(partial(_all_keys, self._key_chunks, self._new_keys))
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
        max_bytes = self._max_cache_bytes = max(memory_limit // 8, 1 << 10)
        max_rows = max(16, min(4 * BATCH_ROWS, memory_limit // (4 * BYTES_PER_GROUP)))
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
            self._index.peak_nbytes_after(new_groups + max(self.groups - len(self._index), 0))
            + self._cache.nbytes
            + data_bytes
            + data_bytes * min(new_groups, self.groups) // (self.groups or 1)
        )

    def _data_bytes(self) -> int:
        """Returns the bytes of the keys and the states, without the index."""
        return self._key_bytes + sum(a.nbytes for a in self._accumulators.values())

    def add(self, batch: Batch, aggregate_names: Collection[str]) -> None:
        """Adds a batch of states, or a batch of input rows for the named aggregates."""
        self._accumulate(self._group(batch), batch, aggregate_names)

    def ungrouped_states(self, batch: Batch) -> Batch:
        """Returns a state for each row, and adds nothing. States are returned as they are."""
        if any(_state_name(name, 0) in batch.columns for name in self._accumulators):
            return batch
        rows, keys = np.arange(batch.rows, dtype=np.uint32), list(self.key_names(batch))
        accumulators = [self._new_accumulator(aggregate) for _, aggregate in self._aggregates]
        return aggregate_batch(batch, keys, self._aggregates, accumulators, rows, rows, final=False)

    def add_existing(self, batch: Batch) -> Batch:
        """Adds the input rows whose keys are already in the table, and returns the other rows."""
        batch = batch.plain()
        groups, hit_rows, missed_rows = split_found(
            self._full_index().find([batch[n] for n in self.key_names(batch)])
        )
        value_columns = {name for _, a in self._aggregates for name in a.columns}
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
                values = _values(aggregate, batch)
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
        if self._empty_keys is None:
            self._empty_keys = keys.take(np.empty(0, np.uint32)).plain()
        if keys.columns and batch.rows:
            groups = self._numbered(keys)
        else:
            # Either the batch is empty, or there are no keys and all rows belong to group 0.
            groups = np.zeros(batch.rows, np.uint32)
            if batch.rows and not groups_before:
                self._keep_keys(Batch({}, 1))
        return RowGroups(groups, groups_before, self.groups)

    def _numbered(self, keys: Batch) -> Rows:
        """Finds the groups in the cache where it can, and otherwise in the index."""
        found = self._cache.look_up(list(keys.columns.values()), self.groups, self._max_cache_bytes)
        if found is None:
            return self._insert(keys)
        groups, unseen = found
        if len(unseen) and self._cache.is_complete:
            self._keep_keys(keys.take(unseen))
        elif len(unseen):
            groups_before = self.groups
            unseen_groups = self._insert(keys.take(unseen))
            if (new_count := self.groups - groups_before) < len(unseen):
                return self._cache.correct(unseen_groups, new_count)
        return groups

    def _insert(self, keys: Batch) -> Rows:
        keys = keys.plain()
        groups, first_rows = self._full_index().insert(list(keys.columns.values()))
        if len(first_rows):
            self._keep_keys(keys.take(first_rows))
        return groups

    def _full_index(self) -> KeyIndex:
        """Returns the index, after adding any keys that so far were only in the cache."""
        if len(self._index) < self.groups:
            self._key_chunks += self._new_keys.flush()
            self._index.reserve(self.groups)
            for chunk in self._key_chunks:
                self._index.insert(list(chunk.columns.values()))
        return self._index

    def _keep_keys(self, new_keys: Batch) -> None:
        self.groups += new_keys.rows
        self._key_bytes += new_keys.nbytes
        self._key_chunks += self._new_keys.add(new_keys)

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
                    output |= _output_columns(name, accumulator, start, stop, final)
                yield Batch(output, keys.rows)
                start = stop
