"""Reading a checkpoint: part by part where that keeps its partitioning, else in equal shares."""

from typing import Any, NamedTuple

from mrgraph.ir import checkpoint as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.op import Layout, Op, Partitioning
from mrgraph.lowering.planner import Planner


class Contents(NamedTuple):
    # The manifest's entries, in order.
    parts: list[dict[str, Any]]
    size: Size
    # A Table's columns, if they are known.
    schema: Any
    # The ranks that wrote it, and the keys by which so many ranks would still place its rows.
    ranks: int
    keys: tuple[str, ...]


@frozen
class ReadCheckpoint(Op):
    node: logical.ReadCheckpoint

    def label(self) -> str:
        return self.node.label()


def lower_read_checkpoint(node: logical.ReadCheckpoint, planner: Planner) -> Op:
    contents: Contents = node.metadata
    in_place = contents.keys and contents.ranks == planner.context.ranks
    layout = Layout(Partitioning(contents.keys) if in_place else None)
    return ReadCheckpoint(origin=node.origin, layout=layout, size=contents.size, node=node)
