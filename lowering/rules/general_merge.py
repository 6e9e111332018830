"""The general merge: partition both sides, send partitions to their mergers, sort, and walk."""

from mrgraph.logical import general_merge as logical
from mrgraph.logical.node import KEY, Origin, frozen, function_name
from mrgraph.lowering.machine import Machine
from mrgraph.lowering.physical import Layout, Op, Size, StreamingOp
from mrgraph.lowering.planner import Planner, lower_node
from mrgraph.lowering.rules.exchange import SURVEY_SIZE, as_addressed, to_all
from mrgraph.lowering.rules.group import common_partitioner, is_placed_by_key
from mrgraph.lowering.rules.sort import sorted_within_ranks

_BY_KEY = ((KEY, False),)


@frozen
class Select(StreamingOp):
    """Addresses this rank's partition of one side to the mergers that read it."""

    selector: logical.Selector
    side: int

    def label(self) -> str:
        return f"select with {function_name(self.selector)}"


@frozen
class FirstKeys(Op):
    """Yields a key of each input, so that keys which never meet on a rank are compared too."""

    def label(self) -> str:
        return "first keys"


@frozen
class GeneralMerge(Op):
    """Ports 0 and 1 have the runs that the merger reads, and port 2 all ranks' first keys."""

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
        return self.taken.rows * machine.call


def _selected(partition: Op, selector: logical.Selector, side: int, origin: Origin) -> Op:
    size = partition.size._replace(bounded=False)
    select = Select(inputs=(partition,), origin=origin, size=size, selector=selector, side=side)
    return as_addressed(select, origin, "to the selected mergers")


@lower_node.register
def _(node: logical.GeneralMerge, planner: Planner, *sides: Op) -> Op:
    origin, selector = node.origin, node.selector

    def partition(side: Op) -> Op:
        # A selector may pair up partitions of two different partitioners.
        peers = [side] if selector and is_placed_by_key(side) else sides
        return planner.partitioned(side, (KEY,), common_partitioner(peers), origin)

    def run(op: Op) -> Op:
        return sorted_within_ranks(planner, op, _BY_KEY, origin)

    partitions = [partition(side) for side in sides]
    inputs = [
        run(_selected(op, selector, side, origin) if selector else op)
        for side, op in enumerate(partitions)
    ]
    inputs.append(to_all(FirstKeys(inputs=tuple(inputs), origin=origin, size=SURVEY_SIZE), origin))
    processors = []
    for processor, op in zip(node.processors, partitions, strict=True):
        if processor:
            if run(op) not in inputs:
                inputs.append(run(op))
            processors.append((processor, inputs.index(run(op))))
    return GeneralMerge(
        inputs=tuple(inputs),
        origin=origin,
        size=Size(sum(side.size.rows for side in sides), sum(side.size.bytes for side in sides)),
        merger=node.merger,
        iterator=node.iterator,
        processors=tuple(processors),
    )
