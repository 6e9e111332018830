"""The exchange, which is the only operator that moves rows between ranks, and the buffer.

The functions here build the common kinds of exchange for the lowering rules.
"""

from typing import Literal

from mrgraph.ir.node import Origin, frozen, function_name
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.op import Layout, Op, OrderBlindOp, StreamingOp

Purpose = Literal["shuffle", "broadcast", "statistics", "result"]

# The size estimate for a small output, such as runtime statistics.
STATISTICS_SIZE = Size(rows=1, bytes=1024, bounded=True)


@frozen
class Exchange(StreamingOp):
    """Sends rows to other ranks during its superstep. Its consumers finish in a later superstep.

    `route` says where the rows go:

    - "key": to the rank that `layout.partitioning` assigns to the row's key.
    - "all": to every rank.
    - "root": to the rank `root`.
    - "addressed": to the ranks that the producer has put in each batch's `to`.
    """

    route: Literal["key", "all", "root", "addressed"]
    purpose: Purpose = "shuffle"
    root: int = 0
    # If true, rows come out sorted by sending rank, and each rank's rows stay in the order in which
    # they were sent. Otherwise rows come out as they arrive.
    ordered: bool = False
    # If true, the ranks of a host may share one copy of the received rows, in any order.
    shared: bool = False
    # If true, the received rows may have `NarrowIntegers`.
    narrows: bool = False
    # If this is not empty, the rows are already on the right ranks, and they move only if one of
    # these operators broke the partitioning at run time.
    only_if_broken_by: frozenset[Op] = frozenset()
    # The text that describes an addressed exchange's routing in its label.
    description: str = ""

    def label(self) -> str:
        partitioning = self.layout.partitioning
        if self.route == "key" and partitioning:
            where = f"by {', '.join(partitioning.keys or ['all columns'])}"
            if partitioning.partitioner:
                where += f" with {function_name(partitioning.partitioner)}"
        else:
            routes = {"all": "to all ranks", "root": f"to rank {self.root}"}
            where = routes.get(self.route, self.description)
        condition = ", if a join broke the partitioning" if self.only_if_broken_by else ""
        return f"{self.purpose} {where}{condition}"

    def reveals_order(self, output_order_matters: bool) -> bool:
        # The order after a shuffle by key is unspecified.
        return output_order_matters and (self.route != "key" or self.ordered)

    def seconds(self, machine: Machine) -> float:
        hashes_keys = self.route == "key" and not self.only_if_broken_by
        return (
            self.size.rows * machine.route + self.size.bytes * machine.copy if hashes_keys else 0.0
        )

    def bytes_moved(self, ranks: int) -> float:
        """Estimates the bytes that the busiest rank sends or receives."""
        remote_bytes = self.size.bytes * (ranks - 1) / ranks
        return remote_bytes if self.route in ("all", "root") else remote_bytes / ranks


@frozen
class Buffer(OrderBlindOp):
    """Stores its input until its consumer is ready to stream it. The scheduler inserts these."""


def all_gather(
    op: Op, origin: Origin, purpose: Purpose = "statistics", shared: bool = False
) -> Exchange:
    """Returns an exchange that gives every rank all rows, in the same order.

    Operators never communicate, so this is how they learn about the data on other ranks.
    """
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
    """Returns an exchange that sends all rows to rank 0, in rank order."""
    return Exchange(
        inputs=(op,), origin=origin, size=op.size, route="root", purpose=purpose, ordered=True
    )


def addressed_shuffle(
    op: Op, origin: Origin, description: str, layout: Layout | None = None, ordered: bool = False
) -> Exchange:
    """Returns a shuffle of batches whose destinations `op` has set.

    `op.size` must count a row once for each of its destinations.
    """
    return Exchange(
        inputs=(op,),
        origin=origin,
        layout=layout or Layout(),
        size=op.size,
        route="addressed",
        ordered=ordered,
        description=description,
    )
