"""Sorting by samples, within a rank's memory budget: cut at sampled keys, then sort each part."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mrgraph.data.batch import BATCH_ROWS, Batch, concat
from mrgraph.data.columns import Rows
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.ordering import Order
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# The radix sort's two arrays, and row numbers.
_BYTES_PER_ROW = 28
_SAMPLES_PER_PART = 128
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class QuasiRandom:
    """Numbers from 0 to 1, spread evenly over any run or regular pattern of draws."""

    def __init__(self, seed: int = 0) -> None:
        self._drawn = seed << 40

    def draw(self, count: int) -> NDArray[np.float64]:
        numbers = np.arange(self._drawn, self._drawn + count, dtype=np.uint64) * _GOLDEN_RATIO
        self._drawn += count
        return (numbers >> np.uint64(11)).view(np.int64) * np.float64(2.0**-53)


class Sample:
    """A uniform sample of a stream of any length: the rows that drew the lowest lots."""

    def __init__(self, max_rows: int, max_bytes: int, seed: int = 0) -> None:
        self.seen = 0
        self.rows = Batch({})
        # Each sampled row's number in the stream, rising.
        self.positions: NDArray[np.int64] = np.empty(0, np.int64)
        self._max_rows, self._max_bytes = max_rows, max_bytes
        self._lots = QuasiRandom(seed)
        self._kept_lots: NDArray[np.float64] = np.empty(0)
        self._threshold = 1.0

    def add(self, batch: Batch) -> None:
        start, self.seen = self.seen, self.seen + batch.rows
        lots = self._lots.draw(batch.rows)
        chosen = np.flatnonzero(lots < self._threshold).astype(np.uint32)
        if not len(chosen):
            return
        rows = concat([self.rows, batch.take(chosen)])
        lots = np.concatenate([self._kept_lots, lots[chosen]])
        positions = np.concatenate([self.positions, chosen + np.int64(start)])
        limit = max(1, min(self._max_rows, self._max_bytes * rows.rows // max(rows.nbytes, 1)))
        if rows.rows > limit:
            lowest = np.sort(np.argpartition(lots, limit - 1)[:limit].astype(np.uint32))
            rows, lots, positions = rows.take(lowest), lots[lowest], positions[lowest]
            self._threshold = lots.max()
        self.rows, self._kept_lots, self.positions = rows, lots, positions


def sorted_batches(spool: Spool, order: Order, budget: Budget) -> Iterator[Batch]:
    """Empties the spool, and yields its rows in stable order. It yields no empty batch."""
    reservation = MemoryReservation(budget)
    # Parts from last to first, each with its parent's row count, or None if its keys are equal.
    waiting: list[tuple[Spool, int | None]] = [(spool, spool.rows + 1)]
    while waiting:
        spool, parent_rows = waiting.pop()
        needed = 2 * spool.nbytes + _BYTES_PER_ROW * spool.rows
        room = partitions.room(reservation)
        if parent_rows is None:
            yield from spool.drain()
        elif needed > room and 1 < spool.rows < parent_rows:
            rows = spool.rows
            parts = _split(spool, order, partitions.part_count(needed, room, budget), budget)
            waiting += [(part, None if n % 2 else rows) for n, part in enumerate(parts)][::-1]
        elif spool.rows:
            reservation.resize(needed - spool.resident)
            yield from _sort_in_memory(concat(list(spool.drain())), order, reservation, budget)
            reservation.resize(0)


def _split(spool: Spool, order: Order, count: int, budget: Budget) -> list[Spool]:
    """Parts in order. The odd-numbered ones hold the keys equal to a bound."""
    sample = Sample(count * _SAMPLES_PER_PART, partitions.batch_bytes(budget))
    for batch in spool:
        sample.add(batch.select(order.names))
    arranged = order.arrange(sample.rows)
    search = order.search(sample.rows.take(arranged[np.arange(1, count) * len(arranged) // count]))

    def part_of(batch: Batch) -> Rows:
        below, through = search(batch)
        return below + below + (through > below)

    return partitions.split(spool, 2 * count - 1, part_of, budget)


def _sort_in_memory(
    batch: Batch, order: Order, reservation: MemoryReservation, budget: Budget
) -> Iterator[Batch]:
    reservation.resize(batch.nbytes + _BYTES_PER_ROW * batch.rows)
    rows = order.arrange(batch)
    reservation.resize(batch.nbytes + rows.nbytes)
    step = partitions.batch_bytes(budget) * batch.rows // max(batch.nbytes, 1)
    step = max(1, min(step, BATCH_ROWS))
    for start in range(0, batch.rows, step):
        yield batch.take(rows[start : start + step])
