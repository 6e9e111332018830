"""Keeps track of the unused ranges of a spill file."""

from collections import deque
from collections.abc import Iterable
from typing import TypeAlias

# The start and the stop of a range of bytes.
Extent: TypeAlias = tuple[int, int]
# A shorter gap is not worth a system call. It waits until it has merged with its neighbors.
_MIN_GAP_BYTES = 1 << 15


class FreeSpace:
    """Allocates ranges of a file, from its gaps if it has any and otherwise at its end."""

    def __init__(self) -> None:
        self.file_size = 0
        # The stop of each gap by its start, and the reverse. No two gaps touch.
        self._stops: dict[int, int] = {}
        self._starts: dict[int, int] = {}
        # The starts of the gaps that are long enough to use, as an ordered set. The latest is used
        # first, because it has just been read, and so is the most likely to be in the cache.
        self._usable: dict[int, None] = {}
        self._freed: deque[Extent] = deque()

    def free(self, extents: Iterable[Extent]) -> None:
        """Only queues the extents, so a finalizer may call it at any moment and in any thread."""
        self._freed.extend(extents)

    def has_gaps(self) -> bool:
        """Returns whether the next allocation would use a gap."""
        while self._freed:
            start, stop = self._freed.popleft()
            if start in self._starts:
                start, _ = self._remove_gap(self._starts[start])
            if stop in self._stops:
                _, stop = self._remove_gap(stop)
            self._add_gap(start, stop)
        return bool(self._usable)

    def allocate(self, size: int) -> list[Extent]:
        """Returns unused extents with `size` bytes in all."""
        extents = []
        while size and self.has_gaps():
            start, stop = self._remove_gap(next(reversed(self._usable)))
            if start + size < stop:
                self._add_gap(start + size, stop)
                stop = start + size
            extents.append((start, stop))
            size -= stop - start
        if size:
            self.file_size += size
            extents.append((self.file_size - size, self.file_size))
        return extents

    def _add_gap(self, start: int, stop: int) -> None:
        self._stops[start], self._starts[stop] = stop, start
        if stop - start >= _MIN_GAP_BYTES:
            self._usable[start] = None

    def _remove_gap(self, start: int) -> Extent:
        # In this order, an interrupt between the steps can only lose space.
        self._usable.pop(start, None)
        self._starts.pop(self._stops[start], None)
        return start, self._stops.pop(start)
