"""Groups the rows of one or more spools by key, within a rank's memory budget.

A spool is a list of batches that spills to disk. Inputs that do not fit in memory are split by the
hash of their keys until each partition fits. A partition is grouped in two passes: the first counts
each key's rows, and the second puts them next to each other. That takes several copies of the rows,
so a *hot* key, one that has most of a large partition, is first taken out and collected by itself.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.data import columns, keys
from mrgraph.data.batch import VALUE, Batch, concat
from mrgraph.data.column_builder import ColumnBuilder
from mrgraph.data.columns import NO_ROW, Rows
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.ordering import CanonicalOrder
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# The working memory per row: a slot in the key index, a row number and a group number.
_BYTES_PER_ROW = 56
# A row may become several Python objects once its group is passed to the caller.
_OBJECT_BYTES_PER_ROW = 64
# Repeated splitting never separates keys with equal hashes, so its depth is limited.
_MAX_SPLIT_DEPTH = 24
# A partition is searched for a hot key if it does not fit, or needs more memory than this.
_LARGE_PARTITION_BYTES = 32 << 20
# The search reads this many batches of each input, and this many rows of each batch.
_SAMPLED_BATCHES, _SAMPLED_ROWS = 7, 64
# While a hot key's rows are collected, the memory of the spooled ones is returned this often.
_BYTES_BETWEEN_RELEASES = 8 << 20
# The column of group numbers in a sort. The NUL keeps its name apart from users' columns.
_GROUP = "\0group"


class GroupedRows(NamedTuple):
    """One input's rows, ordered by group. Group `g` is `rows[bounds[g] : bounds[g + 1]]`."""

    rows: Batch
    bounds: list[int]

    def lists(self, name: str) -> list[list[Any]]:
        """Returns one list for each group, with the group's values in the column `name`."""
        values = columns.to_list(self.rows[name]) if self.rows.rows else []
        if len(self.bounds) == 2:
            return [values]
        return [values[start:stop] for start, stop in pairwise(self.bounds)]


class Groups(NamedTuple):
    """A batch of complete groups: one row of `keys` per group, and the rows from each input."""

    keys: Batch
    sides: list[GroupedRows]


def grouped(
    inputs: Sequence[Spool], names: Sequence[str], budget: Budget, *, as_lists: bool = False
) -> Iterator[Groups]:
    """Empties the spools, and yields each of their keys once with its rows, in bounded batches.

    `names` are the key columns. Each group must fit in memory. All batches of one input must have
    the same column names. `as_lists` says that the caller needs only `lists(VALUE)`.
    """
    reservation = MemoryReservation(budget)
    # Each entry is a partition, as one spool per input, and the hash salt for splitting it.
    pending = [(list(inputs), 1)]
    while pending:
        spools, salt = pending.pop()
        if not any(spool.rows for spool in spools):
            continue
        needed_bytes = sum(2 * spool.nbytes + _BYTES_PER_ROW * spool.rows for spool in spools)
        memory_limit = partitions.memory_limit(reservation)
        if needed_bytes > min(memory_limit, _LARGE_PARTITION_BYTES) and (
            hot_key := _hot_key(spools, names)
        ):
            others = [Spool(budget) for _ in spools]
            yield _hot_group(hot_key, spools, others, as_lists, reservation, budget)
            reservation.release()
            pending.append((others, salt))
        elif needed_bytes > memory_limit and salt <= _MAX_SPLIT_DEPTH:
            overhead = max(spool.batch_overhead for spool in spools)
            fan_out = max(partitions.part_count(needed_bytes, memory_limit, budget, overhead), 4)
            parts = [_split(spool, names, fan_out, salt, budget) for spool in spools]
            pending += [(list(part), salt + 1) for part in zip(*parts, strict=True)]
        else:
            yield from _group_in_memory(spools, names, reservation, needed_bytes, budget)


def sort_each_group(
    side: GroupedRows, order: Sequence[tuple[str, bool]], budget: Budget
) -> GroupedRows:
    """Sorts the rows within each group by (column, descending) pairs. The sort is stable."""
    rows, lengths = side.rows, np.diff(side.bounds)
    reservation = MemoryReservation(budget)
    reservation.resize(rows.nbytes + _BYTES_PER_ROW * rows.rows)
    numbers = columns.from_numbers(np.arange(len(lengths), dtype=np.int32).repeat(lengths))
    sort_keys = Batch(rows.select(name for name, _ in order).columns | {_GROUP: numbers})
    sorted_rows = CanonicalOrder([(_GROUP, False), *order]).argsort(sort_keys)
    return GroupedRows(rows.take(sorted_rows), side.bounds)


