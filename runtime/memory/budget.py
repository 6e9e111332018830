"""A rank's memory budget, and the two ways in which operators hold memory under it.

A *spool* is a list of batches that the budget spills to disk when memory is short. A *memory
reservation* accounts for memory that the budget cannot spill, such as a hash table.
"""

from __future__ import annotations

import contextlib
import weakref
from collections import deque
from collections.abc import Iterator

import pyarrow as pa

from mrgraph._kernels.heap import trim as trim_heap
from mrgraph.data.batch import COLUMN_OVERHEAD_BYTES, Batch, Coalescer
from mrgraph.runtime.memory.packed import PackedRows, unpack
from mrgraph.runtime.memory.spill_files import SpilledBatch, SpillFile
from mrgraph.runtime.memory.usage import resident_bytes

# The Python objects and buffer padding that come with every batch.
_BATCH_OVERHEAD_BYTES = 512
# The memory set aside for one round of an exchange and its copies. It matters only in small
# budgets.
_EXCHANGE_HEADROOM = 16 << 20
# With this many spill files open, spools that outlast their run get no more files of their own.
_MAX_OPEN_FILES = 64
# Packed rows are joined into batches of up to this size, which stay in the CPU cache.
_MAX_JOINED_BYTES = 1 << 20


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
        self._reservations: weakref.WeakSet[MemoryReservation] = weakref.WeakSet()
        # The owner of each file, and the file that each owner spills to at present. An owner is a
        # spool, or whether its spools last.
        self._open_files: weakref.WeakKeyDictionary[SpillFile, object] = weakref.WeakKeyDictionary()
        self._files: weakref.WeakValueDictionary[object, SpillFile] = weakref.WeakValueDictionary()
        # The text of a warning, once this rank has spilled to a folder that is in memory.
        self.warning: str | None = None
        # This is set on every rank once the warning of any rank has been given.
        self.has_warned = False

    @contextlib.contextmanager
    def released_on_error(self) -> Iterator[None]:
        """Empties the spools and reservations that were made in the block, if the block raises.

        An exception, or a user's function, may go on referring to them for any length of time.
        """
        earlier = weakref.WeakSet[object]([*self._spools, *self._reservations])
        try:
            yield
        except BaseException:
            for spool in [spool for spool in self._spools if spool not in earlier]:
                spool.clear()
            for reservation in [r for r in self._reservations if r not in earlier]:
                reservation.release()
            self.release_free_memory()
            raise

    def allowance(self, own_bytes: int) -> int:
        """Returns the size that an owner's reservations may grow to, given their size now.

        It is half of what other reservations leave of the limit, but at least a sixteenth of the
        limit, and never zero.
        """
        return max((self.limit - self.reserved + own_bytes) // 2, self.limit // 16, 1)

    def enforce(self, added_bytes: int) -> None:
        """Spills if usage is over the limit. `added_bytes` is how much usage has just grown."""
        if self.spooled + self.reserved > self.limit:
            # Spilling to well under the limit keeps this search through the spools rare. Spilling
            # more would make malloc return the memory, only to fault it in again.
            for spool in sorted(self._spools, key=lambda spool: -spool.resident):
                excess = self.spooled + self.reserved - self.limit * 3 // 4
                if not spool.resident or excess <= 0:
                    break
                spool.spill(keep=max(spool.resident - excess, 0))
        self._release_if_close_to_budget(added_bytes)

    def release_free_memory(self) -> None:
        """Asks the allocators to return their free memory to the operating system."""
        trim_heap()
        pa.default_memory_pool().release_unused()

    def _release_if_close_to_budget(self, added_bytes: int) -> None:
        """Returns free memory to the operating system if the process is close to its budget.

        Allocators keep the memory that spilling frees. It is released only when necessary, because
        getting new pages is slow.
        """
        self._bytes_since_check += added_bytes
        if not self.bytes_spilled or self._bytes_since_check < self.memory // 32:
            return
        self._bytes_since_check = 0
        if resident_bytes() + added_bytes > self._baseline_resident + self.memory * 3 // 4:
            self.release_free_memory()
            # Memory that is still resident belongs to the user or to newly imported modules. It
            # joins the baseline, because trimming again would only waste time.
            engine_bytes = self.spooled + self.reserved + self.memory // 8
            self._baseline_resident = max(self._baseline_resident, resident_bytes() - engine_bytes)

    def _spill_file(self, spool: Spool) -> SpillFile:
        """Returns the file to spill to, and starts a new one if there is none with room.

        A run's spools share their files, so that a thousand spools need only a few file
        descriptors. A spool that outlasts its run would keep all of such a file on disk, so it has
        its own.
        """
        has_own = spool.lasts and (
            spool._key in self._files or len(self._open_files) < _MAX_OPEN_FILES
        )
        owner = spool._key if has_own else spool.lasts
        file = self._files.get(owner)
        if file and not has_own and not file.has_room():
            shared = (f for f, its_owner in self._open_files.items() if its_owner is owner)
            if file := next(filter(SpillFile.has_room, shared), None):
                self._files[owner] = file
        if file is None:
            # Only a file that is wholly unused frees disk space, so shared files have a size limit.
            # It grows with the data, so that they stay few.
            total_size = sum(other.space.file_size for other in self._open_files)
            max_size = max(4 * self.memory, 1 << 28, total_size // 4)
            file = self._files[owner] = SpillFile(self.spill_dir, max_size)
            self._open_files[file] = owner
            if not self.bytes_spilled and (kind := file.memory_file_system()):
                self.warning = (
                    f"the spill folder {file.folder} is in memory ({kind}), so spilling to it frees"
                    " no memory. Set spill_dir (MRGRAPH_SPILL_DIR) to a folder on a disk"
                )
        return file


class MemoryReservation:
    """Memory that one operator holds outside spools. Deleting the object releases it."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = 0
        budget._reservations.add(self)

    @property
    def allowance(self) -> int:
        """The size that this reservation may grow to."""
        return self._budget.allowance(self.size)

    def resize(self, size: int) -> None:
        """Sets the reserved size in bytes.

        If the size is known in advance, call this before allocating, so that spools spill first.
        """
        growth, self.size = size - self.size, size
        self._budget.reserved += growth
        self._budget.enforce(max(growth, 0))

    def release(self) -> None:
        """Sets the size to 0. Unlike `resize`, it never spills, and so cannot fail."""
        self._budget.reserved -= self.size
        self.size = 0

    __del__ = release


class Spool:
    """A list of batches that spills to disk, and that keeps the order in which they were added.

    The newest batches stay in memory as far as the budget allows, and the older ones are on disk.
    """

    def __init__(self, budget: Budget, *, lasts: bool = False) -> None:
        """`lasts` says that the spool is kept after its run."""
        self.lasts = lasts
        self._key = object()
        # The overhead of the widest batch so far. See `Batch.overhead`.
        self.batch_overhead = 0
        self.rows = 0
        self.nbytes = 0
        # The bytes in memory, including overhead. `rows` and `nbytes` also count spilled batches.
        self.resident = 0
        # The size up to which packed rows are joined. A batch that was packed only to be spilled
        # keeps its bounds.
        self._joined_bytes = 0
        self._budget = budget
        self._on_disk: deque[SpilledBatch] = deque()
        self._in_memory: deque[Batch | PackedRows] = deque()
        budget._spools.add(self)

    def add(self, batch: Batch) -> None:
        self.batch_overhead = max(self.batch_overhead, batch.overhead)
        self._append(batch)

    def add_packed(self, rows: PackedRows) -> None:
        """Adds rows that will be read as a batch. `drain` joins consecutive ones."""
        self._joined_bytes = min(self._budget.memory // 64, _MAX_JOINED_BYTES)
        self._append(rows)

    def _append(self, item: Batch | PackedRows) -> None:
        self._in_memory.append(item)
        self.rows += item.rows
        self.nbytes += item.nbytes
        self._account(resident := _resident_bytes(item))
        self._budget.enforce(resident)

    @property
    def batch_count(self) -> int:
        return len(self._on_disk) + len(self._in_memory)

    def __getitem__(self, position: int) -> Batch:
        spilled_count = len(self._on_disk)
        if position < spilled_count:
            item = self._on_disk[position].load()
        else:
            item = self._in_memory[position - spilled_count]
        return item if isinstance(item, Batch) else unpack([item])

    def __iter__(self) -> Iterator[Batch]:
        """Yields the batches without removing them. A spill during the iteration is harmless."""
        position = 0
        while position < self.batch_count:
            yield self[position]
            position += 1

    def drain(self) -> Iterator[Batch]:
        """Yields the batches once, and removes each one as it goes.

        Wide batches that are mostly overhead are joined, so that a caller can hold all the rows.
        """
        return self._drain_joined() if self.batch_overhead else self._drain()

    def _drain_joined(self) -> Iterator[Batch]:
        coalescer = Coalescer(0)
        for batch in self._drain():
            yield from coalescer.add(batch)
        yield from coalescer.flush()

    def _drain(self) -> Iterator[Batch]:
        while self._on_disk or self._in_memory:
            yield self._pop_batch()
        self.rows = self.nbytes = 0

    def _pop_batch(self) -> Batch:
        pieces: list[PackedRows] = []
        room = self._joined_bytes
        while True:
            item = self._pop_spilled() if self._on_disk else self._pop()
            if isinstance(item, Batch):
                return item
            pieces.append(item)
            room -= item.nbytes
            others = self._on_disk or self._in_memory
            if not others or others[0].columns is not item.columns or others[0].nbytes >= room:
                return unpack(pieces)

    def spill(self, keep: int = 0) -> None:
        """Moves the oldest batches in memory to disk, until at most `keep` bytes are resident."""
        while self.resident > keep:
            spilled = self._budget._spill_file(self).store(self._in_memory[0])
            self._on_disk.append(spilled)
            self._budget.bytes_spilled += spilled.size
            self._pop()

    def clear(self) -> None:
        while self._on_disk:
            self._on_disk.pop().free()
        self._in_memory.clear()
        self.rows = self.nbytes = 0
        self._account(-self.resident)

    __del__ = clear

    def _pop_spilled(self) -> Batch | PackedRows:
        spilled = self._on_disk.popleft()
        item = spilled.load()
        spilled.free()
        return item

    def _pop(self) -> Batch | PackedRows:
        item = self._in_memory.popleft()
        self._account(-_resident_bytes(item))
        return item

    def _account(self, change: int) -> None:
        self.resident += change
        self._budget.spooled += change


def _resident_bytes(item: Batch | PackedRows) -> int:
    """A spool may hold thousands of short batches, so even a narrow one's columns count."""
    if isinstance(item, PackedRows):
        return len(item.block) + _BATCH_OVERHEAD_BYTES
    return item.nbytes + len(item.columns) * COLUMN_OVERHEAD_BYTES + _BATCH_OVERHEAD_BYTES
