"""The BSP cost model: T = sum of max w + g * sum of max h + l * rounds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mrgraph.lowering.facts import Facts
from mrgraph.lowering.physical import Op
from mrgraph.lowering.rules.exchange import Exchange


class StepCost(NamedTuple):
    """The busiest rank's seconds of work (w) and bytes moved (h), and the predicted seconds."""

    work: float
    bytes: float
    seconds: float


def predict(ops: Sequence[Op], facts: Facts) -> StepCost:
    machine, ranks = facts.machine, facts.ranks
    work = sum(machine.operator + op.seconds(machine) / op.sharers(ranks) for op in ops)
    moved = sum(op.moved(ranks) for op in ops if isinstance(op, Exchange))
    waits = barriers(1 + moved // facts.buffer, ranks)
    return StepCost(work, moved, work + moved * machine.byte + waits * machine.barrier)


def barriers(rounds: float, ranks: int) -> float:
    """In units of a round among two ranks: agreement spreads along a tree."""
    return rounds * math.log2(ranks)
