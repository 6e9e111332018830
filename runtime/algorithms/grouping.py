"""Two-pass grouping of spooled inputs: count each key's rows, then place them side by side."""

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

# A slot in the key index, and row and group numbers.
_BYTES_PER_ROW = 56
# A row may become several Python objects once its group is handed out.
_OBJECT_BYTES_PER_ROW = 64
# Keys whose hashes are equal never part, however often they are split.
_MAX_SPLITS = 24


class Side(NamedTuple):
    """One input's rows, group after group: group `g` is `rows[bounds[g] : bounds[g + 1]]`."""

    rows: Batch
    bounds: list[int]

    def lists(self, name: str) -> list[list[Any]]:
        """Each group's values in one column."""
        values = columns.to_list(self.rows[name]) if self.rows.rows else []
        return [values[start:stop] for start, stop in pairwise(self.bounds)]


class Groups(NamedTuple):
    """Some whole groups: a row of key columns for each, and each input's rows."""

    keys: Batch
    sides: list[Side]


def grouped(inputs: Sequence[Spool], names: Sequence[str], budget: Budget) -> Iterator[Groups]:
    """Empties the spools, and yields every key of any of them once, in bounded batches.

    One group must fit in memory. All batches of one input have the same column names.
    """
    reservation = MemoryReservation(budget)
    waiting = [(list(inputs), 1)]
    while waiting:
        spools, salt = waiting.pop()
        needed = sum(2 * spool.nbytes + _BYTES_PER_ROW * spool.rows for spool in spools)
        room = partitions.room(reservation)
        if needed > room and salt <= _MAX_SPLITS and _has_several_keys(spools, names):
            count = max(partitions.part_count(needed, room, budget), 4)
            parts = [_split(spool, names, count, salt, budget) for spool in spools]
            waiting += [(list(part), salt + 1) for part in zip(*parts, strict=True)]
        elif any(spool.rows for spool in spools):
            yield from _group_in_memory(spools, names, reservation, needed, budget)


def _has_several_keys(spools: list[Spool], names: Sequence[str]) -> bool:
    index = keys.KeyIndex()
    for batch in (batch for spool in spools for batch in spool):
        index.insert([batch[name] for name in names])
        if len(index) > 1:
            return True
    return False


def _split(
    spool: Spool, names: Sequence[str], count: int, salt: int, budget: Budget
) -> list[Spool]:
    def part_of(batch: Batch) -> Rows:
        return keys.buckets([batch[name] for name in names], count, salt)

    return partitions.split(spool, count, part_of, budget)


def _group_in_memory(
    spools: list[Spool],
    names: Sequence[str],
    reservation: MemoryReservation,
    needed: int,
    budget: Budget,
) -> Iterator[Groups]:
    reservation.resize(needed - sum(spool.resident for spool in spools))
    batches = [concat(list(spool.drain()) or [Batch({})]) for spool in spools]
    reservation.resize(needed)
    distinct, placed = _count_and_place(batches, names)

    weights: Any = sum(
        bounds * (batch.nbytes // max(batch.rows, 1) + _OBJECT_BYTES_PER_ROW)
        for batch, (_, bounds) in zip(batches, placed, strict=True)
    )
    start = 0
    while start < distinct.rows:
        limit = weights[start] + partitions.batch_bytes(budget)
        stop = max(start + 1, int(np.searchsorted(weights, limit, "right")) - 1)
        sides = []
        for batch, (order, bounds) in zip(batches, placed, strict=True):
            rows = batch.take(order[bounds[start] : bounds[stop]])
            sides.append(Side(rows, (bounds[start : stop + 1] - bounds[start]).tolist()))
        yield Groups(distinct.slice(start, stop), sides)
        start = stop
    reservation.resize(0)


def _count_and_place(
    batches: list[Batch], names: Sequence[str]
) -> tuple[Batch, list[tuple[Rows, NDArray[np.int64]]]]:
    index, distinct, groups = keys.KeyIndex(), [], []
    for batch in batches:
        numbers = np.empty(0, np.uint32)
        if batch.rows:
            numbers, firsts = index.insert([batch[name] for name in names])
            distinct.append(batch.select(names).take(firsts))
        groups.append(numbers)
    return concat(distinct), [keys.group_rows(numbers, len(index)) for numbers in groups]
