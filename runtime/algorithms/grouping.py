"""Groups the rows of one or more spools by key, within a rank's memory budget.

A spool is a list of batches that spills to disk. Inputs that do not fit in memory are split by the
hash of their keys until each partition fits. A partition is grouped in two passes: the first counts
each key's rows, and the second puts them next to each other.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch, concat
from mrgraph.data.columns import Rows
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# The working memory per row: a slot in the key index, a row number and a group number.
_BYTES_PER_ROW = 56
# A row may become several Python objects once its group is passed to the caller.
_OBJECT_BYTES_PER_ROW = 64
# Repeated splitting never separates keys with equal hashes, so its depth is limited.
_MAX_SPLIT_DEPTH = 24


class GroupedRows(NamedTuple):
    """One input's rows, ordered by group. Group `g` is `rows[bounds[g] : bounds[g + 1]]`."""

    rows: Batch
    bounds: list[int]

    def lists(self, name: str) -> list[list[Any]]:
        """Returns one list for each group, with the group's values in the column `name`."""
        values = columns.to_list(self.rows[name]) if self.rows.rows else []
        return [values[start:stop] for start, stop in pairwise(self.bounds)]


class Groups(NamedTuple):
    """A batch of complete groups: one row of `keys` per group, and the rows from each input."""

    keys: Batch
    sides: list[GroupedRows]


def grouped(inputs: Sequence[Spool], names: Sequence[str], budget: Budget) -> Iterator[Groups]:
    """Empties the spools, and yields each of their keys once with its rows, in bounded batches.

    `names` are the key columns. Each group must fit in memory. All batches of one input must have
    the same column names.
    """
    reservation = MemoryReservation(budget)
    # Each entry is a partition, as one spool per input, and the hash salt for splitting it.
    pending = [(list(inputs), 1)]
    while pending:
        spools, salt = pending.pop()
        needed_bytes = sum(2 * spool.nbytes + _BYTES_PER_ROW * spool.rows for spool in spools)
        memory_limit = partitions.memory_limit(reservation)
        if (
            needed_bytes > memory_limit
            and salt <= _MAX_SPLIT_DEPTH
            and _has_several_keys(spools, names)
        ):
            fan_out = max(partitions.part_count(needed_bytes, memory_limit, budget), 4)
            parts = [_split(spool, names, fan_out, salt, budget) for spool in spools]
            pending += [(list(part), salt + 1) for part in zip(*parts, strict=True)]
        elif any(spool.rows for spool in spools):
            yield from _group_in_memory(spools, names, reservation, needed_bytes, budget)


def _has_several_keys(spools: list[Spool], names: Sequence[str]) -> bool:
    index = keys.KeyIndex()
    for batch in (batch for spool in spools for batch in spool):
        index.insert([batch[name] for name in names])
        if len(index) > 1:
            return True
    return False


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
    start = 0
    while start < distinct_keys.rows:
        limit = cumulative_bytes[start] + partitions.batch_bytes(budget)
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
