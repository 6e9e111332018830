"""The physical plan that every rank runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mrgraph.ir.identity import digest
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.op import Op


class Superstep(NamedTuple):
    # In the order in which they finish.
    ops: tuple[Op, ...]
    cost: StepCost


@dataclass(frozen=True)
class Plan:
    ranks: int
    supersteps: tuple[Superstep, ...]
    sinks: tuple[Op, ...]
    # What feeds each port: `Op.inputs`, but for the buffers that scheduling put in.
    inputs: dict[Op, tuple[Op, ...]]
    # Operators that run only when their one consumer asks for a batch.
    pulled: frozenset[Op]

    def ops(self) -> Iterator[Op]:
        """Every operator. Its place in this order is its number, alike on all ranks."""
        return (op for superstep in self.supersteps for op in superstep.ops)

    def digest(self) -> int:
        numbers = {op: number for number, op in enumerate(self.ops())}
        return digest(
            [
                [(type(op).__name__, [numbers[s] for s in self.inputs[op]]) for op in step.ops]
                for step in self.supersteps
            ]
        )
