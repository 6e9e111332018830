"""The BSP cost model: T = sum of max w + g * sum of max h + l * rounds."""

import math
from typing import NamedTuple

from mrgraph.lowering.cost.machine import Machine


class StepCost(NamedTuple):
    """The busiest rank's seconds of work (w) and bytes moved (h), and the predicted seconds."""

    work: float
    bytes: float
    seconds: float


def predict(work: float, moved: float, ranks: int, buffer: int, machine: Machine) -> StepCost:
    """The cost of a superstep whose busiest rank works for `work` seconds and moves `moved` bytes."""
    waits = barriers(1 + moved // buffer, ranks)
    return StepCost(work, moved, work + moved * machine.byte + waits * machine.barrier)


def barriers(rounds: float, ranks: int) -> float:
    """In units of a round among two ranks: agreement spreads along a tree."""
    return rounds * math.log2(ranks)
