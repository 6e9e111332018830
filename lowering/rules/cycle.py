"""The lowering rules of a hypercube (Shares) join, which runs a cyclic chain of merges.

The ranks are the cells of a grid. Each table is shuffled once, and each cell then runs all the
merges on its own rows. `lowering.rewrites.grid_cycles` creates the nodes.
"""

from mrgraph.ir import cycle as logical
from mrgraph.ir.merge import LEFT, RIGHT
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.grid import Grid
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import addressed_shuffle
from mrgraph.lowering.physical.merge import Join
from mrgraph.lowering.physical.op import Op, StreamingOp
from mrgraph.lowering.planner import Planner


@frozen
class ToCells(StreamingOp):
    """Addresses each row to all the cells that have the coordinates that its keys hash to."""

    table: logical.ToCells

    def label(self) -> str:
        return self.table.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.route + self.size.bytes * machine.copy


def lower_to_cells(node: logical.ToCells, planner: Planner, source: Op) -> Op:
    grid = Grid(node.shape)
    size = source.size.scaled(grid.copies([axis for axis, _ in node.axis_keys]))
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
