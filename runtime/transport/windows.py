"""Memory that the ranks of a host share.

Reading a freed window crashes the process, and freeing one is collective. So a window is freed
only in a later step, once the host's ranks agree that none of them has a view of it.
"""

import mmap
import os
import weakref
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

# Below this, private copies cost less than making a window.
SMALLEST_WINDOW = 1 << 20
# Each takes one of the MPI library's few thousand communicators.
_MOST_WINDOWS = 256
_ALIGNMENT = 64
_BACKING = "/dev/shm"


class _Window(NamedTuple):
    handle: MPI.Win
    # Every view keeps this array alive.
    memory: weakref.ref[Any]


def room() -> float:
    """The bytes that new windows can hold. Writing past them would be a bus error."""
    if not os.path.isdir(_BACKING):
        return float("inf")
    status = os.statvfs(_BACKING)
    return status.f_bavail * status.f_frsize / 2 if status.f_blocks else float("inf")


class Windows:
    """One host's windows. All methods are collective over the host."""

    def __init__(self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None]) -> None:
        self._comm, self._wait = comm, wait
        self._windows: list[_Window] = []

    def __len__(self) -> int:
        return len(self._windows)

    @property
    def any_unused(self) -> bool:
        """Whether this rank has no view of some window. Not collective."""
        return any(window.memory() is None for window in self._windows)

    def allocate(self, size: int) -> memoryview | None:
        """None on all of the host's ranks, if private memory must do."""
        if size < SMALLEST_WINDOW or self._comm.size == 1:
            return None
        self.free_unused()
        if len(self) >= _MOST_WINDOWS or any(self._on_any_rank([size > room()])):
            return None
        own = 0 if self._comm.rank else size + _ALIGNMENT
        handle = MPI.Win.Allocate_shared(own, 1, comm=self._comm)
        whole: Any = handle.Shared_query(0)[0]
        memory = np.frombuffer(whole, np.uint8, size, -whole.address % _ALIGNMENT)
        self._windows.append(_Window(handle, weakref.ref(memory)))
        # Fresh pages are slow to come, so all ranks fetch a share before any one writes.
        rank, ranks = self._comm.rank, self._comm.size
        memory[size * rank // ranks : size * (rank + 1) // ranks : mmap.PAGESIZE] = 0
        self.publish()
        return memory.data

    def publish(self) -> None:
        """What one rank has written to the newest window becomes visible to all."""
        self._wait(self._comm.Ibarrier())  # A fence would spin while it waits.
        self._windows[-1].handle.Fence()

    def free_unused(self) -> None:
        if not self._windows:
            return
        used = self._on_any_rank([window.memory() is not None for window in self._windows])
        windows, self._windows = self._windows, []
        for window, is_used in zip(windows, used, strict=True):
            if is_used:
                self._windows.append(window)
            else:
                window.handle.Free()

    def _on_any_rank(self, flags: list[bool]) -> list[int]:
        words = array("q", flags)
        self._wait(self._comm.Iallreduce(MPI.IN_PLACE, words, MPI.MAX))
        return words.tolist()
