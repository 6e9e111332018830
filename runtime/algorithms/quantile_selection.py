"""Selects the quantiles of the groups that one rank owns, within its memory budget.

Keys are numbered as they arrive, and only a group number and a sortable word are spooled for each
value. Neither the keys nor the values of any one group have to fit in memory.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mrgraph._kernels import accumulate, selection
from mrgraph.data import keys as key_kernels
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import NO_ROW, Rows, from_numbers, numpy_view
from mrgraph.functions.accumulators.base import RowGroups, StateArray
from mrgraph.functions.quantiles import Positions, interpolate, positions_of, words_of
from mrgraph.functions.sortable_words import Words
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.group_cache import GroupCache
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.algorithms.quantile_buckets import ChosenBuckets, group_numbers
from mrgraph.runtime.algorithms.sorting import sorted_batches
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

_GROUP, _WORD = "group", "word"
_WORD_BYTES = 8
# The working memory for a group's count and offsets, and for each of its quantiles.
_BYTES_PER_GROUP, _BYTES_PER_QUANTILE = 32, 48


class QuantileTable:
    """Takes rows, and then yields each key with its quantiles.

    Once the keys fill their share of the memory, rows with further keys are partitioned into spools
    by a hash of the key. Each partition later gets a table of its own.
    """

    def __init__(
        self,
        keys: Sequence[str],
        column: str,
        quantiles: dict[str, float],
        budget: Budget,
        salt: int = 1,
    ) -> None:
        """`quantiles` maps the name of each output column to its quantile."""
        self._keys, self._column, self._quantiles = keys, column, quantiles
        self._budget, self._salt = budget, salt
        self._reservation = MemoryReservation(budget)
        # The index has every key, so the cache need not be told of earlier ones.
        self._index, self._cache = key_kernels.KeyIndex(), GroupCache(list)
        self._key_chunks: list[Batch] = []
        self._new_keys = Coalescer(partitions.batch_bytes(budget))
        self._groups = self._key_bytes = 0
        self._bytes_per_group = _BYTES_PER_GROUP + _BYTES_PER_QUANTILE * len(quantiles)
        self._counts = StateArray(np.int64, [0])
        self._words = Spool(budget)
        self._overflow: partitions.Splitter | None = None
        # An empty batch with the input's types. Those of an empty input batch may be guesses.
        self._types: Batch | None = None

    def add(self, batch: Batch) -> None:
        if not self._groups:
            self._types = batch.take(np.empty(0, np.uint32))
        limit = max(self._reservation.allowance, partitions.memory_limit(self._reservation))
        max_rows = min(max(limit // (4 * self._bytes_per_group), 1), BATCH_ROWS)
        for piece in batch.pieces(limit // 8, max_rows) if batch.rows else ():
            if self._overflow:
                self._add_existing(piece, self._overflow)
                continue
            self._add_words(self._groups_of(piece, limit // 8), piece)
            group_bytes = self._key_bytes + self._bytes_per_group * self._groups
            group_bytes += self._cache.nbytes
            self._reservation.resize(group_bytes + self._index.peak_nbytes_after(piece.rows))
            if self._keys and self._reservation.size > limit:
                self._overflow = self._new_splitter()

    def _groups_of(self, batch: Batch, max_cache_bytes: int) -> Rows:
        keys = [batch[name] for name in self._keys]
        if not (found := keys and self._cache.look_up(keys, self._groups, max_cache_bytes)):
            return self._insert(batch)
        groups, unseen = found
        if not len(unseen):
            return groups
        groups_before = self._groups
        unseen_groups = self._insert(batch.select(self._keys).take(unseen))
        return self._cache.correct(unseen_groups, self._groups - groups_before)

    def _insert(self, batch: Batch) -> Rows:
        groups, first_rows = group_numbers(self._index, batch, self._keys)
        if len(first_rows) and (self._keys or not self._groups):
            new_keys = batch.select(self._keys).take(first_rows)
            self._groups += new_keys.rows
            self._key_bytes += new_keys.nbytes
            self._key_chunks += self._new_keys.add(new_keys)
        return groups

    def _add_existing(self, batch: Batch, overflow: partitions.Splitter) -> None:
        found = self._index.find([batch[name] for name in self._keys])
        groups, hit_rows, missed_rows = key_kernels.split_found(found)
        if len(hit_rows):
            self._add_words(groups, batch.select([self._column]).take(hit_rows))
        if len(missed_rows):
            overflow.add(batch.take(missed_rows))

    def _add_words(self, groups: Rows, batch: Batch) -> None:
        rows, values = RowGroups(groups, 0, self._groups).without_nulls(batch[self._column])
        if len(values):
            accumulate.count(self._counts.flat(self._groups), rows.groups)
            words = words_of(self._column, values)
            self._words.add(Batch({_GROUP: from_numbers(rows.groups), _WORD: from_numbers(words)}))

    def _new_splitter(self) -> partitions.Splitter:
        count, names, salt = partitions.max_fan_out(self._budget) // 2, self._keys, self._salt
        return partitions.Splitter(
            count,
            lambda batch: key_kernels.buckets([batch[name] for name in names], count, salt),
            self._budget,
        )

    def results(self, narrowed: ChosenBuckets | None) -> Iterator[Batch]:
        """Empties the table. `narrowed` describes the groups of which it got only some rows."""
        parts = self._overflow.finish() if self._overflow else []
        yield from self._own_results(narrowed)
        self._reservation.release()
        for part in (part for part in parts if part.rows):
            table = QuantileTable(
                self._keys, self._column, self._quantiles, self._budget, self._salt + 1
            )
            for batch in partitions.coalesced(part, partitions.batch_bytes(self._budget)):
                table.add(batch)
            yield from table.results(narrowed)

    def _own_results(self, narrowed: ChosenBuckets | None) -> Iterator[Batch]:
        if self._types is None:
            return
        type, counts = self._types.to_arrow()[self._column].type, self._counts.flat(self._groups)
        neighbors, fractions = self._positions(counts, narrowed)
        chunks = [*self._key_chunks, *self._new_keys.flush()] or [self._types.select(self._keys)]
        self._index, self._key_chunks = key_kernels.KeyIndex(), []
        self._counts, self._cache = StateArray(np.int64, [0]), GroupCache(list)
        words = _select(self._words, counts, neighbors, self._budget)
        max_rows = max(partitions.batch_bytes(self._budget) // self._bytes_per_group, 64)
        start = 0
        for keys in (piece for chunk in chunks for piece in chunk.pieces(chunk.nbytes, max_rows)):
            rows = slice(start, start := start + keys.rows)
            valid, output = counts[rows] > 0, dict(keys.columns)
            for n, name in enumerate(self._quantiles):
                lower, upper = words[rows, n].T
                output[name] = interpolate(lower, upper, fractions[rows, n], valid, type)
            yield Batch(output, keys.rows)

    def _positions(self, counts: NDArray[np.int64], narrowed: ChosenBuckets | None) -> Positions:
        positions = positions_of(counts, list(self._quantiles.values()))
        if narrowed and self._groups:
            keys = [narrowed.group_rows[name] for name in self._keys]
            groups = self._index.find(keys) if keys else np.zeros(1, np.uint32)
            is_here = groups != NO_ROW
            for own, known in zip(positions, narrowed.positions, strict=True):
                own[groups[is_here]] = known[is_here]
        return positions


def _select(
    spool: Spool, counts: NDArray[np.int64], positions: NDArray[np.int64], budget: Budget
) -> Words:
    """Empties the spool, and returns the word at each position among its group's sorted words.

    The first axis of `positions` is the group. Words that do not fit in memory are split by ranges
    of groups, and a single group that does not fit is sorted on disk.
    """
    selected = np.zeros(positions.shape, np.uint64)
    bounds = np.concatenate([[0], np.cumsum(counts)])
    reservation = MemoryReservation(budget)
    pending = [(spool, 0, len(counts))]
    while pending:
        spool, start, stop = pending.pop()
        needed_bytes, limit = _WORD_BYTES * spool.rows, partitions.memory_limit(reservation)
        own_bounds, wanted = bounds[start : stop + 1] - bounds[start], positions[start:stop]
        if needed_bytes <= max(limit, reservation.allowance):
            reservation.resize(needed_bytes)
            selected[start:stop] = _select_in_memory(spool, start, own_bounds, wanted)
            reservation.release()
        elif stop - start == 1:
            selected[start:stop] = _select_by_sorting(spool, wanted, budget)
        else:
            count = partitions.part_count(needed_bytes, limit, budget)
            cuts = np.searchsorted(own_bounds, np.arange(1, count) * spool.rows // count)
            edges = [start, *sorted({*(start + cuts.clip(1, stop - start - 1)).tolist()}), stop]
            parts = _split_at(spool, edges[1:-1], budget)
            pending += [(part, *ends) for part, ends in zip(parts, pairwise(edges), strict=True)]
    return selected


def _select_in_memory(
    spool: Spool, first_group: int, bounds: NDArray[np.int64], positions: NDArray[np.int64]
) -> Words:
    grouped, cursors = np.empty(spool.rows, np.uint64), bounds[:-1].copy()
    for batch in spool.drain():
        groups = numpy_view(batch[_GROUP])
        groups = groups - np.uint32(first_group) if first_group else groups
        selection.scatter(grouped, cursors, groups, numpy_view(batch[_WORD]))
    return selection.select(grouped, bounds, positions.reshape(-1)).reshape(positions.shape)


def _select_by_sorting(spool: Spool, positions: NDArray[np.int64], budget: Budget) -> Words:
    selected, start = np.zeros(positions.shape, np.uint64), 0
    for batch in sorted_batches(spool, CanonicalOrder([(_WORD, False)]), budget):
        is_here = (positions >= start) & (positions < start + batch.rows)
        selected[is_here] = numpy_view(batch[_WORD])[positions[is_here] - start]
        start += batch.rows
    return selected


def _split_at(spool: Spool, first_groups: list[int], budget: Budget) -> list[Spool]:
    """Splits a spool so that a new part begins at each of these groups."""
    cuts = np.array(first_groups, np.uint32)

    def part_of(batch: Batch) -> Rows:
        return np.searchsorted(cuts, numpy_view(batch[_GROUP]), "right").astype(np.uint32)

    return partitions.split(spool, len(cuts) + 1, part_of, budget)
