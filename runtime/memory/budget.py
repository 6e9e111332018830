"""One memory budget a rank, and the list of batches that spills to disk past it."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from typing import IO, NamedTuple

import pyarrow as pa

from mrgraph._kernels.heap import trim as trim_heap
from mrgraph.data import wire
from mrgraph.data.batch import Batch
from mrgraph.runtime.memory.usage import resident_bytes

# Python objects and buffer padding that come with any batch.
_BATCH_OVERHEAD = 512
# An exchange's round, with its copies: it weighs only on small budgets.
_IN_TRANSIT = 16 << 20


class Budget:
    """Counts the bytes that operators hold, and spills the largest spools to stay in bounds.

    Spools may fill `limit` between them, less what is claimed. Memory that the budget cannot take
    back (a hash table, a sort's run) is *claimed*: its owner keeps it within `Claim.allowance`
    by moving data to spools. The rest of the rank's memory is left to batches in flight.
    """

    def __init__(self, memory: int, spill_dir: str | None = None) -> None:
        self.memory = memory
        self.limit = memory * 5 // 8 - min(memory // 8, _IN_TRANSIT)
        self.spill_dir = spill_dir
        self.spooled = 0
        self.reserved = 0
        self.bytes_spilled = 0
        self._idle = resident_bytes()
        self._unchecked = 0
        self._spools: weakref.WeakSet[Spool] = weakref.WeakSet()
        self._file: weakref.ref[_SpillFile] | None = None

    def enforce(self, coming: int) -> None:
        """`coming` is how much the count has just grown."""
        if self.spooled + self.reserved > self.limit:
            # Going well under the limit keeps this search rare.
            for spool in sorted(self._spools, key=lambda spool: -spool.resident):
                if not spool.resident or self.spooled + self.reserved <= self.limit * 3 // 4:
                    break
                spool.spill()
        self._trim(coming)

    def _trim(self, coming: int) -> None:
        """Allocators hold on to what spills free. It goes back only at need: new pages are slow."""
        self._unchecked += coming
        if not self.bytes_spilled or self._unchecked < self.memory // 32:
            return
        self._unchecked = 0
        if resident_bytes() + coming > self._idle + self.memory * 7 // 8:
            trim_heap()
            pa.default_memory_pool().release_unused()
            # What no trim frees is the user's, or newly imported; trying again would only cost.
            ours = self.spooled + self.reserved + self.memory // 4
            self._idle = max(self._idle, resident_bytes() - ours)

    def _spill_file(self) -> _SpillFile:
        """Spools share a file, so that a thousand of them need few descriptors."""
        file = self._file() if self._file else None
        if file is None or file.size > max(4 * self.memory, 1 << 28):
            file = _SpillFile(self.spill_dir)
            self._file = weakref.ref(file)
        return file


class MemoryReservation:
    """Memory that one operator holds outside spools."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = 0

    @property
    def allowance(self) -> int:
        """How large this claim may grow: half of what other claims leave, and never nothing."""
        budget = self._budget
        return max((budget.limit - budget.reserved + self.size) // 2, budget.limit // 16, 1)

    def resize(self, size: int) -> None:
        """Call it before allocating, where the size is known, so that spools make room first."""
        growth, self.size = size - self.size, size
        self._budget.reserved += growth
        self._budget.enforce(max(growth, 0))

    def __del__(self) -> None:
        self._budget.reserved -= self.size


class _SpillFile:
    """A file with no name, so nothing is left behind however the process ends."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder or tempfile.gettempdir()
        os.makedirs(self.folder, exist_ok=True)
        self.file: IO[bytes] = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, self.file.close)

    def append(self, batch: Batch) -> _Spilled:
        start = self.size
        try:
            self.file.seek(start)
            self.file.writelines(wire.encode(batch))
            self.file.flush()
        except OSError as error:
            reason = f"cannot spill to {self.folder} (the spill_dir setting): {error.strerror}"
            raise OSError(error.errno, reason) from None
        self.size = self.file.tell()
        return _Spilled(self, start, self.size - start)


class _Spilled(NamedTuple):
    file: _SpillFile
    start: int
    size: int

    def load(self) -> Batch:
        self.file.file.seek(self.start)
        return wire.decode(memoryview(self.file.file.read(self.size)))


class Spool:
    """Batches in the order added: the newest in memory as the budget allows, the rest on disk."""

    def __init__(self, budget: Budget) -> None:
        self.rows = 0
        self.nbytes = 0
        self.resident = 0
        self._budget = budget
        self._on_disk: deque[_Spilled] = deque()
        self._in_memory: deque[Batch] = deque()
        budget._spools.add(self)

    def add(self, batch: Batch) -> None:
        self._in_memory.append(batch)
        self.rows += batch.rows
        self.nbytes += batch.nbytes
        self._account(batch.nbytes + _BATCH_OVERHEAD)
        self._budget.enforce(batch.nbytes)

    def __iter__(self) -> Iterator[Batch]:
        """Reads without removing, any number of times. A spill in between is harmless."""
        position = 0
        while position < len(self._on_disk) + len(self._in_memory):
            spilled = len(self._on_disk)
            if position < spilled:
                yield self._on_disk[position].load()
            else:
                yield self._in_memory[position - spilled]
            position += 1

    def drain(self) -> Iterator[Batch]:
        """Reads once, and frees each batch as it goes."""
        while self._on_disk or self._in_memory:
            yield self._on_disk.popleft().load() if self._on_disk else self._pop()
        self.rows = self.nbytes = 0

    def spill(self) -> None:
        while self._in_memory:
            spilled = self._budget._spill_file().append(self._in_memory[0])
            self._on_disk.append(spilled)
            self._budget.bytes_spilled += spilled.size
            self._pop()

    def clear(self) -> None:
        self._on_disk.clear()
        self._in_memory.clear()
        self.rows = self.nbytes = 0
        self._account(-self.resident)

    __del__ = clear

    def _pop(self) -> Batch:
        batch = self._in_memory.popleft()
        self._account(-batch.nbytes - _BATCH_OVERHEAD)
        return batch

    def _account(self, change: int) -> None:
        self.resident += change
        self._budget.spooled += change
