"""A cyclic chain of merges, run in the cells of a grid. Only a rewrite makes these nodes."""

import pyarrow as pa

from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, frozen

# An axis of the grid, and the columns whose hash is a row's coordinate on it.
Cut = tuple[int, tuple[str, ...]]


@frozen
class ToCells(Node):
    """One table of the chain, cut along the axes of its keys and copied along the others."""

    names: tuple[str, ...]
    shape: tuple[int, ...]
    cuts: tuple[Cut, ...]

    def label(self) -> str:
        return f"copy to cells, cut by {', '.join(n for _, names in self.cuts for n in names)}"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return inputs[0] and pa.schema(map(inputs[0].field, self.names))

    def reveals_order(self, seen: bool) -> bool:
        return False


@frozen
class CellMerge(Node):
    """An inner merge of the rows that are in one cell. `merge` has no inputs of its own."""

    merge: Merge
    # The side to index; the other streams past it.
    build: int
    # An estimate of its rows in all cells together.
    rows: float
    # For the last merge of the chain, why it runs on a grid.
    reason: str = ""

    def label(self) -> str:
        return f"{self.merge.label()}, in each cell\n{self.reason}".strip()

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.merge.columns(*inputs)

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return self.merge.output_schema(*inputs)

    def reveals_order(self, seen: bool) -> bool:
        return False
