"""The only operator whose rows change rank, and the buffer that may have to follow it."""

from typing import Literal

from mrgraph.ir.node import Origin, frozen, function_name
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.op import Layout, Op, StreamingOp

Purpose = Literal["shuffle", "broadcast", "statistics", "result"]

STATISTICS_SIZE = Size(rows=1, bytes=1024, bounded=True)


@frozen
class Exchange(StreamingOp):
    """Sends in its own superstep; its consumers finish in a later one.

    Routes: "key" follows `layout.partitioning`, "all" copies to every rank, "root" sends to one,
    and "addressed" obeys each batch's `to`.
    """

    route: Literal["key", "all", "root", "addressed"]
    purpose: Purpose = "shuffle"
    root: int = 0
    # Rows come out by sending rank, and in the order sent. Otherwise as they arrive.
    ordered: bool = False
    # The ranks of a host may keep one copy between them.
    shared: bool = False
    # If given, rows are already in place unless one of these operators scattered them.
    only_if_broken_by: frozenset[Op] = frozenset()
    # How an addressed exchange routes, for plans.
    description: str = ""

    def label(self) -> str:
        partitioning = self.layout.partitioning
        if self.route == "key" and partitioning:
            where = f"by {', '.join(partitioning.keys)}"
            if partitioning.partitioner:
                where += f" with {function_name(partitioning.partitioner)}"
        else:
            routes = {"all": "to all ranks", "root": f"to rank {self.root}"}
            where = routes.get(self.route, self.description)
        condition = ", if a join left them elsewhere" if self.only_if_broken_by else ""
        return f"{self.purpose} {where}{condition}"

    def seconds(self, machine: Machine) -> float:
        routes = self.route == "key" and not self.only_if_broken_by
        return self.size.rows * machine.route + self.size.bytes * machine.copy if routes else 0.0

    def moved(self, ranks: int) -> float:
        """The bytes that the busiest rank sends or receives."""
        remote = self.size.bytes * (ranks - 1) / ranks
        return remote if self.route in ("all", "root") else remote / ranks


@frozen
class Buffer(Op):
    """Holds its input until its consumer is ready to stream it."""


def all_gather(
    op: Op, origin: Origin, purpose: Purpose = "statistics", shared: bool = False
) -> Exchange:
    """Every rank gets all rows, in one order. This is how operators learn of other ranks."""
    return Exchange(
        inputs=(op,),
        origin=origin,
        size=op.size,
        route="all",
        purpose=purpose,
        ordered=True,
        shared=shared,
    )


def gather_to_root(op: Op, origin: Origin, purpose: Purpose = "result") -> Exchange:
    return Exchange(
        inputs=(op,), origin=origin, size=op.size, route="root", purpose=purpose, ordered=True
    )


def addressed_shuffle(
    op: Op, origin: Origin, description: str, layout: Layout | None = None, ordered: bool = False
) -> Exchange:
    """A shuffle of batches that `op` has addressed. `op.size` counts every copy."""
    return Exchange(
        inputs=(op,),
        origin=origin,
        layout=layout or Layout(),
        size=op.size,
        route="addressed",
        ordered=ordered,
        description=description,
    )
