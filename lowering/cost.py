"""The BSP cost model: T = sum of max w + g * sum of max h + l * rounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from mrgraph.lowering.physical import Op
from mrgraph.lowering.rules.exchange import Exchange

if TYPE_CHECKING:
    from mrgraph.lowering.facts import Facts


class Machine(NamedTuple):
    """Seconds for each unit of work, each byte moved (g), and each round (l)."""

    work: float = 5e-9
    byte: float = 1e-9
    barrier: float = 1e-4


class StepCost(NamedTuple):
    """The busiest rank's seconds of work (w) and bytes moved (h), and the predicted seconds."""

    work: float
    bytes: float
    seconds: float


def predict(ops: Sequence[Op], facts: Facts) -> StepCost:
    machine = facts.machine
    work = sum(op.work() for op in ops) * machine.work / facts.ranks
    moved = sum(op.moved(facts.ranks) for op in ops if isinstance(op, Exchange))
    rounds = 1 + moved // facts.settings.buffer
    return StepCost(work, moved, work + moved * machine.byte + rounds * machine.barrier)
