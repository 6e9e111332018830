"""Manages the MPI windows through which the ranks of a host share memory.

Reading a freed window crashes the process, and freeing one is collective. A window is therefore
freed only in a later collective call, once the host's ranks agree that none has a view of it.
"""

import os
import weakref
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

# Below this size, private copies cost less than creating a window.
MIN_WINDOW_BYTES = 1 << 20
# Each window uses one of the MPI library's few thousand communicators.
_MAX_WINDOWS = 256
_ALIGNMENT = 64
_SHARED_MEMORY_FOLDER = "/dev/shm"


class _Window(NamedTuple):
    handle: MPI.Win
    # Every view keeps this array alive, so a dead reference means that this rank has no view.
    memory: weakref.ref[Any]


def available_bytes() -> float:
    """Returns the size limit for a new window: half of the free shared memory, if that is known.

    Writing to a window that exceeds the free shared memory would cause a bus error.
    """
    if not os.path.isdir(_SHARED_MEMORY_FOLDER):
        return float("inf")
    status = os.statvfs(_SHARED_MEMORY_FOLDER)
    return status.f_bavail * status.f_frsize / 2 if status.f_blocks else float("inf")


class Windows:
    """The shared-memory windows of one host."""

    def __init__(self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None]) -> None:
        self._comm, self._wait = comm, wait
        self._windows: list[_Window] = []

    def __len__(self) -> int:
        return len(self._windows)

    @property
    def any_unused(self) -> bool:
        """Whether there is a window of which this rank has no view. It is not collective."""
        return any(window.memory() is None for window in self._windows)

    def allocate(self, size: int) -> memoryview | None:
        """Collective over the host. Returns the memory of a new window.

        Returns None on all of the host's ranks if they should use private memory instead.
        """
        if size < MIN_WINDOW_BYTES or self._comm.size == 1:
            return None
        self.free_unused()
        if len(self) >= _MAX_WINDOWS or any(self._on_any_rank([size > available_bytes()])):
            return None
        local_bytes = 0 if self._comm.rank else size + _ALIGNMENT
        handle = MPI.Win.Allocate_shared(local_bytes, 1, comm=self._comm)
        buffer: Any = handle.Shared_query(0)[0]
        memory = np.frombuffer(buffer, np.uint8, size, -buffer.address % _ALIGNMENT)
        self._windows.append(_Window(handle, weakref.ref(memory)))
        self.publish()
        return memory.data

    def publish(self) -> None:
        """Collective over the host. Makes writes to the newest window visible to all ranks."""
        self._wait(self._comm.Ibarrier())  # A fence alone would busy-wait for late ranks.
        self._windows[-1].handle.Fence()

    def free_unused(self) -> None:
        """Collective over the host. Frees the windows of which no rank has a view."""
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
        """Collective over the host. Returns, for each flag, whether any rank has set it."""
        values = array("q", flags)
        self._wait(self._comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX))
        return values.tolist()