def _hot_key(spools: list[Spool], names: Sequence[str]) -> Batch | None:
    """Returns the key that has most of the bytes in a sample of the rows, if there is one."""
    index, sampled_keys, group_numbers, weights = keys.KeyIndex(), [], [], []
    for spool in spools:
        positions = _spread(spool.batch_count, _SAMPLED_BATCHES).tolist()
        for batch in map(spool.__getitem__, positions):
            sample = batch.select(names).take(_spread(batch.rows, _SAMPLED_ROWS))
            groups, first_rows = index.insert([sample[name] for name in names])
            sampled_keys.append(sample.take(first_rows))
            group_numbers.append(groups)
            weight = (batch.nbytes + batch.rows) * spool.batch_count / len(positions)
            weights.append(np.full(sample.rows, weight / max(sample.rows, 1)))
    totals = np.bincount(np.concatenate(group_numbers), np.concatenate(weights))
    hottest = int(totals.argmax())
    if 2 * totals[hottest] <= totals.sum():
        return None
    return concat(sampled_keys).slice(hottest, hottest + 1)


def _spread(total: int, count: int) -> Rows:
    """Returns up to `count` distinct numbers that are spread evenly over `range(total)`."""
    count = min(count, total)
    return ((2 * np.arange(count) + 1) * total // max(2 * count, 1)).astype(np.uint32)


def _hot_group(
    key: Batch,
    spools: list[Spool],
    others: list[Spool],
    as_lists: bool,
    reservation: MemoryReservation,
    budget: Budget,
) -> Groups:
    """Returns the group of one key, of which it makes one copy. Other rows move to `others`."""
    index, names = keys.KeyIndex(), list(key.columns)
    index.insert(list(key.columns.values()))
    # Equal keys may differ in type, and a group has the key of its first row.
    first_key, sides, released_at = None, [], 0
    for spool, other_rows in zip(spools, others, strict=True):
        builders: dict[str, ColumnBuilder] = defaultdict(ColumnBuilder)
        for batch in spool.drain():
            is_hot = index.find([batch[name] for name in names]) != NO_ROW
            if not is_hot.all():
                other_rows.add(batch.take(columns.rows_where(~is_hot)))
                batch = batch.take(columns.rows_where(is_hot))
            if not batch.rows:
                continue
            first_key = first_key or batch.select(names).take(np.zeros(1, np.uint32))
            if as_lists:
                batch = Batch({VALUE: columns.to_list(batch[VALUE])})
            for name, column in batch.columns.items():
                builders[name].append(column)
            reservation.resize(reservation.size + batch.nbytes)
            if spool.resident and reservation.size - released_at > _BYTES_BETWEEN_RELEASES:
                budget.release_free_memory()
                released_at = reservation.size
        rows = Batch({name: builder.finish() for name, builder in builders.items()})
        sides.append(GroupedRows(rows, [0, rows.rows]))
    assert first_key
    return Groups(first_key, sides)


def _split(
    spool: Spool, names: Sequence[str], fan_out: int, salt: int, budget: Budget
) -> list[Spool]:
    def part_of(batch: Batch) -> Rows:
        return keys.buckets([batch[name] for name in names], fan_out, salt)

    return partitions.split(spool, fan_out, part_of, budget)


def _group_in_memory(
    spools: list[Spool],
    names: Sequence[str],
    reservation: MemoryReservation,
    needed_bytes: int,
    budget: Budget,
) -> Iterator[Groups]:
    """Groups one partition that fits in memory, and yields its groups in bounded batches."""
    reservation.resize(needed_bytes - sum(spool.resident for spool in spools))
    batches = [concat(list(spool.drain()) or [Batch({})]) for spool in spools]
    reservation.resize(needed_bytes)
    distinct_keys, orders_and_bounds = _order_by_group(batches, names)

    # Entry `g` is the estimated size of all groups before group `g`.
    cumulative_bytes: Any = sum(
        bounds * (batch.nbytes // max(batch.rows, 1) + _OBJECT_BYTES_PER_ROW)
        for batch, (_, bounds) in zip(batches, orders_and_bounds, strict=True)
    )
    batch_bytes = max(partitions.batch_bytes(budget), *(batch.overhead for batch in batches))
    start = 0
    while start < distinct_keys.rows:
        limit = cumulative_bytes[start] + batch_bytes
        stop = max(start + 1, int(np.searchsorted(cumulative_bytes, limit, "right")) - 1)
        sides = []
        for batch, (order, bounds) in zip(batches, orders_and_bounds, strict=True):
            rows = batch.take(order[bounds[start] : bounds[stop]])
            sides.append(GroupedRows(rows, (bounds[start : stop + 1] - bounds[start]).tolist()))
        yield Groups(distinct_keys.slice(start, stop), sides)
        start = stop
    reservation.resize(0)


def _order_by_group(
    batches: list[Batch], names: Sequence[str]
) -> tuple[Batch, list[tuple[Rows, NDArray[np.int64]]]]:
    """Returns the distinct keys, and each batch's row order by group with its group bounds."""
    index, distinct_keys, groups_by_batch = keys.KeyIndex(), [], []
    for batch in batches:
        group_numbers = np.empty(0, np.uint32)
        if batch.rows:
            group_numbers, first_rows = index.insert([batch[name] for name in names])
            distinct_keys.append(batch.select(names).take(first_rows))
        groups_by_batch.append(group_numbers)
    return concat(distinct_keys), [
        keys.group_rows(group_numbers, len(index)) for group_numbers in groups_by_batch
    ]
