"""The logical nodes of a hypercube (Shares) join, which runs a cyclic chain of merges.

The ranks are the cells of a grid. Only `lowering.rewrites.grid_cycles` creates these nodes.
"""

import pyarrow as pa

from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, frozen

# An axis of the grid, and the columns whose hash is a row's coordinate on it.
AxisKeys = tuple[int, tuple[str, ...]]


@frozen
class ToCells(Node):
    """Partitions one table along the axes of its keys, and replicates it along the other axes."""

    # The columns to send.
    names: tuple[str, ...]
    shape: tuple[int, ...]
    axis_keys: tuple[AxisKeys, ...]

    def label(self) -> str:
        keys = ", ".join(name for _, names in self.axis_keys for name in names)
        return f"copy to cells, partitioned by {keys}"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return inputs[0] and pa.schema(map(inputs[0].field, self.names))

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class CellMerge(Node):
    """An inner merge of the rows within each cell. `merge` has no inputs of its own."""

    merge: Merge
    # The build side. The other side is streamed as the probe side.
    build: int
    # The estimated number of output rows over all cells.
    rows: float
    # Why the chain runs on a grid. Only the last merge of the chain has a reason.
    reason: str = ""

    def label(self) -> str:
        return f"{self.merge.label()}, in each cell\n{self.reason}".strip()

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.merge.columns(*inputs)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return self.merge.output_schema(*inputs)

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False
