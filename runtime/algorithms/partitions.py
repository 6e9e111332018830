"""Cutting spooled rows into parts that fit in memory, for grouping and sorting."""

import math
from collections.abc import Callable, Iterator

from mrgraph.data import keys
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Rows
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# A part's share of the rows that are split at a time: smaller batches are not worth their calls.
_PIECE_BYTES = 1 << 15
_FEWEST_WAYS, _MOST_WAYS = 32, 256
# Well under the 2 GiB of text that one Arrow array holds.
_MAX_PART_BYTES = 1 << 29
# However small the budget, splitting further would cost more in bookkeeping than it saves.
_MIN_PART_BYTES = 1 << 14
_MAX_BATCH_BYTES = 4 << 20


def room(reservation: MemoryReservation) -> int:
    """The memory that the work on one part may take."""
    return max(min(reservation.allowance, _MAX_PART_BYTES), _MIN_PART_BYTES)


def batch_bytes(budget: Budget) -> int:
    """The size of batches in flight."""
    return max(min(budget.memory // 64, _MAX_BATCH_BYTES), 1)


def max_fan_out(budget: Budget) -> int:
    """Into how many parts one pass may split."""
    return min(max(budget.memory // 8 // _PIECE_BYTES, _FEWEST_WAYS), _MOST_WAYS)


def part_count(needed: int, room: int, budget: Budget) -> int:
    """How many ways to split now, so that few and even splits end in parts with room to spare."""
    parts = 1.3 * needed / room
    passes = max(1, math.ceil(math.log(parts, max_fan_out(budget))))
    return max(2, math.ceil(parts ** (1 / passes)))


class Splitter:
    """Deals batches out among `count` spools. Rows keep their order."""

    def __init__(self, count: int, part_of: Callable[[Batch], Rows], budget: Budget) -> None:
        self._parts = [Spool(budget) for _ in range(count)]
        self._part_of = part_of
        size = max(min(count * _PIECE_BYTES, budget.memory // 8), batch_bytes(budget))
        self._chunks = Coalescer(size, count * BATCH_ROWS)
        self._reservation = MemoryReservation(budget)
        # A chunk, and either its pieces or its part and row numbers.
        self._reservation.resize(2 * (size - batch_bytes(budget)))

    def add(self, batch: Batch) -> None:
        self._deal(self._chunks.add(batch))

    def finish(self) -> list[Spool]:
        self._deal(self._chunks.flush())
        self._reservation.resize(0)
        return self._parts

    def _deal(self, chunks: Iterator[Batch]) -> None:
        for chunk in chunks:
            for number, rows in keys.scatter(chunk, self._part_of(chunk), len(self._parts)):
                self._parts[number].add(rows)


def split(
    spool: Spool, count: int, part_of: Callable[[Batch], Rows], budget: Budget
) -> list[Spool]:
    """Empties the spool into `count` others."""
    splitter = Splitter(count, part_of, budget)
    for batch in spool.drain():
        splitter.add(batch)
    return splitter.finish()


def coalesced(spool: Spool, size: int) -> Iterator[Batch]:
    coalescer = Coalescer(size)
    for batch in spool.drain():
        yield from coalescer.add(batch)
    yield from coalescer.flush()
