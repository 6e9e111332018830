"""Physical operators and rules for grouping, where all the values of a key are needed at once.

Rows with equal keys are shuffled to one rank, unless they are already there, and are grouped on
that rank.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from mrgraph.data.batch import KEY
from mrgraph.ir import group as logical
from mrgraph.ir.node import Partitioner, frozen, function_name
from mrgraph.ir.ordered import describe_order
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Layout, Op, Partitioning
from mrgraph.lowering.planner import Planner

# A guess, for size estimates.
_GROUPS_PER_ROW = 0.25


@frozen
class Grouping(Op):
    """The base class of operators that group their inputs and build Python objects per group."""

    def seconds(self, machine: Machine) -> float:
        return (
            self.input_size.rows * machine.combine
            + (self.input_size.rows + self.size.rows) * machine.call
        )


@frozen
class Group(Grouping):
    """Groups Bags of pairs by key, and yields `(key, fn(key, values))` or `(key, values)`.

    For a cogroup, `values` is a tuple with one list for each input.
    """

    fn: Callable[[Any, list[Any]], Any] | None
    cogroup: bool

    def label(self) -> str:
        if self.fn:
            return f"reduce {function_name(self.fn)}"
        return "cogroup" if self.cogroup else "group"


@frozen
class ReduceTable(Grouping):
    """Groups a Table by the columns `by`, and calls `fn` on each group as a batch."""

    by: tuple[str, ...]
    fn: Callable[[Any], Any]
    format: Literal["numpy", "arrow"]
    schema: Any
    batched: bool
    order: tuple[tuple[str, bool], ...] = ()

    def label(self) -> str:
        keys = ", ".join(self.by)
        return f"reduce {function_name(self.fn)} by {keys}{describe_order(self.order)}"


def is_partitioned_by_key(bag: Op) -> bool:
    """Returns whether a Bag of pairs is partitioned by its keys."""
    return bool(bag.layout.partitioning and bag.layout.partitioning.keys == (KEY,))


def common_partitioner(bags: Sequence[Op]) -> Partitioner | None:
    """Returns the partitioner of the largest Bag that is already partitioned by key.

    If all the Bags use this partitioner, the largest one does not have to move. None stands for the
    default hash partitioning.
    """
    partitioned = sorted(filter(is_partitioned_by_key, bags), key=lambda bag: -bag.size.bytes)
    partitioning = partitioned[0].layout.partitioning if partitioned else None
    return partitioning.partitioner if partitioning else None


def _grouped_size(sources: Sequence[Op], keeps_values: bool) -> Size:
    rows = sum(source.size.rows for source in sources) * _GROUPS_PER_ROW
    nbytes = sum(source.size.bytes for source in sources)
    return Size(rows, nbytes if keeps_values else nbytes * _GROUPS_PER_ROW)


def lower_group(node: logical.Group, planner: Planner, *sources: Op) -> Op:
    partitioner = node.partitioner or common_partitioner(sources)
    return Group(
        inputs=tuple(planner.partitioned(s, (KEY,), partitioner, node.origin) for s in sources),
        origin=node.origin,
        layout=Layout(Partitioning((KEY,), partitioner)),
        size=_grouped_size(sources, keeps_values=node.fn is None),
        fn=node.fn,
        cogroup=node.cogroup,
    )


def lower_reduce_table(node: logical.ReduceTable, planner: Planner, source: Op) -> Op:
    """Lowers a reduction of a Table's groups.

    The output has no known partitioning, because the function may change the key columns.
    """
    rows = planner.grouped(source, node.by, node.partitioner, node.origin)
    if node.order and rows is not source:
        assert isinstance(rows, Exchange)
        rows = replace(rows, ordered=True)  # Ties must arrive in their input order.
    return ReduceTable(
        inputs=(rows,),
        origin=node.origin,
        size=_grouped_size([source], keeps_values=False),
        by=node.by,
        fn=node.fn,
        format=node.format,
        schema=node.schema,
        batched=node.batched,
        order=node.order,
    )
