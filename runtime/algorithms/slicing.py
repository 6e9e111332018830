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
    """Shrinks the slices of a slow function of batches, as long as that makes its calls shorter."""

    def __init__(self, seconds: float, rank_rows: float) -> None:
        self._seconds = seconds
        if rank_rows > 4 * _MIN_FIRST_ROWS:
            self.rows = max(math.ceil(rank_rows * _FIRST_SHARE), _MIN_FIRST_ROWS)
        # The time of the previous call, if it made the slices shrink.
        self._slow_seconds = math.inf
        self._has_fixed_cost = False

    def record(self, rows: int, seconds: float) -> None:
        if self._has_fixed_cost:
            return
        previous, self._slow_seconds = self._slow_seconds, math.inf
        if 0.8 * previous < seconds < 1.25 * previous:
            self._has_fixed_cost, self.rows = True, sys.maxsize
        elif seconds > _SLOW_CALL_FACTOR * self._seconds and rows > 1:
            self.rows, self._slow_seconds = max(rows // 4, 1), seconds
        elif seconds < self._seconds / _MAX_GROWTH and rows == self.rows:
            self.rows *= 4
