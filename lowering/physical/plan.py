"""The physical plan, which is the result of lowering. Every rank runs the same plan."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from mrgraph.ir.identity import digest
from mrgraph.lowering.cost.model import StepCost
from mrgraph.lowering.physical.exchange import Buffer
from mrgraph.lowering.physical.op import Op, StreamingOp


class Superstep(NamedTuple):
    """The operators that finish between two barriers, and their predicted cost."""

    # The operators are listed in the order in which they finish.
    ops: tuple[Op, ...]
    cost: StepCost


class Balancing(NamedTuple):
    """How the work that follows from one scan is divided up during the run."""

    # The maps that the scan reaches through maps alone. Their work goes along with lent rows.
    maps: tuple[Op, ...]
    # For the scan and those maps, the other consumers that must get the rows in their first order.
    ordered: Mapping[Op, tuple[Op, ...]]
    # For each of those maps, how many of its first steps may lend the rows that wait for them.
    lending_steps: Mapping[Op, int]
    # What the first user's functions take, if the scan's batches may be sliced for them.
    slices_for: Literal["records", "batches"] | None
    # Whether an idle rank takes work from the others.
    steals: bool
    # The steps up to the first function, if they alone get the scan's rows and add none.
    first_steps: frozenset[tuple[Op, int]] = frozenset()
    # Whether a function of records comes after a step that may drop, add or gather rows.
    has_later_functions: bool = False


class Plan(NamedTuple):
    """Physical operators, scheduled into supersteps for a given number of ranks."""

    ranks: int
    supersteps: tuple[Superstep, ...]
    sinks: tuple[Op, ...]
    # The operator that feeds each port. This equals `Op.inputs`, except where the scheduler
    # inserted a buffer.
    inputs: dict[Op, tuple[Op, ...]]
    # The operators that run only when their single consumer asks for a batch.
    pulled: frozenset[Op]
    # There is an entry for each scan that slices its batches or shares out its work.
    balancing: Mapping[Op, Balancing] = {}

    def ops(self) -> Iterator[Op]:
        """Yields every operator. Its position in this order is its number on every rank."""
        return (op for superstep in self.supersteps for op in superstep.ops)

    def required_partitioners(self) -> frozenset[int]:
        """Returns the ids of the users' partitioners on which a result may depend.

        A partitioner whose rows only stream on merely spreads them, so it may choose any rank.
        """
        return frozenset(
            id(source.layout.partitioning.partitioner)
            for op in self.ops()
            for port, source in enumerate(self.inputs[op])
            if source.layout.partitioning
            and source.layout.partitioning.partitioner
            and (not isinstance(op, StreamingOp | Buffer) or op.needs(port).partitioning)
        )

    def digest(self) -> int:
        """Returns a hash of the plan's structure, with which ranks check that their plans match."""
        numbers = {op: number for number, op in enumerate(self.ops())}
        return digest(
            [
                [(type(op).__name__, [numbers[s] for s in self.inputs[op]]) for op in step.ops]
                for step in self.supersteps
            ]
        )
