"""Logical sinks that return rows to the user's script."""

from mrgraph.ir.node import Node, frozen


@frozen
class Collect(Node):
    """Gathers all rows, or the first `limit` rows, in rank order.

    They go to the rank `root`, or to every rank if `root` is None.
    """

    root: int | None = None
    limit: int | None = None

    def label(self) -> str:
        return "collect" if self.limit is None else f"take {self.limit:,}"


@frozen
class CollectLocal(Node):
    """Returns each rank's own rows to the script on that rank."""

    def label(self) -> str:
        return "result"
