"""The physical operators and the lowering rule of the general merge (`mrgraph.merge`).

Both sides are partitioned by key. If there is a selector, each partition is then sent to the ranks
whose mergers select it. Each rank sorts its input and walks the two sorted runs.
"""

from mrgraph.data.batch import KEY
from mrgraph.ir import general_merge as logical
from mrgraph.ir.node import Origin, frozen, function_name
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, addressed_shuffle, all_gather
from mrgraph.lowering.physical.op import Layout, Op, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.group import common_partitioner, is_partitioned_by_key
from mrgraph.lowering.rules.sort import sorted_within_ranks

_BY_KEY = ((KEY, False),)


@frozen
class Select(StreamingOp):
    """Addresses this rank's partition of one side to the mergers that read it."""

    selector: logical.Selector
    side: int

    def label(self) -> str:
        return f"select with {function_name(self.selector)}"

    def needs(self, port: int) -> Layout:
        return Layout(self.inputs[0].layout.partitioning)


@frozen
class FirstKeys(Op):
    """Yields the first key of each input on this rank.

    All ranks gather these keys, so keys that cannot be ordered raise an error even if they never
    meet on one rank.
    """

    def label(self) -> str:
        return "first keys"


@frozen
class GeneralMerge(Op):
    """Runs the user's processors and merger.

    Ports 0 and 1 have the sorted runs that the merger reads, and port 2 has all ranks' first keys.
    Any further ports have partitions that only a processor reads.
    """

    merger: logical.Merger
    iterator: logical.KeyIterator | None
    # Each processor, and the port that has this rank's own partition of its side.
    processors: tuple[tuple[logical.Processor, int], ...]

    def label(self) -> str:
        if isinstance(self.iterator, logical.Walk):
            walk = self.iterator.value
        else:
            walk = function_name(self.iterator) if self.iterator else "sort-merge walk"
        return f"merge with {function_name(self.merger)}, by {walk}"

    def needs(self, port: int) -> Layout:
        return Layout() if port == 2 else Layout(order=_BY_KEY)

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.call


def _selected(partition: Op, selector: logical.Selector, side: int, origin: Origin) -> Op:
    """Shuffles one side's partitions to the mergers that select them."""
    size = partition.size._replace(bounded=False)
    select = Select(inputs=(partition,), origin=origin, size=size, selector=selector, side=side)
    return addressed_shuffle(select, origin, "to the selected mergers")


def lower_general_merge(node: logical.GeneralMerge, planner: Planner, *sides: Op) -> Op:
    origin, selector = node.origin, node.selector

    def partition(side: Op) -> Op:
        # A selector may pair up partitions of two different partitioners.
        peers = [side] if selector and is_partitioned_by_key(side) else sides
        return planner.partitioned(side, (KEY,), common_partitioner(peers), origin)

    def sorted_run(op: Op) -> Op:
        return sorted_within_ranks(planner, op, _BY_KEY, origin)

    partitions = [partition(side) for side in sides]
    inputs = [
        sorted_run(_selected(op, selector, side, origin) if selector else op)
        for side, op in enumerate(partitions)
    ]
    inputs.append(
        all_gather(FirstKeys(inputs=tuple(inputs), origin=origin, size=STATISTICS_SIZE), origin)
    )
    processors = []
    for processor, op in zip(node.processors, partitions, strict=True):
        if processor:
            if sorted_run(op) not in inputs:
                inputs.append(sorted_run(op))
            processors.append((processor, inputs.index(sorted_run(op))))
    return GeneralMerge(
        inputs=tuple(inputs),
        origin=origin,
        size=Size(sum(side.size.rows for side in sides), sum(side.size.bytes for side in sides)),
        merger=node.merger,
        iterator=node.iterator,
        processors=tuple(processors),
    )
