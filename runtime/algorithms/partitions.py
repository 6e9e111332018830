"""Splits spooled rows into parts that fit in memory, for operators that spill.

A spool is a list of batches that spills to disk. Aggregation, grouping, sorting and joins split an
input that is too large into several spools, and then process one part at a time.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mrgraph.data import keys
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.data.columns import Rows
from mrgraph.runtime.algorithms.part_buffer import PartBuffer
from mrgraph.runtime.memory.budget import Budget, MemoryReservation, Spool
from mrgraph.runtime.memory.packed import flat_columns

# A splitter collects input until it has a *piece* for each part, of this size if memory allows.
_TARGET_PIECE_BYTES = 1 << 17
# Smaller pieces would not be worth their overhead, which limits the fan-out.
_MIN_PIECE_BYTES = 1 << 15
# Smaller batches are joined before they are ordered by part. Much larger ones would miss the cache.
_RUN_BYTES = 1 << 18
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
    if overhead > _MIN_PIECE_BYTES:
        return min(max(chunk_bytes // overhead, _MIN_WIDE_FAN_OUT_LIMIT), _MAX_FAN_OUT_LIMIT)
    return min(max(chunk_bytes // _MIN_PIECE_BYTES, _MIN_FAN_OUT_LIMIT), _MAX_FAN_OUT_LIMIT)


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
        self._reservation = MemoryReservation(budget)
        self._batch_bytes = batch_bytes(budget)
        allowance = max(self._reservation.allowance, budget.memory // 8)
        self._max_bytes = min(allowance, budget.memory // 4)
        self._buffer_bytes = max(
            min(count * _TARGET_PIECE_BYTES, self._max_bytes), 2 * self._batch_bytes
        )
        # At most one of these two ways of collecting rows is in use at a time. Flat columns go
        # into the buffer in runs. Others are joined into chunks, which are half as large, because
        # joining them makes a copy.
        self._buffer: PartBuffer | None = None
        self._runs = Coalescer(min(self._buffer_bytes // 2, _RUN_BYTES))
        self._chunks = Coalescer(
            self._buffer_bytes // 2, count * BATCH_ROWS, count, self._max_bytes // 2
        )
        self._bytes_until_spilling = 2 * budget.memory
        self._column_types: list[tuple[str, Any]] = []
        # The batches that are in flight need no reservation.
        self._reservation.resize(self._buffer_bytes - 2 * self._batch_bytes)

    def add(self, batch: Batch) -> None:
        batch, count = batch.plain(), len(self._parts)
        if batch.column_types != self._column_types:
            self._flush()
            self._column_types = batch.column_types
            columns = None if batch.overhead else flat_columns(batch)
            self._buffer = PartBuffer(columns, count) if columns else None
            wide_bytes = min(2 * count * batch.overhead, self._max_bytes)
            self._reservation.resize(max(wide_bytes, self._reservation.size))
        if self._buffer:
            self._add_runs(self._buffer, self._runs.add(batch))
        else:
            self._scatter(self._chunks.add(batch))

    def finish(self) -> list[Spool]:
        """Distributes the remaining rows, and returns the spools."""
        self._flush()
        self._reservation.resize(0)
        return self._parts

    def _flush(self) -> None:
        self._scatter(self._chunks.flush())
        if self._buffer:
            self._add_runs(self._buffer, self._runs.flush())
            self._empty(self._buffer)

    def _add_runs(self, buffer: PartBuffer, runs: Iterator[Batch]) -> None:
        for run in runs:
            if buffer.nbytes + run.nbytes > self._buffer_bytes:
                self._empty(buffer)
            if run.nbytes > max(self._buffer_bytes, _RUN_BYTES):
                # Packing would copy it twice more, and it may be a single huge record.
                self._scatter([run])
            elif run.rows:
                buffer.add(run, self._part_of(run))

    def _empty(self, buffer: PartBuffer) -> None:
        for number, rows in buffer.drain(self._batch_bytes):
            self._parts[number].add_packed(rows)
            self._spill_if_far_too_large(number, len(rows.block))

    def _scatter(self, chunks: Iterable[Batch]) -> None:
        for chunk in chunks:
            for number, rows in keys.scatter(chunk, self._part_of(chunk), len(self._parts)):
                self._parts[number].add(rows)
                self._spill_if_far_too_large(number, rows.nbytes)

    def _spill_if_far_too_large(self, number: int, added_bytes: int) -> None:
        """Writes a piece at once, while it is in the CPU cache, if few pieces could stay anyway."""
        self._bytes_until_spilling -= added_bytes
        if self._bytes_until_spilling < 0:
            self._parts[number].spill()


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
