"""Physical operators and rules for the sinks that return rows to the user's script."""

from mrgraph.ir import results as logical
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op, StreamingOp
from mrgraph.lowering.planner import Planner


@frozen
class Gather(Exchange):
    """An exchange that is also a sink. The batches that it receives are the result."""


@frozen
class CollectLocal(Op):
    """Keeps this rank's rows as the result."""

    def label(self) -> str:
        return "result"


@frozen
class Head(StreamingOp):
    """Yields the first `limit` rows of this rank."""

    limit: int

    def label(self) -> str:
        return f"first {self.limit:,}"


def gather_result(op: Op, origin: Origin, root: int | None = None) -> Gather:
    """Returns a sink whose result is a list of all of `op`'s batches, in rank order.

    Only the rank `root` gets the batches. If `root` is None, every rank does.
    """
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
        fraction = min(1.0, node.limit * planner.context.ranks / max(source.size.rows, 1))
        size = source.size.scaled(fraction)
        source = Head(inputs=(source,), origin=node.origin, size=size, limit=node.limit)
    return gather_result(source, node.origin, node.root)


def lower_collect_local(node: logical.CollectLocal, planner: Planner, source: Op) -> Op:
    return CollectLocal(inputs=(source,), origin=node.origin, size=source.size)
