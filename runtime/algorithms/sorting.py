"""An external sample sort within one rank's memory budget, and the sampling that it needs.

The input is a spool, which is a list of batches that spills to disk. If it does not fit in memory,
it is split into key ranges at sampled keys, and each part is sorted in turn.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrgraph.data.batch import BATCH_ROWS, COLUMN_OVERHEAD_BYTES, Batch, concat
from mrgraph.data.columns import Rows, rows_where, take_numbers
from mrgraph.runtime.algorithms import partitions
from mrgraph.runtime.algorithms.ordering import Order
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# The working memory per row: the radix sort's two arrays, and a row number.
_BYTES_PER_ROW = 28
_SAMPLES_PER_PART = 128
# However large the keys are, this many are sampled. A single one would always be the first, which
# splits only one row off a sorted input.
_MIN_SAMPLES = 4
# A key is *common* if it has more than this share of an average part's rows.
_COMMON_SHARE = 0.25
# The fractional part of the golden ratio, times 2**64.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class QuasiRandom:
    """A low-discrepancy sequence of numbers in [0, 1).

    Consecutive draws are spread evenly over the interval, and so are draws at regular intervals.
    """

    def __init__(self, seed: int = 0) -> None:
        self._drawn = seed << 40

    def draw(self, count: int) -> NDArray[np.float64]:
        """Returns the next `count` numbers of the sequence."""
        return _fractions(self._draw_words(count))

    def draw_below(self, count: int, limit: float) -> tuple[Rows, NDArray[np.float64]]:
        """Draws `count` numbers, and returns the indices and the values of those below `limit`."""
        words = self._draw_words(count)
        below = rows_where(words < int(limit * 2**64))
        return below, _fractions(words[below])

    def _draw_words(self, count: int) -> NDArray[np.uint64]:
        words = np.arange(self._drawn, self._drawn + count, dtype=np.uint64)
        words *= _GOLDEN_RATIO
        self._drawn += count
        return words


def _fractions(words: NDArray[np.uint64]) -> NDArray[np.float64]:
    return (words >> np.uint64(11)).view(np.int64) * np.float64(2.0**-53)


class _Candidates(NamedTuple):
    rows: Batch
    priorities: NDArray[np.float64]
    positions: NDArray[np.int64]


class Sample:
    """A uniform sample of a stream of any length, limited in rows and in bytes.

    Each row draws a quasi-random priority, and the rows with the lowest priorities are kept.
    """

    def __init__(self, max_rows: int, max_bytes: int, seed: int = 0, min_rows: int = 1) -> None:
        self.rows_seen = 0
        self._min_rows, self._max_rows, self._max_bytes = min_rows, max_rows, max_bytes
        self._random = QuasiRandom(seed)
        self._threshold = 1.0
        self._kept = _Candidates(Batch({}), np.empty(0), np.empty(0, np.int64))
        # Pruning takes time for every kept row, so new rows wait here until they are worth it.
        self._new: list[_Candidates] = []
        self._new_rows = self._new_bytes = 0

    @property
    def rows(self) -> Batch:
        return self._pruned().rows

    @property
    def positions(self) -> NDArray[np.int64]:
        """The row number in the stream of each sampled row, in ascending order."""
        return self._pruned().positions

    def add(self, batch: Batch) -> None:
        start, self.rows_seen = self.rows_seen, self.rows_seen + batch.rows
        chosen, priorities = self._random.draw_below(batch.rows, self._threshold)
        if not len(chosen):
            return
        rows = batch.take(chosen)
        self._new.append(_Candidates(rows, priorities, chosen + np.int64(start)))
        self._new_rows += rows.rows
        self._new_bytes += rows.nbytes + len(rows.columns) * COLUMN_OVERHEAD_BYTES
        if 2 * self._new_rows >= self._max_rows or 4 * self._new_bytes >= self._max_bytes:
            self._pruned()

    def _pruned(self) -> _Candidates:
        if not self._new:
            return self._kept
        batches, all_priorities, all_positions = zip(self._kept, *self._new, strict=True)
        rows = concat(batches)
        priorities, positions = np.concatenate(all_priorities), np.concatenate(all_positions)
        fitting_rows = self._max_bytes * rows.rows // max(rows.nbytes, 1)
        limit = max(self._min_rows, min(self._max_rows, fitting_rows))
        if rows.rows > limit:
            lowest = np.sort(np.argpartition(priorities, limit - 1)[:limit].astype(np.uint32))
            rows, priorities, positions = rows.take(lowest), priorities[lowest], positions[lowest]
            self._threshold = priorities.max()
        self._kept = _Candidates(rows, priorities, positions)
        self._new, self._new_rows, self._new_bytes = [], 0, 0
        return self._kept


def sorted_batches(spool: Spool, order: Order, budget: Budget) -> Iterator[Batch]:
    """Empties the spool, and yields its rows stably sorted. It never yields an empty batch."""
    reservation = MemoryReservation(budget)
    # A stack of parts, with the lowest keys on top. Each part has its parent's row count, which
    # shows whether splitting made progress, or None if all of its keys are equal.
    pending: list[tuple[Spool, int | None]] = [(spool, spool.rows + 1)]
    while pending:
        spool, parent_rows = pending.pop()
        needed_bytes = 2 * spool.nbytes + _BYTES_PER_ROW * spool.rows
        memory_limit = partitions.memory_limit(reservation)
        if parent_rows is None:
            yield from spool.drain()
        elif needed_bytes > memory_limit and 1 < spool.rows < parent_rows:
            rows = spool.rows
            count = partitions.part_count(needed_bytes, memory_limit, budget, spool.batch_overhead)
            parts = _split(spool, order, count, budget)
            pending += [(part, None if has_one_key else rows) for part, has_one_key in parts][::-1]
        elif spool.rows:
            reservation.resize(needed_bytes - spool.resident)
            yield from _sort_in_memory(concat(list(spool.drain())), order, reservation, budget)
            reservation.resize(0)


def _split(spool: Spool, order: Order, count: int, budget: Budget) -> list[tuple[Spool, bool]]:
    """Splits a spool at up to `count - 1` sampled bounds, and returns the parts in key order.

    Each part comes with whether it has only one key, and so needs no sorting. A bound gets such a
    part if it is common. For any other, the part's many tiny batches would fragment the heap.
    """
    sample = Sample(count * _SAMPLES_PER_PART, partitions.batch_bytes(budget), 0, _MIN_SAMPLES)
    for batch in spool:
        sample.add(batch.select(order.names))
    count = min(count, sample.rows.rows + 1)  # A repeated bound would only take memory.
    sorted_rows = order.argsort(sample.rows)
    search = order.search(
        sample.rows.take(sorted_rows[np.arange(1, count) * len(sorted_rows) // count])
    )

    def range_of(batch: Batch) -> Rows:
        """Even numbers are the ranges between the bounds, and odd numbers the bounds themselves."""
        left, right = search(batch)
        return left + left + (right > left)

    sampled = np.bincount(range_of(sample.rows), minlength=2 * count - 1)
    is_single = sampled > _COMMON_SHARE * sample.rows.rows / count
    is_single[::2] = False
    # A bound that is not common shares the part of the range after it.
    ends_part = is_single.copy()
    ends_part[::2] = True
    part_of_range: Rows = (np.cumsum(ends_part) - ends_part).astype(np.uint32)

    def part_of(batch: Batch) -> Rows:
        return take_numbers(part_of_range, range_of(batch))

    parts = partitions.split(spool, int(ends_part.sum()), part_of, budget)
    return list(zip(parts, is_single[ends_part].tolist(), strict=True))


def _sort_in_memory(
    batch: Batch, order: Order, reservation: MemoryReservation, budget: Budget
) -> Iterator[Batch]:
    reservation.resize(batch.nbytes + _BYTES_PER_ROW * batch.rows)
    rows = order.argsort(batch)
    reservation.resize(batch.nbytes + rows.nbytes)
    batch_bytes = max(partitions.batch_bytes(budget), batch.overhead)
    batch_rows = max(1, min(batch_bytes * batch.rows // max(batch.nbytes, 1), BATCH_ROWS))
    for start in range(0, batch.rows, batch_rows):
        yield batch.take(rows[start : start + batch_rows])
