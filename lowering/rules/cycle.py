"""A cyclic chain of merges: its tables are shuffled once, and each cell then merges its own."""

from mrgraph.ir import cycle as logical
from mrgraph.ir.merge import LEFT, RIGHT
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.grid import Grid
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import addressed_shuffle
from mrgraph.lowering.physical.op import Op, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.merge import Join


@frozen
class ToCells(StreamingOp):
    """Addresses each row to all the cells that have its coordinates."""

    table: logical.ToCells

    def label(self) -> str:
        return self.table.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.route + self.size.bytes * machine.copy


def lower_to_cells(node: logical.ToCells, planner: Planner, source: Op) -> Op:
    grid = Grid(node.shape)
    size = source.size.scaled(grid.copies([axis for axis, _ in node.cuts]))
    copy = ToCells(inputs=(source,), origin=node.origin, size=size, table=node.replace(inputs=()))
    return addressed_shuffle(copy, node.origin, f"to the cells of grid {grid}")


def lower_cell_merge(node: logical.CellMerge, planner: Planner, *sides: Op) -> Op:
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
