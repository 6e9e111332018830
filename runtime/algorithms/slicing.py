"""Chooses how many of a scan's rows go to users' functions at a time.

The rest of a batch waits in the scan, where another rank can take it over.
"""

import math
import sys

_MAX_GROWTH = 8
# A function of batches first gets this share of a rank's rows, but at least `_MIN_FIRST_ROWS`.
_FIRST_SHARE, _MIN_FIRST_ROWS = 1 / 16, 16
# It may have a large cost for each call, so only much slower calls than a slice's make it shrink.
_SLOW_CALL_FACTOR = 5
# Its slices grow as long as that makes each row this many times faster.
_MIN_GAIN = 1.15


class SliceSizer:
    """Slices nothing."""

    rows = sys.maxsize

    def record(self, rows: int, seconds: float) -> None:
        """Notes how long the latest slice took."""


class RecordSliceSizer(SliceSizer):
    """Aims at slices of equal time, for functions that take one record each."""

    def __init__(self, seconds: float, first_rows: int) -> None:
        self._seconds, self.rows = seconds, first_rows

    def record(self, rows: int, seconds: float) -> None:
        # The short slice at the end of a batch says little, unless it was slow.
        if seconds > self._seconds or rows == self.rows:
            self.rows = max(1, int(rows / max(seconds / self._seconds, 1 / _MAX_GROWTH)))


class BatchSliceSizer(SliceSizer):
    """Shrinks the slices of a slow function of batches, unless each call has a cost of its own."""

    def __init__(self, seconds: float, rank_rows: float) -> None:
        self._seconds = seconds
        if rank_rows > 4 * _MIN_FIRST_ROWS:
            self.rows = max(math.ceil(rank_rows * _FIRST_SHARE), _MIN_FIRST_ROWS)
        self._min_rows = 1
        self._previous: tuple[int, float] | None = None

    def record(self, rows: int, seconds: float) -> None:
        is_slow = seconds > _SLOW_CALL_FACTOR * self._seconds
        if rows < self.rows and not is_slow:
            return
        previous, self._previous = self._previous, (rows, seconds)
        (few, short), (many, long) = sorted([previous or (rows, seconds), (rows, seconds)])
        is_quick = seconds < self._seconds / _MAX_GROWTH
        is_comparable = many >= 2 * few and not is_quick
        if is_comparable and max(short, long) < _MIN_GAIN * min(short, long):
            self._min_rows = self.rows = sys.maxsize
        elif is_comparable and short / few > _MIN_GAIN * long / many:
            # A smaller slice may just have had slower rows, so it only makes the size go back.
            self._min_rows, self.rows = (many, 4 * many) if rows == many else (1, many)
        elif is_slow:
            self.rows = max(rows // 4, self._min_rows)
        elif is_quick or not previous:
            self.rows *= 4 if is_quick else 2
