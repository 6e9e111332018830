"""Chooses records from the journals so that no row of the source counts twice.

Records overlap if two jobs ran at once, or a rank outlived its job. A record cannot be cut, since
nothing says which of its output came from which row. So the one that came first is kept whole.
"""

import bisect
from collections.abc import Iterable
from operator import attrgetter

from mrgraph.data.markers import Position
from mrgraph.runtime.io.journal_format import Extent, read_records

_START = attrgetter("start")


class FinishedWork:
    """Extents that do not overlap, in the order of the source."""

    def __init__(self) -> None:
        self.extents: list[Extent] = []

    def add(self, extents: Iterable[Extent]) -> None:
        """Keeps each of the records that overlaps none that was added before it."""
        for extent in extents:
            if not self._insert(extent):
                for record in read_records(extent.path, extent):
                    self._insert(record)

    def _insert(self, extent: Extent) -> bool:
        if extent.start == extent.stop:
            return True
        index = bisect.bisect(self.extents, extent.start, key=_START)
        neighbours = self.extents[max(index - 1, 0) : index + 1]
        if any(other.start < extent.stop and extent.start < other.stop for other in neighbours):
            return False
        self.extents.insert(index, extent)
        return True

    def gaps(self, range_count: int) -> tuple[tuple[Position, Position], ...]:
        """Returns the spans of the source that no extent covers."""
        starts = [(0, 0), *(extent.stop for extent in self.extents)]
        stops = [*map(_START, self.extents), (range_count, 0)]
        return tuple(span for span in zip(starts, stops, strict=True) if span[0] < span[1])
