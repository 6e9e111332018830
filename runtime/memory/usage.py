"""Measures the resident memory of this process."""

import resource
import sys


def _high_water_mark() -> int:
    """Returns the most bytes that this process has ever had resident."""
    usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return usage if sys.platform == "darwin" else usage << 10


def resident_bytes() -> int:
    """Returns the bytes that are resident. Outside Linux, returns the high-water mark instead."""
    if sys.platform != "linux":
        return _high_water_mark()
    with open("/proc/self/statm", "rb", buffering=0) as file:
        return int(file.read(128).split()[1]) * resource.getpagesize()


class PeakMemory:
    """Tracks the peak resident bytes from the moment that it is created.

    The result is exact if the process's high-water mark has risen since then. Otherwise it is the
    largest sample.
    """

    def __init__(self) -> None:
        self._mark_at_start = _high_water_mark()
        self._max_sample = 0

    def sample(self) -> None:
        self._max_sample = max(self._max_sample, resident_bytes())

    def read(self) -> int:
        self.sample()
        mark = _high_water_mark()
        return mark if mark > self._mark_at_start else self._max_sample
