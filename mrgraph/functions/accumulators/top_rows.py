"""Keeps the first rows of each group in a sort order, for `topk`, `min_by` and `max_by`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import accumulate, selection
from mrgraph.data import categories, columns, keys
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import NO_ROW, Column, Rows
from mrgraph.functions.accumulators.base import Accumulator, RowGroups, StateArray
from mrgraph.functions.accumulators.moments import without_null_pairs
from mrgraph.functions.sortable_words import LAST_WORD, Words, has_order, is_exact, to_words
from mrgraph.functions.values import converted

# A row's group number and word.
_BYTES_PER_ROW = 12
# The Python and Arrow objects of a small batch.
_BYTES_PER_BATCH = 512
# This stays well under the 2 GiB of text that an Arrow array with 32-bit offsets can hold.
_MAX_SMALL_TEXT_BYTES = 1 << 30


class TopRows:
    """Holds the first `k` rows of each group. Of equal rows, those that were added first are kept.

    Rows are compared by the sortable word of their first sort column, and in full only where those
    words tie. A group that has `k` rows has a *cutoff*, and a new row whose word is above it is
    dropped at once. The others are held until their memory has doubled, or more if the last
    pruning dropped few rows, and are then pruned.
    """

    def __init__(self, k: int, by: Sequence[tuple[str, bool]]) -> None:
        """`k` is at least 1, and `by` has a (column, descending) pair for each sort column."""
        self._k, self._by = k, by
        self._cutoffs = StateArray(np.uint64, [LAST_WORD])
        self._group_count = 0
        # The rows in the order of their arrival, with their groups and their words.
        self._held: list[tuple[Batch, Rows, Words]] = []
        self._held_bytes = self._pruned_bytes = 0
        self._growth = 2
        # If this is true, each cutoff is always its group's smallest word, and needs no selection.
        self._tracks_minima = k == 1 and len(by) > 1

    @property
    def nbytes(self) -> int:
        """The bytes that are held, and those that pruning needs for its copies."""
        return 3 * self._held_bytes + 2 * self._cutoffs.nbytes

    def add(self, groups: Rows, group_count: int, batch: Batch) -> None:
        name, descending = self._by[0]
        self._group_count = group_count
        words = to_words(name, batch[name], descending)
        rows = selection.rows_up_to(self._cutoffs.flat(group_count), groups, words)
        if len(rows) < batch.rows:
            batch, groups, words = batch.take(rows), groups[rows], words[rows]
        if batch.rows:
            if self._tracks_minima:
                accumulate.min_max(self._cutoffs.flat(group_count), groups, words, False)
            self._hold(batch, groups, words)
            # Pruning takes time for every group, so a few rows do not repay it.
            if self._held_bytes > self._growth * self._pruned_bytes + _BYTES_PER_ROW * group_count:
                self._prune()

    def rows(self) -> tuple[Batch, Rows] | None:
        """Returns the first rows in the order of their arrival, and their groups, if any."""
        if self._held_bytes > self._pruned_bytes:
            self._prune()
        return self._held[0][:2] if self._held else None

    def sort_order(self, batch: Batch, groups: Rows) -> Rows:
        """Returns the row numbers in stable order of their groups and then their sort columns."""
        by = [self._sort_column(name, batch[name]) for name, _ in self._by]
        flags = [False, *(descending for _, descending in self._by)]
        return keys.sort_order([columns.from_numbers(groups), *by], flags)

    def _sort_column(self, name: str, column: pa.Array) -> Column:
        return categories.to_positions(column, f"column {name!r}")

    def _concat(self, batches: list[Batch]) -> Batch:
        return concat(batches)

    def _hold(self, batch: Batch, groups: Rows, words: Words) -> None:
        self._held.append((batch, groups, words))
        self._held_bytes += (
            batch.nbytes + batch.overhead + _BYTES_PER_BATCH + _BYTES_PER_ROW * batch.rows
        )

    def _prune(self) -> None:
        """Leaves one batch with the first `k` rows of each group, and lowers the cutoffs."""
        batch = self._concat([batch for batch, _, _ in self._held])
        groups = np.concatenate([groups for _, groups, _ in self._held])
        words = np.concatenate([words for _, _, words in self._held])
        self._held, self._held_bytes = [], 0
        k, cutoffs = min(self._k, batch.rows + 1), self._cutoffs.flat(self._group_count)
        if not self._tracks_minima:
            bounds = np.concatenate([[0], np.cumsum(self._counts(groups))])
            grouped = np.empty_like(words)
            selection.scatter(grouped, bounds[:-1].copy(), groups, words)
            cutoffs[:] = selection.select(grouped, bounds, np.full(len(cutoffs), k - 1))
        rows = selection.rows_up_to(cutoffs, groups, words)
        excess = self._counts(groups if len(rows) == batch.rows else groups[rows]) - k
        if excess.max() > 0:
            rows = self._without_late_ties(batch, groups, words, rows, excess)
        self._growth = 4 if 4 * len(rows) > 3 * batch.rows else 2
        if len(rows) < batch.rows:
            batch, groups, words = batch.take(rows), groups[rows], words[rows]
        self._hold(batch, groups, words)
        self._pruned_bytes = self._held_bytes
        if len(self._by) == 1 and is_exact(dict(batch.column_types)[self._by[0][0]]):
            # A later row with the same word is equal, and loses. Only nulls share the last word.
            cutoffs -= (cutoffs > 0) & (cutoffs < LAST_WORD)

    def _without_late_ties(
        self, batch: Batch, groups: Rows, words: Words, rows: Rows, excess: NDArray[np.int64]
    ) -> Rows:
        """Drops each group's `excess` from `rows`, by fully comparing the rows at its cutoff."""
        groups, cutoffs = groups[rows], self._cutoffs.flat(self._group_count)
        tied = np.flatnonzero((excess > 0)[groups])
        tied = tied[words[rows[tied]] == cutoffs[groups[tied]]]
        sort_columns = batch.select(name for name, _ in self._by)
        tied = tied[self.sort_order(sort_columns.take(rows[tied]), groups[tied])]
        tied_groups = groups[tied]
        first_dropped = np.cumsum(self._counts(tied_groups)) - excess
        return np.delete(rows, tied[np.arange(len(tied)) >= first_dropped[tied_groups]])

    def _counts(self, groups: Rows) -> NDArray[np.int64]:
        counts = np.zeros(self._group_count, np.int64)
        accumulate.count(counts, groups)
        return counts


