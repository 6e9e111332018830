"""Sinks that hand rows back to the script."""

from mrgraph.ir.node import Node, frozen


@frozen
class Collect(Node):
    """All rows, or the first `limit`, in rank order: on `root`, or on every rank if None."""

    root: int | None = None
    limit: int | None = None

    def label(self) -> str:
        return "collect" if self.limit is None else f"take {self.limit:,}"


@frozen
class CollectLocal(Node):
    """The rows that are on this rank."""

    def label(self) -> str:
        return "result"
