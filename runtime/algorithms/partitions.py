"""Splits spooled rows into parts that fit in memory, for operators that spill.

A spool is a list of batches that spills to disk. Aggregation, grouping, sorting and joins split an
input that is too large into several spools, and then process one part at a time.
"""

import math
from collections.abc import Callable, Iterator

from mrgraph.data import keys
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Rows
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool

# The target size of the piece that each part gets from one chunk of input. Smaller batches would
# not be worth their overhead.
_PIECE_BYTES = 1 << 15
# The range of `max_fan_out`, from the smallest budgets to the largest.
_MIN_FAN_OUT_LIMIT, _MAX_FAN_OUT_LIMIT = 32, 256
_MIN_WIDE_FAN_OUT_LIMIT = 4
# This keeps a part well under the 2 GiB of text that one Arrow array can hold.
_MAX_PART_BYTES = 1 << 29
# However small the budget is, smaller parts would cost more in bookkeeping than they save.
_MIN_PART_BYTES = 1 << 14
_MAX_BATCH_BYTES = 4 << 20


def memory_limit(reservation: MemoryReservation) -> int:
    """Returns the bytes of memory that processing one part may use."""
    return max(min(reservation.allowance, _MAX_PART_BYTES), _MIN_PART_BYTES)


def batch_bytes(budget: Budget) -> int:
    """Returns the target size in bytes of the batches that these algorithms read and yield."""
    return max(min(budget.memory // 64, _MAX_BATCH_BYTES), 1)


def max_fan_out(budget: Budget, overhead: int = 0) -> int:
    """Returns the largest number of parts that one pass may split its input into.

    `overhead` is that of one batch. If it is large, more passes are faster than smaller pieces.
    """
    chunk_bytes = budget.memory // 8
    if overhead > _PIECE_BYTES:
        return min(max(chunk_bytes // overhead, _MIN_WIDE_FAN_OUT_LIMIT), _MAX_FAN_OUT_LIMIT)
    return min(max(chunk_bytes // _PIECE_BYTES, _MIN_FAN_OUT_LIMIT), _MAX_FAN_OUT_LIMIT)


def part_count(needed_bytes: int, max_bytes: int, budget: Budget, overhead: int = 0) -> int:
    """Returns the fan-out for the next pass over an input that needs `needed_bytes` of memory.

    It aims for the fewest passes, all with the same fan-out, that leave each part comfortably under
    `max_bytes`.
    """
    parts = 1.3 * needed_bytes / max_bytes
    passes = max(1, math.ceil(math.log(parts, max_fan_out(budget, overhead))))
    return max(2, math.ceil(parts ** (1 / passes)))


class Splitter:
    """Distributes rows among `count` spools by the part numbers that `part_of` returns.

    The rows in each spool keep their input order.
    """

    def __init__(self, count: int, part_of: Callable[[Batch], Rows], budget: Budget) -> None:
        self._parts = [Spool(budget) for _ in range(count)]
        self._part_of = part_of
        self._max_chunk_bytes = budget.memory // 8
        chunk_bytes = max(min(count * _PIECE_BYTES, self._max_chunk_bytes), batch_bytes(budget))
        self._chunks = Coalescer(chunk_bytes, count * BATCH_ROWS, count, self._max_chunk_bytes)
        self._reservation = MemoryReservation(budget)
        # This covers one chunk of input, plus either its pieces or its part numbers and row
        # numbers.
        self._reservation.resize(2 * (chunk_bytes - batch_bytes(budget)))

    def add(self, batch: Batch) -> None:
        wide_chunk_bytes = min(len(self._parts) * batch.overhead, self._max_chunk_bytes)
        if 2 * wide_chunk_bytes > self._reservation.size:
            self._reservation.resize(2 * wide_chunk_bytes)
        self._distribute(self._chunks.add(batch))

    def finish(self) -> list[Spool]:
        """Distributes the remaining rows, and returns the spools."""
        self._distribute(self._chunks.flush())
        self._reservation.resize(0)
        return self._parts

    def _distribute(self, chunks: Iterator[Batch]) -> None:
        for chunk in chunks:
            for number, rows in keys.scatter(chunk, self._part_of(chunk), len(self._parts)):
                self._parts[number].add(rows)


def split(
    spool: Spool, count: int, part_of: Callable[[Batch], Rows], budget: Budget
) -> list[Spool]:
    """Empties the spool into `count` new spools, by the part numbers that `part_of` returns."""
    splitter = Splitter(count, part_of, budget)
    for batch in spool.drain():
        splitter.add(batch)
    return splitter.finish()


def coalesced(spool: Spool, size: int) -> Iterator[Batch]:
    """Empties the spool, and yields its rows with small batches merged to about `size` bytes."""
    coalescer = Coalescer(size)
    for batch in spool.drain():
        yield from coalescer.add(batch)
    yield from coalescer.flush()
