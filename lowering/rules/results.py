"""Sinks that hand rows back to the script."""

from mrgraph.ir import results as logical
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op, StreamingOp
from mrgraph.lowering.planner import Planner


@frozen
class Gather(Exchange):
    """An exchange that is its own sink: what it receives is the result."""


@frozen
class CollectLocal(Op):
    """Keeps this rank's rows as the result."""

    def label(self) -> str:
        return "result"


@frozen
class Head(StreamingOp):
    """This rank's first rows."""

    limit: int

    def label(self) -> str:
        return f"first {self.limit:,}"


def gathered(op: Op, origin: Origin, root: int | None = None) -> Gather:
    """A sink whose result is a list of all of `op`'s batches, in rank order."""
    return Gather(
        inputs=(op,),
        origin=origin,
        size=op.size,
        route="all" if root is None else "root",
        root=root or 0,
        purpose="result",
    )


def lower_collect(node: logical.Collect, planner: Planner, source: Op) -> Op:
    if node.limit is not None:
        share = min(1.0, node.limit * planner.context.ranks / max(source.size.rows, 1))
        size = source.size.scaled(share)
        source = Head(inputs=(source,), origin=node.origin, size=size, limit=node.limit)
    return gathered(source, node.origin, node.root)


def lower_collect_local(node: logical.CollectLocal, planner: Planner, source: Op) -> Op:
    return CollectLocal(inputs=(source,), origin=node.origin, size=source.size)
