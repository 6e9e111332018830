"""A rank's memory budget, and the two ways in which operators hold memory under it.

A *spool* is a list of batches that the budget spills to disk when memory is short. A *memory
reservation* accounts for memory that the budget cannot spill, such as a hash table.
"""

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

# The Python objects and buffer padding that come with every batch.
_BATCH_OVERHEAD_BYTES = 512
# The memory set aside for one round of an exchange and its copies. It matters only in small
# budgets.
_EXCHANGE_HEADROOM = 16 << 20


class Budget:
    """Counts the bytes that operators hold, and spills the largest spools to stay within a limit.

    Spools and reservations together may use `limit` bytes. The rest of `memory` is left for batches
    in flight. Reserved memory (a hash table, a sort's run) cannot be spilled, so its owner keeps it
    within `MemoryReservation.allowance` by moving data to spools.
    """

    def __init__(self, memory: int, spill_dir: str | None = None) -> None:
        self.memory = memory
        self.limit = memory * 5 // 8 - min(memory // 8, _EXCHANGE_HEADROOM)
        self.spill_dir = spill_dir
        # The bytes that spools hold in memory, and the bytes that are reserved.
        self.spooled = 0
        self.reserved = 0
        self.bytes_spilled = 0
        # The resident bytes of the process that the budget is not responsible for.
        self._baseline_resident = resident_bytes()
        self._bytes_since_check = 0
        self._spools: weakref.WeakSet[Spool] = weakref.WeakSet()
        self._file: weakref.ref[_SpillFile] | None = None

    def enforce(self, added_bytes: int) -> None:
        """Spills if usage is over the limit. `added_bytes` is how much usage has just grown."""
        if self.spooled + self.reserved > self.limit:
            # Spilling to well under the limit keeps this search through the spools rare.
            for spool in sorted(self._spools, key=lambda spool: -spool.resident):
                if not spool.resident or self.spooled + self.reserved <= self.limit * 3 // 4:
                    break
                spool.spill()
        self._release_freed_memory(added_bytes)

    def _release_freed_memory(self, added_bytes: int) -> None:
        """Returns free memory to the operating system if the process is close to its budget.

        Allocators keep the memory that spilling frees. It is released only when necessary, because
        getting new pages is slow.
        """
        self._bytes_since_check += added_bytes
        if not self.bytes_spilled or self._bytes_since_check < self.memory // 32:
            return
        self._bytes_since_check = 0
        if resident_bytes() + added_bytes > self._baseline_resident + self.memory * 7 // 8:
            trim_heap()
            pa.default_memory_pool().release_unused()
            # Memory that is still resident belongs to the user or to newly imported modules. It
            # joins the baseline, because trimming again would only waste time.
            engine_bytes = self.spooled + self.reserved + self.memory // 4
            self._baseline_resident = max(self._baseline_resident, resident_bytes() - engine_bytes)

    def _spill_file(self) -> _SpillFile:
        """Returns the file to spill to, and starts a new one if there is none or it is too large.

        Spools share a file, so that a thousand spools need only a few file descriptors.
        """
        file = self._file() if self._file else None
        if file is None or file.size > max(4 * self.memory, 1 << 28):
            file = _SpillFile(self.spill_dir)
            self._file = weakref.ref(file)
        return file


class MemoryReservation:
    """Memory that one operator holds outside spools. Deleting the object releases it."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = 0

    @property
    def allowance(self) -> int:
        """The size that this reservation may grow to.

        It is half of what other reservations leave of the limit, but at least a sixteenth of the
        limit, and never zero.
        """
        budget = self._budget
        return max((budget.limit - budget.reserved + self.size) // 2, budget.limit // 16, 1)

    def resize(self, size: int) -> None:
        """Sets the reserved size in bytes.

        If the size is known in advance, call this before allocating, so that spools spill first.
        """
        growth, self.size = size - self.size, size
        self._budget.reserved += growth
        self._budget.enforce(max(growth, 0))

    def __del__(self) -> None:
        self._budget.reserved -= self.size


class _SpillFile:
    """A temporary file with no name, so that nothing is left behind however the process ends."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder or tempfile.gettempdir()
        os.makedirs(self.folder, exist_ok=True)
        self.file: IO[bytes] = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, self.file.close)

    def append(self, batch: Batch) -> _SpilledBatch:
        start = self.size
        try:
            self.file.seek(start)
            self.file.writelines(wire.encode(batch))
            self.file.flush()
        except OSError as error:
            reason = f"cannot spill to {self.folder} (the spill_dir setting): {error.strerror}"
            raise OSError(error.errno, reason) from None
        self.size = self.file.tell()
        return _SpilledBatch(self, start, self.size - start)


class _SpilledBatch(NamedTuple):
    """The location of a batch in a spill file. It keeps that file open."""

    file: _SpillFile
    start: int
    size: int

    def load(self) -> Batch:
        self.file.file.seek(self.start)
        return wire.decode(memoryview(self.file.file.read(self.size)))


class Spool:
    """A list of batches that spills to disk, and that keeps the order in which they were added.

    The newest batches stay in memory as far as the budget allows, and the older ones are on disk.
    """

    def __init__(self, budget: Budget) -> None:
        self.rows = 0
        self.nbytes = 0
        # The bytes in memory, including overhead. `rows` and `nbytes` also count spilled batches.
        self.resident = 0
        self._budget = budget
        self._on_disk: deque[_SpilledBatch] = deque()
        self._in_memory: deque[Batch] = deque()
        budget._spools.add(self)

    def add(self, batch: Batch) -> None:
        self._in_memory.append(batch)
        self.rows += batch.rows
        self.nbytes += batch.nbytes
        self._account(batch.nbytes + _BATCH_OVERHEAD_BYTES)
        self._budget.enforce(batch.nbytes)

    def __iter__(self) -> Iterator[Batch]:
        """Yields the batches without removing them. A spill during the iteration is harmless."""
        position = 0
        while position < len(self._on_disk) + len(self._in_memory):
            spilled_count = len(self._on_disk)
            if position < spilled_count:
                yield self._on_disk[position].load()
            else:
                yield self._in_memory[position - spilled_count]
            position += 1

    def drain(self) -> Iterator[Batch]:
        """Yields the batches once, and removes each one as it goes."""
        while self._on_disk or self._in_memory:
            yield self._on_disk.popleft().load() if self._on_disk else self._pop()
        self.rows = self.nbytes = 0

    def spill(self) -> None:
        """Moves all batches that are in memory to disk."""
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
        self._account(-batch.nbytes - _BATCH_OVERHEAD_BYTES)
        return batch

    def _account(self, change: int) -> None:
        self.resident += change
        self._budget.spooled += change
