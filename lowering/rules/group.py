"""Reducing: equal keys go to one rank, unless they are there already, and are grouped there."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from mrgraph.data.batch import KEY
from mrgraph.ir import group as logical
from mrgraph.ir.node import Partitioner, frozen, function_name
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.op import Layout, Op, Partitioning
from mrgraph.lowering.planner import Planner

_GROUPS_PER_ROW = 0.25


@frozen
class Grouping(Op):
    """Makes Python objects for each group of its inputs."""

    def seconds(self, machine: Machine) -> float:
        return (
            self.input_size.rows * machine.combine
            + (self.input_size.rows + self.size.rows) * machine.call
        )


@frozen
class Group(Grouping):
    """See the logical node."""

    fn: Callable[[Any, list[Any]], Any] | None
    cogroup: bool

    def label(self) -> str:
        if self.fn:
            return f"reduce {function_name(self.fn)}"
        return "cogroup" if self.cogroup else "group"


@frozen
class ReduceTable(Grouping):
    """See the logical node."""

    by: tuple[str, ...]
    fn: Callable[[Any], Any]
    format: Literal["numpy", "arrow"]
    schema: Any

    def label(self) -> str:
        return f"reduce {function_name(self.fn)} by {', '.join(self.by)}"


def is_placed_by_key(bag: Op) -> bool:
    return bool(bag.layout.partitioning and bag.layout.partitioning.keys == (KEY,))


def common_partitioner(bags: Sequence[Op]) -> Partitioner | None:
    """That of the largest Bag which is already placed by its keys, so that it need not move."""
    placed = sorted(filter(is_placed_by_key, bags), key=lambda bag: -bag.size.bytes)
    partitioning = placed[0].layout.partitioning if placed else None
    return partitioning.partitioner if partitioning else None


def _size(sources: Sequence[Op], keeps_values: bool) -> Size:
    rows = sum(source.size.rows for source in sources) * _GROUPS_PER_ROW
    nbytes = sum(source.size.bytes for source in sources)
    return Size(rows, nbytes if keeps_values else nbytes * _GROUPS_PER_ROW)


def lower_group(node: logical.Group, planner: Planner, *sources: Op) -> Op:
    partitioner = node.partitioner or common_partitioner(sources)
    return Group(
        inputs=tuple(planner.partitioned(s, (KEY,), partitioner, node.origin) for s in sources),
        origin=node.origin,
        layout=Layout(Partitioning((KEY,), partitioner)),
        size=_size(sources, keeps_values=node.fn is None),
        fn=node.fn,
        cogroup=node.cogroup,
    )


def lower_reduce_table(node: logical.ReduceTable, planner: Planner, source: Op) -> Op:
    """The function may give any values under the keys' names, so no partitioning is promised."""
    return ReduceTable(
        inputs=(planner.grouped(source, node.by, node.partitioner, node.origin),),
        origin=node.origin,
        size=_size([source], keeps_values=False),
        by=node.by,
        fn=node.fn,
        format=node.format,
        schema=node.schema,
    )
