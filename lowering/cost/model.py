"""The bulk synchronous parallel (BSP) cost model.

A superstep takes `w + g * h + l * rounds` seconds, and a plan takes the sum over its supersteps.
`w` is the busiest rank's seconds of work, and `h` is the bytes that the busiest rank sends or
receives. `g` is `Machine.byte`, and `l` is `Machine.barrier` scaled for the number of ranks.
"""

import math
from typing import NamedTuple

from mrgraph.lowering.cost.machine import Machine


class StepCost(NamedTuple):
    """The predicted cost of one superstep. The field names are keys in stored run records."""

    # The busiest rank's seconds of work (w) and bytes moved (h).
    work: float
    bytes: float
    # The total time, including communication.
    seconds: float


def predict(work: float, bytes_moved: float, ranks: int, buffer: int, machine: Machine) -> StepCost:
    """Returns the cost of a superstep from its busiest rank's seconds of work and bytes moved.

    The superstep takes one round, plus one for each time that the send buffer fills.
    """
    barrier_count = barriers(1 + bytes_moved // buffer, ranks)
    return StepCost(
        work, bytes_moved, work + bytes_moved * machine.byte + barrier_count * machine.barrier
    )


def barriers(rounds: float, ranks: int) -> float:
    """Returns the latency of `rounds` rounds, as a multiple of one round between two ranks.

    The ranks synchronize along a tree, so the latency grows with the logarithm of their number.
    """
    return rounds * math.log2(ranks)
