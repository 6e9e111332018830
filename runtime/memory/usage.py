"""Measures the resident memory of this process."""

import resource
import sys


def _highest_resident() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return usage if sys.platform == "darwin" else usage << 10


def resident_bytes() -> int:
    if sys.platform != "linux":
        return _highest_resident()
    with open("/proc/self/statm", "rb", buffering=0) as file:
        return int(file.read(128).split()[1]) * resource.getpagesize()


class PeakMemory:
    """Peak resident bytes over a stretch: exact if the process set a record, else from samples."""

    def __init__(self) -> None:
        self._record_before = _highest_resident()
        self._sampled = 0

    def sample(self) -> None:
        self._sampled = max(self._sampled, resident_bytes())

    def read(self) -> int:
        self.sample()
        record = _highest_resident()
        return record if record > self._record_before else self._sampled