def _with_large_text(batch: Batch) -> Batch:
    large_types = {pa.string().id: pa.large_string(), pa.binary().id: pa.large_binary()}
    types = {name: large_types.get(type.id, type) for name, type in batch.column_types}
    return Batch({name: converted(batch[name], type) for name, type in types.items()})


class _TopPairs(TopRows):
    """Orders rows by a column of any type. One that has no order is compared by its text."""

    _has_large_text = False

    def _concat(self, batches: list[Batch]) -> Batch:
        self._has_large_text |= sum(batch.nbytes for batch in batches) > _MAX_SMALL_TEXT_BYTES
        return concat(list(map(_with_large_text, batches)) if self._has_large_text else batches)

    def _sort_column(self, name: str, column: pa.Array) -> Column:
        if categories.lacks_order(column.type):
            column = categories.to_values(column)
        if has_order(column.type):
            return super()._sort_column(name, column)
        return [str(scalar) for scalar in columns.readable(column)]


class ExtremesBy(Accumulator):
    """Keeps the value of each group's largest `(by, value)` pair if `greatest`, or its smallest.

    A partial state is that pair, as two columns with the value first.
    """

    def __init__(self, result_type: Callable[..., pa.DataType], *, greatest: bool) -> None:
        """`result_type` takes the types of the two columns, and raises if they are unsuitable."""
        self._result_type = result_type
        self._top = _TopPairs(1, [("by", greatest), ("value", greatest)])
        self._types = (pa.null(), pa.null())
        # The row that each group has in `self._top.rows()`, once results have been asked for.
        self._row_of_group: Rows | None = None

    @property
    def nbytes(self) -> int:
        return self._top.nbytes

    def add(self, rows: RowGroups, values: Any) -> None:
        if pa.types.is_null(self._types[0]) or pa.types.is_null(self._types[1]):
            types = zip(self._types, (column.type for column in values), strict=True)
            self._types = tuple(new if pa.types.is_null(old) else old for old, new in types)
            self._result_type(*self._types)
        rows, value, by = without_null_pairs(rows, *values)
        if len(value):
            self._top.add(rows.groups, rows.group_count, Batch({"value": value, "by": by}))
            self._row_of_group = None

    def merge(self, rows: RowGroups, states: Sequence[Any]) -> None:
        self.add(rows, states)

    def states(self, start: int, stop: int) -> list[Column]:
        return [self.results(start, stop), self._take("by", self._types[1], start, stop)]

    def results(self, start: int, stop: int) -> Column:
        return self._take("value", self._types[0], start, stop)

    def _take(self, name: str, type: pa.DataType, start: int, stop: int) -> Column:
        if not (held := self._top.rows()):
            return pa.nulls(stop - start, type)
        batch, groups = held
        if self._row_of_group is None:
            self._row_of_group = np.full(int(groups.max()) + 1, NO_ROW, np.uint32)
            self._row_of_group[groups] = np.arange(len(groups), dtype=np.uint32)
        rows, known = np.full(stop - start, NO_ROW, np.uint32), self._row_of_group[start:stop]
        rows[: len(known)] = known
        return converted(columns.take(batch[name], rows), type)
