"""A cyclic chain of merges: its tables are shuffled once, and each cell then merges its own."""

from mrgraph.logical import cycle as logical
from mrgraph.logical.merge import LEFT, RIGHT
from mrgraph.logical.node import frozen
from mrgraph.lowering.grid import Grid
from mrgraph.lowering.machine import Machine
from mrgraph.lowering.physical import Op, Size, StreamingOp
from mrgraph.lowering.planner import Planner, lower_node
from mrgraph.lowering.rules.exchange import as_addressed
from mrgraph.lowering.rules.merge import Join


@frozen
class ToCells(StreamingOp):
    """Addresses each row to all the cells that have its coordinates."""

    table: logical.ToCells

    def label(self) -> str:
        return self.table.label()

    def seconds(self, machine: Machine) -> float:
        return self.taken.rows * machine.route + self.size.bytes * machine.copy


@lower_node.register
def _(node: logical.ToCells, planner: Planner, source: Op) -> Op:
    grid = Grid(node.shape)
    size = source.size.scaled(grid.copies([axis for axis, _ in node.cuts]))
    copy = ToCells(inputs=(source,), origin=node.origin, size=size, table=node.replace(inputs=()))
    return as_addressed(copy, node.origin, f"to the cells of grid {grid}")


@lower_node.register
def _(node: logical.CellMerge, planner: Planner, *sides: Op) -> Op:
    width = sum(side.size.bytes / max(side.size.rows, 1) for side in sides)
    return Join(
        inputs=sides,
        origin=node.origin,
        size=Size(node.rows, node.rows * width),
        merge=node.merge,
        method="hash",
        reason=node.reason or "within each cell",
        streamed=LEFT + RIGHT - node.build,
    )
