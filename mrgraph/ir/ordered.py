"""The base classes of logical nodes that sort their rows, and whose values depend on row order."""

from mrgraph.ir.node import Node, frozen


@frozen
class OrderReading(Node):
    """A node that breaks ties by the order of its input rows."""

    def reads_order(self, port: int) -> bool:
        """Returns whether the order of one input's rows can affect the values that it computes."""
        raise NotImplementedError


@frozen
class OrderKeeping(OrderReading):
    """A node whose rows come out in the order of its first input, though it works in another."""

    # This is False if no later node depends on the row order, so it need not be restored.
    in_order: bool = True

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters


def describe_order(order: tuple[tuple[str, bool], ...]) -> str:
    """Returns the end of a plan label, for an order of (column, descending) pairs or none."""
    columns = ", ".join(name + " descending" * descending for name, descending in order)
    return columns and f", ordered by {columns}"
