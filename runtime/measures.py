"""What one rank measures of one run."""

import resource
import sys
from dataclasses import dataclass, field


@dataclass(slots=True)
class OperatorMeasure:
    rows_in: int = 0
    bytes_in: int = 0
    rows_out: int = 0
    bytes_out: int = 0
    seconds: float = 0.0
    counts: dict[str, int] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class SuperstepMeasure:
    seconds_computing: float
    seconds_exchanging: float
    seconds_waiting: float
    bytes_sent: int
    bytes_received: int
    rounds: int
    messages_between_hosts: int
    bytes_spilled: int
    peak_memory: int


@dataclass(slots=True)
class RankMeasure:
    supersteps: list[SuperstepMeasure]
    # By operator number.
    operators: list[OperatorMeasure]


def _highest_resident() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return usage if sys.platform == "darwin" else usage << 10


def _resident() -> int:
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
        self._sampled = max(self._sampled, _resident())

    def read(self) -> int:
        self.sample()
        record = _highest_resident()
        return record if record > self._record_before else self._sampled
